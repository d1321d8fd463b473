// All the primitives that fgc knows.
#pragma once

#include <string_view>

#include "compiler/ops/operator.h"

namespace fgc {

// Sorted by name.
const Operators& AllOperators();
const Operator* FindOperator(std::string_view name);

}  // namespace fgc
