// Simplification: dead code elimination, with the removal of unread fields of records, of carried values that never
// change, of branches that are decided and of blocks that are left only at their end.
//
//   %dead = exp(%x) : f32[4]
//   %y = switch ^0(bool[](true)) : f32[4] do {
//     exit ^0(%x)
//   } do {                                        ==>    %1 = neg(%x) : f32[4]
//     %n = neg(%x) : f32[4]                              return %1
//     exit ^0(%n)
//   }
//   return %y
//
// It takes any core module. The entry's parameters and results, and every print that can run and check that can fail,
// stay as they are. Constant folding and common subexpression elimination come with it, because the builder does them
// as it rebuilds.
#pragma once

#include "compiler/ir/module.h"

namespace fgc {

Module Simplify(const Module& module);

}  // namespace fgc
