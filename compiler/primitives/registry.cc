#include "compiler/primitives/registry.h"

#include <algorithm>

#include "absl/log/check.h"
#include "compiler/ops/aliasing_forms.h"
#include "compiler/primitives/complex_forms.h"
#include "compiler/primitives/derived.h"
#include "compiler/primitives/families.h"
#include "compiler/primitives/pullback.h"

namespace fgc {
namespace {

Operator Derive(Operator original, DerivedPrimitive::Form form) {
  switch (form) {
    case DerivedPrimitive::Form::kInPlace:
      return InPlace(std::move(original));
    case DerivedPrimitive::Form::kView:
      return AsView(std::move(original));
    case DerivedPrimitive::Form::kAlias:
      break;
  }
  return original;
}

Operators Collect() {
  Operators operators;
  for (const auto family : {ActivationOperators,      AttentionOperators,
                            BlockOperators,           BoxOperators,
                            CollectiveOperators,      ColourOperators,
                            ComplexNumberOperators,   ConvolutionOperators,
                            CreationOperators,        CtcOperators,
                            DecodingOperators,        DiagonalOperators,
                            DistanceOperators,        DropoutOperators,
                            EffectOperators,          EinsumOperators,
                            ElementwiseOperators,     EnvironmentOperators,
                            ExpertOperators,          FakeQuantizationOperators,
                            FourierOperators,         FractionalPoolingOperators,
                            GatherOperators,          GridSamplingOperators,
                            HigherOrderOperators,     IndexArithmeticOperators,
                            LinearAlgebraOperators,   LossOperators,
                            MarginLossOperators,      MatmulOperators,
                            NormGradientOperators,    NormScalingOperators,
                            NormalizationOperators,   OptimizerOperators,
                            OverflowOperators,        PaddingOperators,
                            PagedAttentionOperators,  PoolingOperators,
                            PythonNumberOperators,    RandomOperators,
                            RecurrentCellOperators,   RecurrentOperators,
                            ReductionOperators,       RegionOperators,
                            ReshapingOperators,       ResizingOperators,
                            RotaryEmbeddingOperators, SamplingOperators,
                            ScanAndSortOperators,     ScatterOperators,
                            SegmentOperators,         SequenceOperators,
                            ShapeFunctorOperators,    SlicingOperators,
                            SparseOptimizerOperators, SparseTensorOperators,
                            SpecialFunctionOperators, StatisticsOperators,
                            TupleIndexOperators,      UniqueOperators}) {
    std::ranges::move(family(), std::back_inserter(operators));
  }
  std::ranges::for_each(operators, AddComplexForm);
  operators.push_back(PullbackOperator(FindOperator));
  for (const auto& [name, form, original] : DerivedPrimitives()) {
    const auto found = std::ranges::find(operators, original, &Operator::name);
    CHECK(found != operators.end()) << original;
    operators.emplace_back(Derive(*found, form)).name = name;
  }
  std::ranges::sort(operators, {}, &Operator::name);
  CHECK(std::ranges::adjacent_find(operators, {}, &Operator::name) == operators.end());
  return operators;
}

}  // namespace

const Operators& AllOperators() {
  static const Operators& all = *new Operators(Collect());
  return all;
}

const Operator* FindOperator(std::string_view name) {
  const auto found = std::ranges::lower_bound(AllOperators(), name, {}, &Operator::name);
  return found != AllOperators().end() && found->name == name ? &*found : nullptr;
}

}  // namespace fgc
