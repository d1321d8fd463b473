// The algebra that the builder applies to each new tensor op. Every rule is exact, but for the order of a sum.
#pragma once

#include "compiler/ir/builder.h"

namespace fgc {

// A simpler value for an op that is about to be added, or an invalid one if it must be added as it is.
Value Fold(Builder& builder, const Op& op, const Type& type);

}  // namespace fgc
