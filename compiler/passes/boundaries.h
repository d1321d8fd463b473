// Where one primitive's ops end and the next one's begin, in a module that keeps its composites.
#pragma once

#include <string>
#include <vector>

#include "compiler/ir/module.h"

namespace fgc {

// Whether the op makes new numbers, and does not only move them.
inline bool Computes(const Op& op) {
  return IsTensorOp(op.kind) && !IsIndexMap(op.kind) && !IsAnnotation(op.kind) && op.kind != OpKind::kUpdate;
}

// Whether what lies under the operand's views was made by another primitive than the op's own.
bool ComesFromOutside(const Module& module, const Op& op, ValueId operand);

// By value: whether it is a float that one primitive computes and something else uses.
std::vector<bool> FindPrimitiveResults(const Module& module);

// Fails unless each name, which a user gave, is that of some origin; see Origin::IsNamed.
Checked<> RequireNames(const Module& module, const std::vector<std::string>& names);

}  // namespace fgc
