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
    {"AccumulateNV2", kAlias, "AddN"},
    {"AdaptiveAvgPool2DExt", kAlias, "AdaptiveAvgPool2D"},
    {"AdaptiveAvgPool3DExt", kAlias, "AdaptiveAvgPool3D"},
    {"Addmv", kAlias, "Addmm"},
    {"Any AnyExt", kAlias, "ReduceAny"},
    {"BatchMatMulExt", kAlias, "BatchMatMul"},
    {"BitwiseNot", kAlias, "Invert"},
    {"ClampMin ClampTensor", kAlias, "ClampScalar"},
    {"Clone Contiguous Copy Identity IdentityN", kAlias, "TensorMove"},
    {"Col2ImGrad", kAlias, "Im2ColExt"},
    {"Conv2DTranspose", kAlias, "Conv2DBackpropInput"},
    {"DCTN", kAlias, "DCT"},
    {"Detach", kAlias, "StopGradient"},
    {"DivMods", kAlias, "DivMod"},
    {"DropoutGradExt", kAlias, "DropoutDoMaskExt"},
    {"DynamicBroadcastGradientArgs", kAlias, "ShapeCalc_BroadcastGradientArgs"},
    {"DynamicBroadcastTo", kAlias, "BroadcastTo"},
    {"Fills", kAlias, "FullLike"},
    {"GatherNdExt", kAlias, "GatherNd"},
    {"Ger", kAlias, "Outer"},
    {"HistcExt", kAlias, "Histogram"},
    {"HistogramSummary ImageSummary TensorSummary", kAlias, "ScalarSummary"},
    {"IDCTN", kAlias, "IDCT"},
    {"ImagView", kAlias, "Imag"},
    {"IndexFillScalar IndexFillTensor", kAlias, "IndexFill"},
    {"InnerIndex", kAlias, "Index"},
    {"InnerInplaceIndexPut", kAlias, "InplaceIndexPut"},
    {"InnerMoeTokenUnpermute", kAlias, "MoeTokenUnpermute"},
    {"InplaceCopy InplaceFillScalar InplaceFillTensor InplaceZero", kAlias, "Assign"},
    {"InplaceIndexAdd", kAlias, "IndexAdd"},
    {"KLDiv", kAlias, "KLDivLoss"},
    {"KLDivGrad", kAlias, "KLDivLossGrad"},
    {"LinSpaceExt", kAlias, "LinSpace"},
    {"ListToTensor ScalarToTensor TupleToTensor", kAlias, "Cast"},
    {"LogSoftmaxExt", kAlias, "LogSoftmax"},
    {"MaskedFillScalar", kAlias, "MaskedFill"},
    {"MatrixInverseExt", kAlias, "MatrixInverse"},
    {"Max", kAlias, "ReduceMax"},
    {"MaxPoolGradWithIndices MaxPoolGradWithMask", kAlias, "MaxPoolGradWithArgmaxV2"},
    {"MaxPoolWithIndices", kAlias, "MaxPoolWithMask"},
    {"MaxUnpool2DExt", kAlias, "MaxUnpool2D"},
    {"MedianDim", kAlias, "Median"},
    {"Min", kAlias, "ReduceMin"},
    {"Mm", kAlias, "MatMul"},
    {"NPUClearFloatStatusV2", kAlias, "NPUClearFloatStatus"},
    {"NPUGetFloatStatusV2", kAlias, "NPUGetFloatStatus"},
    {"Norm", kAlias, "LinalgVectorNorm"},
    {"NormalFloatTensor NormalTensorFloat", kAlias, "NormalTensorTensor"},
    {"ParallelConcat SequenceConcat", kAlias, "Concat"},
    {"RealView", kAlias, "Real"},
    {"ReflectionPad2D ReflectionPad3D", kAlias, "ReflectionPad1D"},
    {"ReflectionPad2DGrad ReflectionPad3DGrad", kAlias, "ReflectionPad1DGrad"},
    {"Repeat", kAlias, "Tile"},
    {"ReplicationPad2D ReplicationPad3D", kAlias, "ReplicationPad1D"},
    {"ReplicationPad2DGrad ReplicationPad3DGrad", kAlias, "ReplicationPad1DGrad"},
    {"ResizeBilinear", kAlias, "ResizeBilinearV2"},
    {"ScatterValue", kAlias, "Scatter"},
    {"SelectV2", kAlias, "Select"},
    {"SequenceStack StackExt", kAlias, "Stack"},
    {"SequenceUnstack", kAlias, "Unstack"},
    {"ShapeCalc_dynamic_cal_m_n", kAlias, "ShapeCalc_g_im2col_ext"},
    {"ShapeCalc_g_adaptive_pool1d_squeeze", kAlias, "ShapeCalc_g_avg_pool1d_squeeze"},
    {"ShapeCalc_g_cdist", kAlias, "ShapeCalc_g_matmul_ext_transpose_perm_shapecalc"},
    {"ShapeCalc_g_conv1d_ext_shapecalc ShapeCalc_g_conv3d_ext_shapecalc", kAlias, "ShapeCalc_g_conv2d_ext_shapecalc"},
    {"ShapeCalc_g_prod_ext", kAlias, "ShapeCalc_g_reduce_prod"},
    {"ShapeCalc_g_segment_mean", kAlias, "ShapeCalc_g_gather_drop_negative"},
    {"ShapeCalc_g_sumgrad_shapecalc", kAlias, "ShapeCalc_ReduceShape"},
    {"SparseGatherV2", kAlias, "Gather"},
    {"SplitV", kAlias, "SplitWithSize"},
    {"TensorToList", kAlias, "TensorToTuple"},
    {"TraceExt", kAlias, "TraceV2"},
    {"TraceV2Grad", kAlias, "TraceGrad"},
    {"TrilExt", kAlias, "Tril"},
    {"list_setitem", kAlias, "tuple_setitem"},

    {"AssignAdd InplaceAddExt InplaceAddsExt", kInPlace, "AddExt"},
    {"AssignSub InplaceSubExt InplaceSubScalar", kInPlace, "SubExt"},
    {"InplaceAddmm", kInPlace, "Addmm"},
    {"InplaceBernoulliScalar InplaceBernoulliTensor", kInPlace, "Bernoulli"},
    {"InplaceClampScalar InplaceClampTensor", kInPlace, "ClampScalar"},
    {"InplaceDiv InplaceDivs", kInPlace, "Div"},
    {"InplaceDivMod InplaceDivMods", kInPlace, "DivMod"},
    {"InplaceElu", kInPlace, "Elu"},
    {"InplaceErfinv", kInPlace, "Erfinv"},
    {"InplaceExp", kInPlace, "Exp"},
    {"InplaceFillDiagonal", kInPlace, "FillDiagonal"},
    {"InplaceFloor", kInPlace, "Floor"},
    {"InplaceFloorDivide InplaceFloorDivides", kInPlace, "FloorDiv"},
    {"InplaceHardtanh", kInPlace, "Hardtanh"},
    {"InplaceIndexAddExt", kInPlace, "IndexAddExt"},
    {"InplaceIndexFillScalar InplaceIndexFillTensor", kInPlace, "IndexFill"},
    {"InplaceLog", kInPlace, "Log"},
    {"InplaceMaskedFillScalar InplaceMaskedFillTensor", kInPlace, "MaskedFill"},
    {"InplaceMaskedScatter", kInPlace, "MaskedScatter"},
    {"InplaceMul InplaceMuls", kInPlace, "Mul"},
    {"InplaceRandom", kInPlace, "RandIntLike"},
    {"InplaceReLU", kInPlace, "ReLU"},
    {"InplaceRemainderTensorScalar InplaceRemainderTensorTensor", kInPlace, "FloorMod"},
    {"InplaceScatterAdd", kInPlace, "ScatterAddExt"},
    {"InplaceScatterSrc InplaceScatterSrcReduce InplaceScatterValue InplaceScatterValueReduce", kInPlace, "Scatter"},
    {"InplaceSiLU", kInPlace, "SiLU"},
    {"InplaceSigmoid", kInPlace, "Sigmoid"},
    {"InplaceSign", kInPlace, "Sign"},
    {"InplaceTanh", kInPlace, "Tanh"},
    {"InplaceThreshold", kInPlace, "Threshold"},
    {"InplaceUniform", kInPlace, "UniformExt"},
    {"ScatterNdAdd", kInPlace, "TensorScatterAdd"},
    {"ScatterNdDiv", kInPlace, "TensorScatterDiv"},
    {"ScatterNdMax", kInPlace, "TensorScatterMax"},
    {"ScatterNdMin", kInPlace, "TensorScatterMin"},
    {"ScatterNdMul", kInPlace, "TensorScatterMul"},
    {"ScatterNdSub", kInPlace, "TensorScatterSub"},
    {"ScatterNdUpdate", kInPlace, "TensorScatterUpdate"},

    {"BroadcastToView", kView, "BroadcastTo"},
    {"ChunkView", kView, "Chunk"},
    {"DiagonalView", kView, "Diagonal"},
    {"ExpandDimsView", kView, "ExpandDims"},
    {"NarrowView", kView, "Narrow"},
    {"SelectExtView", kView, "SelectExt"},
    {"SliceExtView", kView, "SliceExt"},
    {"SplitTensorView", kView, "SplitTensor"},
    {"SplitWithSizeView", kView, "SplitWithSize"},
    {"TransposeExtView", kView, "TransposeExt"},
    {"TransposeView", kView, "Transpose"},
    {"UnstackExtView", kView, "Unstack"},
    {"View", kView, "Reshape"},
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
