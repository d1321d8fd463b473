// Embedding folding: where rows that are looked up in a table of weights go straight into a matmul with other weights,
// the whole table is multiplied instead, and the rows are looked up in the result. FoldWeights then does that matmul
// once, ahead of time.
//
//   %rows = gather($table, %ids) {axis = 0} : f32[8, 64]
//   %y = contract(%rows, $w) {lhs = (0, 2), rhs = (2, 1)} : f32[8, 32]
// becomes
//   %folded = contract($table, $w) {lhs = (0, 2), rhs = (2, 1)} : f32[100, 32]
//   %y = gather(%folded, %ids) {axis = 0} : f32[8, 32]
//
// It takes any core module, and folds only where the new table is no larger than the two operands together.
#pragma once

#include "compiler/ir/module.h"

namespace fgc {

Module FoldEmbeddings(const Module& module);

}  // namespace fgc
