// All the primitives that fgc knows.
#pragma once

#include <string_view>

#include "compiler/ops/operator.h"

namespace fgc {

// Sorted by name.
const Operators& AllOperators();
const Operator* FindOperator(std::string_view name);

// Each family has a file of its own.
Operators ControlOperators();
Operators SequenceOperators();
Operators NumberOperators();
Operators ElementwiseOperators();
Operators ReductionOperators();
Operators NormalizationOperators();
Operators LayoutOperators();
Operators IndexingOperators();
Operators ProductOperators();
Operators WindowOperators();
Operators RecurrentOperators();

}  // namespace fgc
