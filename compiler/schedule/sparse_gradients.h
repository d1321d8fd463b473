// Row-sparse gradients: a sum into a few rows of a large table of zeros, such as the gradient of an embedding, keeps
// only the rows that get something, and one of zeros. The table becomes a look-up in those, which an optimizer's kernel
// makes as it goes, so no tensor of the table's size is stored.
//
//   %zeros = broadcast(f32[](0)) {axes = ()} : f32[1000000, 32]
//   %g = scatter(%zeros, %ids, %rows) {with = "add"} : f32[1000000, 32]
// becomes, if %ids is an i64[256, 1],
//   %unused = broadcast(i64[](256)) {axes = ()} : i64[1000000]
//   %order = iota() : i64[256]
//   %place = scatter(%unused, %ids, %order) {with = "min"} : i64[1000000]
//   %places = gather(%place, %ids) {axis = 0} : i64[256, 1]
//   %zeros = broadcast(f32[](0)) {axes = ()} : f32[257, 32]
//   %sums = scatter(%zeros, %places, %rows) {with = "add"} : f32[257, 32]
//   %g = gather(%sums, %place) {axis = 0} : f32[1000000, 32]
//
// It takes any core module. Each row is summed in the same order as before, so the results are the same bits.
#pragma once

#include "compiler/ir/module.h"

namespace fgc {

Module CompactSparseGradients(const Module& module);

}  // namespace fgc
