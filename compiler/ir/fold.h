// The algebraic simplifications that the builder applies to each new tensor op. Every rule gives the same bits, except
// that the order of a sum may change.
#pragma once

#include <string_view>
#include <vector>

#include "compiler/ir/builder.h"

namespace fgc {

struct Folded {
  Value value;  // Invalid if the op must be added as it is.
  std::string_view rule;
};

// A simpler value for an op that is about to be added.
Folded Fold(Builder& builder, const Op& op, const Type& type);

// The names of the rules. fold_test.cc checks each against the interpreter, and fails if it never applied.
std::vector<std::string_view> FoldRules();

}  // namespace fgc
