#include "compiler/primitives/traits.h"

#include <array>
#include <initializer_list>
#include <map>

#include "absl/log/check.h"
#include "absl/strings/str_split.h"
#include "compiler/primitives/derived.h"

namespace fgc {
namespace {

using enum PrimitiveTrait;

class TraitSet {
 public:
  constexpr TraitSet() = default;
  constexpr TraitSet(std::initializer_list<PrimitiveTrait> traits) {
    for (const PrimitiveTrait trait : traits) bits_ |= Bit(trait);
  }

  bool Has(PrimitiveTrait trait) const { return (bits_ & Bit(trait)) != 0; }
  void Add(TraitSet other) { bits_ |= other.bits_; }
  void Remove(TraitSet other) { bits_ &= ~other.bits_; }

 private:
  static constexpr uint64_t Bit(PrimitiveTrait trait) { return uint64_t{1} << static_cast<int>(trait); }

  uint64_t bits_ = 0;
};

struct Row {
  const char* names;  // With spaces between.
  TraitSet traits;
};

// A new primitive usually joins the row of the one that it is most like.
constexpr auto kRows = std::to_array<Row>({
    // Activations.
    {"CeLU Elu EluExt FastGeLU GLU GeLU GeluExt HShrink HSigmoid HSwish Hardtanh LeakyReLUExt LogSigmoid Logit "
     "Mish MishExt ReLU ReLU6 SeLU SiLU SoftShrink Softsign",
     {}},
    {"EluGrad EluGradExt FastGeLUGrad GeLUGrad GeluGradExt GluGrad HShrinkGrad HSigmoidGrad HSwishGrad "
     "HardtanhGrad LeakyReLUGradExt LogSigmoidGrad LogSoftmaxGrad LogitGrad MishGradExt PReLUGrad ReLU6Grad "
     "ReluGrad SiLUGrad SigmoidGrad SoftShrinkGrad SoftmaxBackward SoftplusGrad SoftplusGradExt",
     {kGradient}},
    {"Softplus SoftplusExt", {kNeedsFloat32}},
    {"PReLU", {kPrefersHalf}},
    {"Sigmoid", {kTamesExponent}},
    {"Softmax", {kSoftmax, kNeedsFloat32}},
    {"LogSoftmax", {kSoftmax, kNeedsFloat32, kTamesExponent}},
    // Collectives.
    {"AllGather AllReduce AlltoAll ReduceScatter", {}},
    // Control flow.
    {"Depend Load Partial TensorMove UpdateState", {}},
    {"Switch switch_layer", {kBranches}},
    {"StopGradient", {kKeepsValues}},
    // Convolutions.
    {"Conv2DBackpropFilter Conv3DBackpropFilter Conv3DBackpropInput ConvolutionGrad", {kConvolution, kGradient}},
    {"Conv2DBackpropInput Conv3DTranspose", {kConvolution, kPrefersHalf}},
    {"Conv2D Conv2DExt Conv3D", {kConvolution, kPrefersHalf, kExpensive}},
    // Creation.
    {"Arange Diag DiagPart Diagonal Eye FillScalar FillTensor FillV2 FullLike LinSpace MatrixSetDiagV3 NewOnes "
     "NewZeros Ones OnesLike OnesLikeExt Range Trace Tril Triu Zeros ZerosLike ZerosLikeExt",
     {}},
    {"TraceGrad", {kGradient}},
    {"OneHot OneHotExt", {kShardedByResult}},
    // Effects.
    {"Assign JoinedStr Print raise", {}},
    {"ScalarSummary", {kSummary}},
    // Elementwise.
    {"ACos Abs AcosExt Acosh AcoshExt Add AddExt AddN AddScalar Addcdiv Addcmul Asin AsinExt Asinh AsinhExt Atan "
     "Atan2 Atan2Ext AtanExt Atanh BitwiseAnd BitwiseAndScalar BitwiseAndTensor BitwiseOr BitwiseOrScalar "
     "BitwiseOrTensor BitwiseXor BitwiseXorScalar BitwiseXorTensor Ceil Cos EqScalar Erf Erfc Floor FloorMod "
     "FmodScalar FmodTensor Greater GreaterEqual GreaterEqualScalar Inv Invert IsClose IsFinite IsInf IsNan "
     "LeftShift Lerp LerpScalar Less LessEqual LessScalar LogicalAnd LogicalNot LogicalOr LogicalXor MaskedFill "
     "Mod NanToNum NotEqual RemainderScalarTensor RemainderTensorScalar RemainderTensorTensor RightShift Rint "
     "Round Select Sign Sin Sqrt Square SubScalar Trunc TruncateMod Xlogy",
     {}},
    {"Equal SquaredDifference", {kComparesPairs}},
    {"ACosGrad AbsGrad AcoshGrad AsinGrad AsinhGrad AtanGrad InvGrad MaximumGrad MinimumGrad ReciprocalGrad "
     "RsqrtGrad SqrtGrad TanhGrad",
     {kGradient}},
    {"Cast", {kKeepsValues}},
    {"Maximum", {kMaximum}},
    {"Cosh Erfinv Exp Expm1 Log10 Log1p Log2 Pow PowScalarTensor PowTensorScalar Reciprocal Rsqrt Sinh Tan",
     {kNeedsFloat32}},
    {"Div DivMod DivNoNan Divs FloorDiv FloorDivScalar Mul Muls RealDiv TruncateDiv", {kScales}},
    {"ClampScalar Minimum Neg Tanh", {kTamesExponent}},
    {"Log", {kNeedsFloat32, kTamesExponent}},
    {"Sub SubExt", {kSubtraction, kComparesPairs}},
    // Environments.
    {"EnvironAdd EnvironCreate EnvironDestroyAll EnvironGet EnvironSet", {}},
    // Gathers.
    {"Embedding EmbeddingLookup Gather GatherD GatherNd IndexSelect", {}},
    // Losses.
    {"CTCLossV2 SoftMarginLoss", {}},
    {"BinaryCrossEntropyGrad BinaryCrossEntropyWithLogitsBackward CTCLossV2Grad L1LossBackwardExt MSELossGradExt "
     "NLLLossGrad SigmoidCrossEntropyWithLogitsGrad SmoothL1LossGrad SoftMarginLossGrad",
     {kGradient}},
    {"BCEWithLogitsLoss BinaryCrossEntropy L1LossExt MSELossExt NLLLoss SigmoidCrossEntropyWithLogits SmoothL1Loss",
     {kNeedsFloat32}},
    {"KLDivLossGrad", {kGradient, kScales}},
    {"KLDivLoss", {kScales, kNeedsFloat32}},
    {"SoftmaxCrossEntropyWithLogits SparseSoftmaxCrossEntropyWithLogits", {kSoftmaxLoss, kNeedsFloat32}},
    // Matrix multiplication.
    {"Outer", {kPrefersHalf}},
    {"Dense FlashAttentionScore", {kPrefersHalf, kExpensive}},
    {"BatchMatMul MatMul MatMulExt", {kScales, kPrefersHalf, kExpensive}},
    // Normalization.
    {"BiasAdd LRN", {}},
    {"BatchNorm BatchNormExt", {kBatchNorm}},
    {"BiasAddGrad GroupNormGrad L2NormalizeGrad LRNGrad LayerNormGrad LayerNormGradExt LayerNormGradGrad "
     "RmsNormGrad",
     {kGradient}},
    {"LayerNorm LayerNormExt", {kLayerNorm}},
    {"GroupNorm L2Normalize RmsNorm", {kNeedsFloat32}},
    {"BatchNormGrad BatchNormGradExt BatchNormGradGrad", {kBatchNormGradient, kGradient}},
    // Optimizers.
    {"ClipByNorm SquareSumAll", {}},
    {"Adam AdamNoUpdateParam AdamW AdamWeightDecay ApplyAdaMax ApplyAdadelta ApplyAdagrad ApplyAdagradV2 "
     "ApplyAdamWithAmsgradV2 ApplyCenteredRMSProp ApplyFtrl ApplyGradientDescent ApplyMomentum "
     "ApplyProximalAdagrad ApplyRMSProp FusedAdaFactor FusedSparseAdam FusedSparseFtrl FusedSparseLazyAdam "
     "FusedSparseProximalAdagrad LARSUpdate Lamb SGD SparseApplyAdagradV2 SparseApplyFtrl "
     "SparseApplyProximalAdagrad",
     {kOptimizer}},
    // Overflow checks.
    {"AllFinite FloatStatus NPUAllocFloatStatus NPUClearFloatStatus NPUGetFloatStatus", {}},
    // Padding.
    {"ConstantPadND MirrorPad Pad PadV3 ReverseSequence ReverseV2 Roll", {}},
    {"MirrorPadGrad PadV3Grad", {kGradient}},
    // Pooling.
    {"Col2Im Im2Col", {}},
    {"AvgPool AvgPool2D AvgPool3D MaxPool MaxPool3D MaxPool3DWithArgmax MaxPoolWithArgmaxV2 MaxPoolWithMask",
     {kPooling}},
    {"AdaptiveMaxPool2DGrad AvgPool2DGrad AvgPool3DGrad AvgPoolGrad MaxPool3DGrad MaxPool3DGradWithArgmax "
     "MaxPoolGrad MaxPoolGradWithArgmaxV2 MaxPoolGradWithMask",
     {kPooling, kGradient}},
    // Python numbers.
    {"BoolNot InSequence Rank ScalarAdd ScalarCast ScalarEq ScalarGe ScalarGt ScalarLe ScalarLt ScalarMod "
     "ScalarPow ScalarSub ScalarUsub Shape Size TensorShape TensorToScalar TensorToTuple is_ list_equal "
     "tuple_equal",
     {}},
    {"ScalarDiv ScalarFloorDiv ScalarMul", {kScales}},
    // Random numbers.
    {"Bernoulli RandomCategorical RandomShuffle RandpermV2 StandardLaplace StandardNormal TruncatedNormal "
     "UniformInt UniformReal",
     {}},
    {"Dropout Dropout2D Dropout3D", {kDropout}},
    {"Multinomial", {kScales}},
    {"DropoutGrad", {kDropout, kGradient}},
    // Rearranging.
    {"Concat DepthToSpace ExpandAs Meshgrid RepeatInterleaveInt SpaceToDepth Stack Tile Transpose TransposeExt "
     "ViewAs",
     {}},
    {"BroadcastTo Flatten FlattenExt", {kKeepsValues}},
    {"ExpandDims Reshape", {kKeepsValues, kAddsAxes}},
    {"Squeeze", {kKeepsValues, kAllowsRepeatedAxes}},
    // Recurrent layers.
    {"LSTMGrad", {kGradient}},
    {"LSTM", {kPrefersHalf}},
    // Reductions.
    {"ArgMaxExt ArgMinExt ArgMinWithValue Argmax Argmin L2Loss MeanExt MinDim Std Var", {}},
    {"ReduceAll ReduceAny ReduceMean ReduceMin ReduceStd", {kAllowsRepeatedAxes}},
    {"ArgMaxWithValue MaxDim", {kMaximum}},
    {"LinalgVectorNorm LogSumExp LpNorm ProdExt", {kNeedsFloat32}},
    {"ReduceMax", {kMaximum, kAllowsRepeatedAxes}},
    {"ReduceProd", {kNeedsFloat32, kAllowsRepeatedAxes}},
    {"SumExt", {kSum, kNeedsFloat32}},
    {"ReduceSum", {kSum, kNeedsFloat32, kAllowsRepeatedAxes}},
    // Resampling.
    {"AffineGrid GridSampler2D ResizeBicubic ResizeBilinearV2 ResizeLinear1D ResizeNearestNeighbor "
     "ResizeNearestNeighborV2 UpsampleBilinear2D UpsampleNearest1D UpsampleNearest2D UpsampleNearest3D "
     "UpsampleTrilinear3D",
     {}},
    {"AffineGridGrad GridSampler2DGrad ResizeBicubicGrad ResizeBilinearGrad ResizeLinear1DGrad "
     "ResizeNearestNeighborGrad ResizeNearestNeighborV2Grad UpsampleBilinear2DGrad UpsampleNearest1DGrad "
     "UpsampleNearest2DGrad UpsampleNearest3DGrad UpsampleTrilinear3DGrad",
     {kGradient}},
    {"AdaptiveAvgPool2D AdaptiveAvgPool3D AdaptiveMaxPool2D", {kPooling}},
    {"AdaptiveAvgPool2DGrad AdaptiveAvgPool2DGradExt AdaptiveAvgPool3DGrad", {kPooling, kGradient}},
    // Scans, sorts and searches.
    {"ArgSort Cummax MaskedSelect NonZero SearchSorted Sort SortExt TopK TopkExt Unique UniqueConsecutive", {}},
    {"MaskedSelectGrad", {kGradient}},
    {"CumProd CumSum CumsumExt", {kNeedsFloat32}},
    // Scatters.
    {"IndexAdd IndexAddExt IndexFill Scatter ScatterAdd ScatterAddExt ScatterMax ScatterMin ScatterNd ScatterSub "
     "ScatterUpdate TensorScatterAdd TensorScatterElements TensorScatterMax TensorScatterMin TensorScatterSub "
     "TensorScatterUpdate UnsortedSegmentMax UnsortedSegmentMin UnsortedSegmentSum",
     {}},
    {"EmbeddingDenseBackward GatherDGradV2", {kGradient}},
    {"ScatterMul TensorScatterMul", {kScales}},
    // Shape arithmetic of gradients.
    {"ShapeCalc_BroadcastGradientArgs ShapeCalc_CalBatchGather ShapeCalc_Concat ShapeCalc_Diagonal "
     "ShapeCalc_ReduceShape ShapeCalc_ResizeNearestNeighborV2 ShapeCalc_Sort_1 ShapeCalc_g_calc_num_segment "
     "ShapeCalc_g_concat ShapeCalc_g_conv2d_ext_shapecalc ShapeCalc_g_dense_shapecalc0 ShapeCalc_g_dyn_size "
     "ShapeCalc_g_gather_drop_negative ShapeCalc_g_gather_reshape ShapeCalc_g_matmul_ext_bprop_bc_shapecalc "
     "ShapeCalc_g_matmul_ext_bprop_shapecalc ShapeCalc_g_matmul_ext_transpose_perm_shapecalc "
     "ShapeCalc_g_min_or_max_grad ShapeCalc_g_narrow ShapeCalc_g_perms ShapeCalc_g_reduce_prod "
     "ShapeCalc_g_reduce_std ShapeCalc_g_repeat ShapeCalc_g_resize_nearest_neighbor ShapeCalc_g_select_broadcast "
     "ShapeCalc_g_select_ext ShapeCalc_g_sort_2 ShapeCalc_g_tile ShapeCalc_g_topk_1 ShapeCalc_g_topk_2 "
     "ShapeCalc_g_transpose",
     {}},
    // Slicing.
    {"Chunk GetTupleIndexInfo Narrow NormalizeTupleIndex SelectExt Unstack", {}},
    {"Slice SliceExt SliceToIndices Split SplitTensor SplitWithSize TensorCopySlices", {kSlicing}},
    {"StridedSlice", {kSlicing, kAddsAxes}},
    {"SliceGrad StridedSliceGrad", {kSlicing, kGradient}},
    // Tuples and lists.
    {"ListAppend make_range sequence_len tuple_setitem", {}},
    {"MakeTuple make_list", {kBuildsTuple}},
    {"TupleGetItem list_getitem", {kPicksItem}},
    // Derived primitives that have a trait beyond those of their originals.
    {"InplaceAddExt InplaceAddsExt InplaceClampScalar InplaceClampTensor InplaceCopy InplaceDiv InplaceDivs "
     "InplaceExp InplaceFillScalar InplaceFillTensor InplaceFloorDivide InplaceFloorDivides InplaceIndexAddExt "
     "InplaceMaskedFillScalar InplaceMaskedFillTensor InplaceMul InplaceMuls InplaceReLU "
     "InplaceRemainderTensorScalar InplaceRemainderTensorTensor InplaceScatterAdd InplaceScatterSrc InplaceSubExt "
     "InplaceSubScalar InplaceZero",
     {kMintInPlace}},
});

// These do not inherit a trait of their original, because the lints and explanations that ask for it do not follow
// writes, or operands that are not tensors.
constexpr auto kExceptions = std::to_array<Row>({
    {"AssignSub InplaceSubExt InplaceSubScalar", {kSubtraction}},
    {"DynamicBroadcastTo ListToTensor ScalarToTensor TupleToTensor", {kKeepsValues}},
    {"InplaceClampScalar InplaceClampTensor", {kTamesExponent}},
    {"AssignSub InplaceSubExt InplaceSubScalar", {kComparesPairs}},
    {"Max Min", {kAllowsRepeatedAxes}},
});

using TraitTable = std::map<std::string_view, TraitSet>;

std::vector<std::string_view> SplitNames(const char* names) { return absl::StrSplit(names, ' '); }

TraitSet& EntryOf(TraitTable& table, std::string_view name) {
  const auto found = table.find(name);
  CHECK(found != table.end()) << name << " has no row in the table of traits";
  return found->second;
}

TraitTable BuildTable() {
  TraitTable table;
  for (const Row& row : kRows) {
    for (const std::string_view name : SplitNames(row.names)) {
      CHECK(table.emplace(name, row.traits).second) << name << " has two rows in the table of traits";
    }
  }
  for (const DerivedPrimitive& derived : DerivedPrimitives()) {
    const TraitSet inherited = EntryOf(table, derived.original);
    table[derived.name].Add(inherited);
  }
  for (const Row& row : kExceptions) {
    for (const std::string_view name : SplitNames(row.names)) EntryOf(table, name).Remove(row.traits);
  }
  return table;
}

const TraitTable& Table() {
  static const TraitTable& table = *new TraitTable(BuildTable());
  return table;
}

}  // namespace

bool HasTrait(std::string_view primitive, PrimitiveTrait trait) {
  const auto found = Table().find(primitive);
  return found != Table().end() && found->second.Has(trait);
}

std::vector<std::string_view> PrimitivesWith(PrimitiveTrait trait) {
  std::vector<std::string_view> names;
  for (const auto& [name, traits] : Table()) {
    if (traits.Has(trait)) names.push_back(name);
  }
  return names;
}

std::vector<std::string_view> PrimitivesInTraitTable() {
  std::vector<std::string_view> names;
  for (const auto& [name, traits] : Table()) names.push_back(name);
  return names;
}

}  // namespace fgc
