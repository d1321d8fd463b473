// The families of primitives, for the registry to collect. Each has a file of its own.
#pragma once

#include "compiler/ops/operator.h"

namespace fgc {

Operators ActivationOperators();
Operators AttentionOperators();
Operators CollectiveOperators();
Operators ConvolutionOperators();
Operators CreationOperators();
Operators CtcOperators();
Operators EffectOperators();
Operators ElementwiseOperators();
Operators EnvironmentOperators();
Operators GatherOperators();
Operators GridSamplingOperators();
Operators HigherOrderOperators();
Operators LossOperators();
Operators MatmulOperators();
Operators NormalizationOperators();
Operators NormGradientOperators();
Operators NormScalingOperators();
Operators OptimizerOperators();
Operators OverflowOperators();
Operators PaddingOperators();
Operators PoolingOperators();
Operators PythonNumberOperators();
Operators RandomOperators();
Operators RecurrentOperators();
Operators ReductionOperators();
Operators ReshapingOperators();
Operators ResizingOperators();
Operators ScanAndSortOperators();
Operators ScatterOperators();
Operators SequenceOperators();
Operators ShapeFunctorOperators();
Operators SlicingOperators();
Operators SparseOptimizerOperators();
Operators TupleIndexOperators();

}  // namespace fgc
