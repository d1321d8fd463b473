#include "compiler/primitives/registry.h"

#include <algorithm>

#include "absl/log/check.h"
#include "compiler/ops/aliasing_forms.h"
#include "compiler/primitives/derived.h"
#include "compiler/primitives/families.h"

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
  for (const auto family : {ActivationOperators,   AttentionOperators,    CollectiveOperators,
                            ConvolutionOperators,  CreationOperators,     CtcOperators,
                            EffectOperators,       ElementwiseOperators,  EnvironmentOperators,
                            GatherOperators,       GridSamplingOperators, HigherOrderOperators,
                            LossOperators,         MatmulOperators,       NormalizationOperators,
                            NormGradientOperators, NormScalingOperators,  OptimizerOperators,
                            OverflowOperators,     PaddingOperators,      PoolingOperators,
                            PythonNumberOperators, RandomOperators,       RecurrentOperators,
                            ReductionOperators,    ReshapingOperators,    ResizingOperators,
                            ScanAndSortOperators,  ScatterOperators,      SequenceOperators,
                            ShapeFunctorOperators, SlicingOperators,      SparseOptimizerOperators,
                            TupleIndexOperators}) {
    std::ranges::move(family(), std::back_inserter(operators));
  }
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
