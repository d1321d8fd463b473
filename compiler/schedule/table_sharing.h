// An embedding table that is tied to a matmul is stored once. Its rows are looked up in the copy that LowerContractions
// has packed for that matmul, through views that undo the packing.
//
//   %rows = gather($table, %ids) {axis = 0} : f32[8, 64]
//   %1 = transpose($table) {order = (1, 0)} : f32[64, 16]
//   %packed = materialize(%1) : f32[64, 16]
// becomes
//   %1 = transpose($table) {order = (1, 0)} : f32[64, 16]
//   %packed = materialize(%1) : f32[64, 16]
//   %2 = transpose(%packed) {order = (1, 0)} : f32[16, 64]
//   %3 = gather(%2, %ids) {axis = 0} : f32[8, 64]
//   %rows = materialize(%3) : f32[8, 64]
#pragma once

#include "compiler/ir/module.h"

namespace fgc {

Module ShareTables(const Module& module);

}  // namespace fgc
