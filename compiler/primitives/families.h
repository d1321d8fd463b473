// The families of primitives, for the registry to collect. Each has a file of its own.
#pragma once

#include "compiler/ops/operator.h"

namespace fgc {

Operators ActivationOperators();
Operators AttentionOperators();
Operators BlockOperators();
Operators BoxOperators();
Operators CollectiveOperators();
Operators ColourOperators();
Operators ComplexNumberOperators();
Operators ConvolutionOperators();
Operators CreationOperators();
Operators CtcOperators();
Operators DecodingOperators();
Operators DiagonalOperators();
Operators DistanceOperators();
Operators DropoutOperators();
Operators EffectOperators();
Operators EinsumOperators();
Operators ElementwiseOperators();
Operators EnvironmentOperators();
Operators ExpertOperators();
Operators FakeQuantizationOperators();
Operators FourierOperators();
Operators FractionalPoolingOperators();
Operators GatherOperators();
Operators GridSamplingOperators();
Operators HigherOrderOperators();
Operators IndexArithmeticOperators();
Operators LinearAlgebraOperators();
Operators LossOperators();
Operators MarginLossOperators();
Operators MatmulOperators();
Operators NormGradientOperators();
Operators NormScalingOperators();
Operators NormalizationOperators();
Operators OptimizerOperators();
Operators OverflowOperators();
Operators PaddingOperators();
Operators PagedAttentionOperators();
Operators PoolingOperators();
Operators PythonNumberOperators();
Operators RandomOperators();
Operators RecurrentCellOperators();
Operators RecurrentOperators();
Operators ReductionOperators();
Operators RegionOperators();
Operators ReshapingOperators();
Operators ResizingOperators();
Operators RotaryEmbeddingOperators();
Operators SamplingOperators();
Operators ScanAndSortOperators();
Operators ScatterOperators();
Operators SegmentOperators();
Operators SequenceOperators();
Operators ShapeFunctorOperators();
Operators SlicingOperators();
Operators SparseOptimizerOperators();
Operators SparseTensorOperators();
Operators SpecialFunctionOperators();
Operators StatisticsOperators();
Operators TupleIndexOperators();
Operators UniqueOperators();

}  // namespace fgc
