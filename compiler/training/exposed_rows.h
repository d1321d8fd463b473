// Makes the rows that a loss looks up values of its entry, so that the gradient can be taken with respect to them and
// not to the whole table.
//
//   func @main(%ids: i32[8]) : f32[] {
//     %rows = gather($table, %ids) {axis = 0} : f32[8, 4]
//     ...
//     return %loss
// becomes
//     return %loss, cast(%ids), %rows
//
// A lookup inside a branch, a loop or a recursion is hoisted (lookups.h), so its rows are all those that it might read.
// Nothing may simplify the result before it is differentiated.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "compiler/ir/module.h"

namespace fgc::train {

struct ExposedRows {
  Module module;
  std::vector<std::string> tables;  // Of each pair of ids and rows among the results.

  // The rows, for Differentiate.
  std::vector<ValueId> Rows() const;
};

// It leaves alone any of the `weights` that is used in another way, or whose ids it cannot hoist. Hoisting costs a
// sort, so a small table that needs it is left alone too, unless it is among the `required`.
ExposedRows ExposeRows(const Module& loss, const std::vector<std::string>& weights,
                       const std::set<std::string>& required);

}  // namespace fgc::train
