// All the primitives that fgc knows.
#pragma once

#include <string_view>

#include "compiler/ops/operator.h"

namespace fgc {

// Sorted by name.
const Operators& AllOperators();
const Operator* FindOperator(std::string_view name);

// The same operator, made to write its result to its first argument, `x`.
Operator InPlace(Operator pure);

// Each family has a file of its own.
Operators ActivationOperators();
Operators CollectiveOperators();
Operators ControlOperators();
Operators ConvolutionOperators();
Operators CreationOperators();
Operators CtcOperators();
Operators EffectOperators();
Operators ElementwiseOperators();
Operators EnvironmentOperators();
Operators GatherOperators();
Operators GridSamplingOperators();
Operators LayoutOperators();
Operators LossOperators();
Operators NormalizationOperators();
Operators NormGradientOperators();
Operators NormScalingOperators();
Operators NumberOperators();
Operators OptimizerOperators();
Operators OrderingOperators();
Operators OverflowOperators();
Operators PaddingOperators();
Operators PoolingOperators();
Operators ProductOperators();
Operators RandomOperators();
Operators RecurrentOperators();
Operators ReductionOperators();
Operators ResizingOperators();
Operators ScatterOperators();
Operators SequenceOperators();
Operators ShapeFunctorOperators();
Operators SlicingOperators();
Operators SparseOptimizerOperators();
Operators TupleIndexOperators();

}  // namespace fgc
