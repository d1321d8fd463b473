#include "compiler/primitives/registry.h"

#include <algorithm>
#include <array>

#include "absl/log/check.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "compiler/ops/lowering.h"

namespace fgc {
namespace {

Operator Same(Operator original) { return original; }

Operator AsView(Operator pure) {
  pure.signature = pure.signature.Referring();
  pure.role = Operator::Role::kViews;
  return pure;
}

// Primitives that are another one under a new name, or its in-place or view form.
struct Derived {
  const char* names;  // With spaces between.
  Operator (*derive)(Operator);
  std::string_view original;
};

constexpr auto kDerived = std::to_array<Derived>({
    {"AdaptiveAvgPool2DExt", Same, "AdaptiveAvgPool2D"},
    {"BatchMatMulExt", Same, "BatchMatMul"},
    {"BitwiseNot", Same, "Invert"},
    {"ClampTensor", Same, "ClampScalar"},
    {"Conv2DTranspose", Same, "Conv2DBackpropInput"},
    {"DivMods", Same, "DivMod"},
    {"DynamicBroadcastGradientArgs", Same, "ShapeCalc_BroadcastGradientArgs"},
    {"DynamicBroadcastTo", Same, "BroadcastTo"},
    {"GatherNdExt", Same, "GatherNd"},
    {"Identity Clone Contiguous", Same, "TensorMove"},
    {"InplaceCopy InplaceFillScalar InplaceFillTensor InplaceZero", Same, "Assign"},
    {"LogSoftmaxExt", Same, "LogSoftmax"},
    {"MaskedFillScalar", Same, "MaskedFill"},
    {"Max", Same, "ReduceMax"},
    {"Min", Same, "ReduceMin"},
    {"Mm", Same, "MatMul"},
    {"NPUClearFloatStatusV2", Same, "NPUClearFloatStatus"},
    {"NPUGetFloatStatusV2", Same, "NPUGetFloatStatus"},
    {"Repeat", Same, "Tile"},
    {"ResizeBilinear", Same, "ResizeBilinearV2"},
    {"ScalarToTensor TupleToTensor ListToTensor", Same, "Cast"},
    {"ScatterValue", Same, "Scatter"},
    {"ShapeCalc_g_prod_ext", Same, "ShapeCalc_g_reduce_prod"},
    {"ShapeCalc_g_sumgrad_shapecalc", Same, "ShapeCalc_ReduceShape"},
    {"SparseGatherV2", Same, "Gather"},
    {"StackExt", Same, "Stack"},
    {"TensorSummary HistogramSummary ImageSummary", Same, "ScalarSummary"},
    {"TrilExt", Same, "Tril"},

    {"AssignAdd InplaceAddExt InplaceAddsExt", InPlace, "AddExt"},
    {"AssignSub InplaceSubExt InplaceSubScalar", InPlace, "SubExt"},
    {"InplaceMul InplaceMuls", InPlace, "Mul"},
    {"InplaceDiv InplaceDivs", InPlace, "Div"},
    {"InplaceFloorDivide InplaceFloorDivides", InPlace, "FloorDiv"},
    {"InplaceRemainderTensorScalar InplaceRemainderTensorTensor", InPlace, "FloorMod"},
    {"InplaceClampScalar InplaceClampTensor", InPlace, "ClampScalar"},
    {"InplaceMaskedFillScalar InplaceMaskedFillTensor", InPlace, "MaskedFill"},
    {"InplaceExp", InPlace, "Exp"},
    {"InplaceReLU", InPlace, "ReLU"},
    {"InplaceIndexAddExt", InPlace, "IndexAddExt"},
    {"InplaceScatterSrc", InPlace, "Scatter"},
    {"InplaceScatterAdd", InPlace, "ScatterAddExt"},
    {"ScatterNdUpdate", InPlace, "TensorScatterUpdate"},
    {"ScatterNdAdd", InPlace, "TensorScatterAdd"},
    {"ScatterNdSub", InPlace, "TensorScatterSub"},
    {"ScatterNdMax", InPlace, "TensorScatterMax"},
    {"ScatterNdMin", InPlace, "TensorScatterMin"},

    {"BroadcastToView", AsView, "BroadcastTo"},
    {"ChunkView", AsView, "Chunk"},
    {"ExpandDimsView", AsView, "ExpandDims"},
    {"NarrowView", AsView, "Narrow"},
    {"SelectExtView", AsView, "SelectExt"},
    {"SliceExtView", AsView, "SliceExt"},
    {"SplitTensorView", AsView, "SplitTensor"},
    {"SplitWithSizeView", AsView, "SplitWithSize"},
    {"TransposeExtView", AsView, "TransposeExt"},
    {"TransposeView", AsView, "Transpose"},
    {"UnstackExtView", AsView, "Unstack"},
});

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
  for (const auto& [names, derive, original] : kDerived) {
    const auto found = std::ranges::find(operators, original, &Operator::name);
    CHECK(found != operators.end()) << original;
    const Operator derived = derive(*found);
    for (const std::string_view name : absl::StrSplit(names, ' ')) operators.emplace_back(derived).name = name;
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
