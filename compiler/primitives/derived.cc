#include "compiler/primitives/derived.h"

#include <array>

#include "absl/strings/str_split.h"

namespace fgc {
namespace {

using enum DerivedPrimitive::Form;

struct Row {
  const char* names;  // With spaces between.
  DerivedPrimitive::Form form;
  std::string_view original;
};

constexpr auto kRows = std::to_array<Row>({
    {"AdaptiveAvgPool2DExt", kAlias, "AdaptiveAvgPool2D"},
    {"BatchMatMulExt", kAlias, "BatchMatMul"},
    {"BitwiseNot", kAlias, "Invert"},
    {"ClampTensor", kAlias, "ClampScalar"},
    {"Conv2DTranspose", kAlias, "Conv2DBackpropInput"},
    {"DivMods", kAlias, "DivMod"},
    {"DynamicBroadcastGradientArgs", kAlias, "ShapeCalc_BroadcastGradientArgs"},
    {"DynamicBroadcastTo", kAlias, "BroadcastTo"},
    {"GatherNdExt", kAlias, "GatherNd"},
    {"Identity Clone Contiguous", kAlias, "TensorMove"},
    {"InplaceCopy InplaceFillScalar InplaceFillTensor InplaceZero", kAlias, "Assign"},
    {"LogSoftmaxExt", kAlias, "LogSoftmax"},
    {"MaskedFillScalar", kAlias, "MaskedFill"},
    {"Max", kAlias, "ReduceMax"},
    {"Min", kAlias, "ReduceMin"},
    {"Mm", kAlias, "MatMul"},
    {"NPUClearFloatStatusV2", kAlias, "NPUClearFloatStatus"},
    {"NPUGetFloatStatusV2", kAlias, "NPUGetFloatStatus"},
    {"Repeat", kAlias, "Tile"},
    {"ResizeBilinear", kAlias, "ResizeBilinearV2"},
    {"ScalarToTensor TupleToTensor ListToTensor", kAlias, "Cast"},
    {"ScatterValue", kAlias, "Scatter"},
    {"ShapeCalc_g_prod_ext", kAlias, "ShapeCalc_g_reduce_prod"},
    {"ShapeCalc_g_sumgrad_shapecalc", kAlias, "ShapeCalc_ReduceShape"},
    {"SparseGatherV2", kAlias, "Gather"},
    {"StackExt", kAlias, "Stack"},
    {"TensorSummary HistogramSummary ImageSummary", kAlias, "ScalarSummary"},
    {"TrilExt", kAlias, "Tril"},

    {"AssignAdd InplaceAddExt InplaceAddsExt", kInPlace, "AddExt"},
    {"AssignSub InplaceSubExt InplaceSubScalar", kInPlace, "SubExt"},
    {"InplaceMul InplaceMuls", kInPlace, "Mul"},
    {"InplaceDiv InplaceDivs", kInPlace, "Div"},
    {"InplaceFloorDivide InplaceFloorDivides", kInPlace, "FloorDiv"},
    {"InplaceRemainderTensorScalar InplaceRemainderTensorTensor", kInPlace, "FloorMod"},
    {"InplaceClampScalar InplaceClampTensor", kInPlace, "ClampScalar"},
    {"InplaceMaskedFillScalar InplaceMaskedFillTensor", kInPlace, "MaskedFill"},
    {"InplaceExp", kInPlace, "Exp"},
    {"InplaceReLU", kInPlace, "ReLU"},
    {"InplaceIndexAddExt", kInPlace, "IndexAddExt"},
    {"InplaceScatterSrc", kInPlace, "Scatter"},
    {"InplaceScatterAdd", kInPlace, "ScatterAddExt"},
    {"ScatterNdUpdate", kInPlace, "TensorScatterUpdate"},
    {"ScatterNdAdd", kInPlace, "TensorScatterAdd"},
    {"ScatterNdSub", kInPlace, "TensorScatterSub"},
    {"ScatterNdMax", kInPlace, "TensorScatterMax"},
    {"ScatterNdMin", kInPlace, "TensorScatterMin"},

    {"BroadcastToView", kView, "BroadcastTo"},
    {"ChunkView", kView, "Chunk"},
    {"ExpandDimsView", kView, "ExpandDims"},
    {"NarrowView", kView, "Narrow"},
    {"SelectExtView", kView, "SelectExt"},
    {"SliceExtView", kView, "SliceExt"},
    {"SplitTensorView", kView, "SplitTensor"},
    {"SplitWithSizeView", kView, "SplitWithSize"},
    {"TransposeExtView", kView, "TransposeExt"},
    {"TransposeView", kView, "Transpose"},
    {"UnstackExtView", kView, "Unstack"},
});

}  // namespace

std::vector<DerivedPrimitive> DerivedPrimitives() {
  std::vector<DerivedPrimitive> derived;
  for (const auto& [names, form, original] : kRows) {
    for (const std::string_view name : absl::StrSplit(names, ' ')) derived.push_back({name, form, original});
  }
  return derived;
}

}  // namespace fgc
