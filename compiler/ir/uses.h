// How often each value is used.
#pragma once

#include <vector>

#include "compiler/ir/module.h"

namespace fgc {

// By value: the operands that it is, over all ops. An op that takes it twice counts twice.
inline std::vector<int> CountUses(const Module& module) {
  std::vector<int> uses(module.values.size());
  for (const Op& op : module.ops) {
    for (const ValueId operand : op.operands) ++uses[operand.index];
  }
  return uses;
}

}  // namespace fgc
