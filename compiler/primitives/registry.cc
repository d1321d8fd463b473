#include "compiler/primitives/registry.h"

#include <algorithm>

#include "absl/log/check.h"
#include "absl/strings/str_cat.h"
#include "compiler/ops/lowering.h"
#include "compiler/primitives/derived.h"

namespace fgc {
namespace {

Operator AsView(Operator pure) {
  pure.signature = pure.signature.Referring();
  pure.role = Operator::Role::kViews;
  return pure;
}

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
  for (const auto family :
       {ActivationOperators,  CollectiveOperators,    ControlOperators,      ConvolutionOperators,
        CreationOperators,    CtcOperators,           EffectOperators,       ElementwiseOperators,
        EnvironmentOperators, GatherOperators,        GridSamplingOperators, LayoutOperators,
        LossOperators,        NormalizationOperators, NormGradientOperators, NormScalingOperators,
        NumberOperators,      OptimizerOperators,     OrderingOperators,     OverflowOperators,
        PaddingOperators,     PoolingOperators,       ProductOperators,      RandomOperators,
        RecurrentOperators,   ReductionOperators,     ResizingOperators,     ScatterOperators,
        SequenceOperators,    ShapeFunctorOperators,  SlicingOperators,      SparseOptimizerOperators,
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

Operator InPlace(Operator pure) {
  const auto infer = [rule = std::move(pure.infer)](Call& call) -> Checked<Abstract> {
    const Abstract x = FGC_TRY(call.Tensor("x"));
    const Abstract next = FGC_TRY(rule(call));
    if (next.rank() > x.rank() && Product(next.shape()) != 1) {
      return call
          .Fault(Code::kBroadcastMismatch, absl::StrCat("cannot write ", call.Text(next), " into ", call.Text(x)))
          .Help("an update in place cannot change the shape; write `x = x + y` for `x += y`");
    }
    for (int back = 1; back <= std::min(x.rank(), next.rank()); ++back) {
      FGC_TRY(call.RequireEqual(next.dim(-back), x.dim(-back),
                                absl::StrCat("axis ", x.rank() - back, " of what it writes")));
    }
    return Abstract::Tensor(x.dtype(), x.shape());
  };
  const auto lower = [steps = std::move(pure.lower)](Lowering& call) {
    return Values{call.Write("x", steps(call)[0])};
  };
  return {pure.name, pure.signature.Referring(), infer, lower, Operator::Role::kUpdates};
}

const Operators& AllOperators() {
  static const Operators& all = *new Operators(Collect());
  return all;
}

const Operator* FindOperator(std::string_view name) {
  const auto found = std::ranges::lower_bound(AllOperators(), name, {}, &Operator::name);
  return found != AllOperators().end() && found->name == name ? &*found : nullptr;
}

}  // namespace fgc
