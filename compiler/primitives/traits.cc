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
     "Mish MishExt ReLU ReLU6 SeLU SeLUExt SiLU SoftShrink Softsign Swiglu Threshold",
     {}},
    {"EluGrad EluGradExt FastGeLUGrad GeLUGrad GeluGradExt GluGrad HShrinkGrad HSigmoidGrad HSwishGrad "
     "HardtanhGrad LeakyReLUGradExt LogSigmoidGrad LogSoftmaxGrad LogitGrad MishGradExt PReLUGrad ReLU6Grad "
     "ReluGrad SeluGrad SiLUGrad SigmoidGrad SoftShrinkGrad SoftmaxBackward SoftplusGrad SoftplusGradExt "
     "SwigluGrad ThresholdGrad",
     {kGradient}},
    {"Softplus SoftplusExt", {kNeedsFloat32}},
    {"PReLU", {kPrefersHalf}},
    {"Sigmoid", {kTamesExponent}},
    {"Softmax", {kSoftmax, kNeedsFloat32}},
    {"LogSoftmax", {kSoftmax, kNeedsFloat32, kTamesExponent}},
    // Attention.
    {"FlashAttentionScore IncreFlashAttention PromptFlashAttention", {kPrefersHalf, kExpensive}},
    {"PagedAttention", {kExpensive}},
    {"FlashAttentionScoreGrad RotaryPositionEmbeddingGrad", {kGradient}},
    {"ReshapeAndCache RotaryPositionEmbedding", {}},
    // Boxes and regions.
    {"BoundingBoxDecode BoundingBoxEncode CheckValid CombinedNonMaxSuppression CropAndResize DeformableOffsets IOU "
     "NMSWithMask NonMaxSuppressionV3 NonMaxSuppressionWithOverlaps ROIAlign",
     {}},
    {"CropAndResizeGradBoxes CropAndResizeGradImage DeformableOffsetsGrad ROIAlignGrad", {kGradient}},
    // Collectives.
    {"AllGather AllReduce AlltoAll ReduceScatter", {}},
    // Colours.
    {"AdjustContrastv2 AdjustHue AdjustSaturation HSVToRGB RGBToHSV", {}},
    // Complex numbers.
    {"Angle ComplexAbs Conj ConjugateTranspose Imag Real", {}},
    {"Complex Polar", {kNeedsFloat32}},
    // Control flow.
    {"Depend Load Partial TensorMove UpdateState", {}},
    {"Switch switch_layer", {kBranches}},
    {"StopGradient", {kKeepsValues}},
    {"Pullback", {kGradient}},
    // Convolutions.
    {"Conv2DBackpropFilter Conv3DBackpropFilter Conv3DBackpropInput ConvolutionGrad ConvolutionStrGrad",
     {kConvolution, kGradient}},
    {"Conv2DBackpropInput Conv3DTranspose", {kConvolution, kPrefersHalf}},
    {"Conv1DExt Conv1DPadding Conv2D Conv2DExt Conv2DPadding Conv3D Conv3DExt Conv3DPadding ConvTranspose2D "
     "Convolution",
     {kConvolution, kPrefersHalf, kExpensive}},
    // Creation.
    {"EmptyLike Eps FullLike NewEmpty NewFull NewOnes NewZeros OnesLike OnesLikeExt ZerosLike ZerosLikeExt",
     {kIgnoresValues}},
    {"Arange BartlettWindow BlackmanWindow Diag DiagExt DiagPart Diagonal Empty Eye FillDiagonal "
     "FillScalar FillTensor FillV2 HammingWindow LinSpace LogSpace MatrixBandPart MatrixDiagPartV3 "
     "MatrixDiagV3 MatrixSetDiag MatrixSetDiagV3 Ones Range "
     "Trace TraceV2 Tril Triu Zeros",
     {}},
    {"TraceGrad", {kGradient}},
    {"OneHot OneHotExt", {kShardedByResult}},
    // Decoding.
    {"CTCGreedyDecoder NoRepeatNGram", {}},
    // Effects.
    {"Assert Assign CheckNumerics Format JoinedStr MoveTo Print raise", {}},
    {"ScalarSummary", {kSummary}},
    // Elementwise.
    {"ACos Abs AcosExt Acosh AcoshExt Add AddExt AddN AddScalar Addcdiv AddcdivExt Addcmul AddcmulExt "
     "ApproximateEqual Asin AsinExt Asinh AsinhExt Atan Atan2 Atan2Ext AtanExt Atanh BitwiseAnd BitwiseAndScalar "
     "BitwiseAndTensor BitwiseOr BitwiseOrScalar BitwiseOrTensor BitwiseXor BitwiseXorScalar BitwiseXorTensor Ceil "
     "CompareAndBitpack Cos EqScalar Erf Erfc Floor FloorMod Fmax Fmin FmodScalar FmodTensor Frac Gcd Greater "
     "GreaterEqual GreaterEqualScalar Heaviside Hypot Inv Invert IsClose IsFinite IsInf IsNan IsNegInf Lcm "
     "LeftShift Lerp LerpScalar Less LessEqual LessScalar LogAddExp LogAddExp2 LogicalAnd LogicalNot LogicalOr "
     "LogicalXor MaskedFill Mod NanToNum NextAfter NotEqual PopulationCount RemainderScalarTensor "
     "RemainderTensorScalar RemainderTensorTensor RightShift Rint Round Select Sign Sin Sinc Sqrt Square SubScalar "
     "Trunc TruncateMod XLogYScalarOther XLogYScalarSelf Xlogy",
     {}},
    {"Equal SquaredDifference", {kComparesPairs}},
    {"ACosGrad AbsGrad AcoshGrad AsinGrad AsinhGrad AtanGrad InvGrad MaximumGrad MinimumGrad ReciprocalGrad "
     "RsqrtGrad SqrtGrad TanhGrad",
     {kGradient}},
    {"Cast TypeAs", {kKeepsValues}},
    {"Maximum", {kMaximum}},
    {"Cosh Erfinv Exp Exp2 Expm1 Log10 Log1p Log2 Pow PowScalarTensor PowTensorScalar Reciprocal Rsqrt Sinh Tan",
     {kNeedsFloat32}},
    {"Div DivMod DivNoNan Divs FloorDiv FloorDivScalar Mul MulNoNan Muls RealDiv TruncateDiv Xdivy", {kScales}},
    {"ClampScalar Minimum Neg Tanh", {kTamesExponent}},
    {"Log", {kNeedsFloat32, kTamesExponent}},
    {"Sub SubExt", {kSubtraction, kComparesPairs}},
    // Environments.
    {"EnvironAdd EnvironCreate EnvironDestroyAll EnvironGet EnvironSet", {}},
    // Fake quantization.
    {"FakeQuantPerChannel FakeQuantPerLayer FakeQuantWithMinMaxVars MinMaxUpdatePerChannel MinMaxUpdatePerLayer", {}},
    {"FakeQuantPerChannelGrad FakeQuantPerLayerGrad", {kGradient}},
    // Fourier transforms.
    {"DCT FFT FFT2 FFTN FFTWithSize HFFT HFFT2 HFFTN IDCT IFFT IFFT2 IFFTN IHFFT IHFFT2 IHFFTN IRFFT IRFFT2 IRFFTN "
     "RFFT RFFT2 RFFTN STFT",
     {kNeedsFloat32, kExpensive}},
    {"FFTFreq FFTOrtho FFTShapeCopy FFTShift IFFTShift IRFFTDouble RFFTFreq", {}},
    // Gathers.
    {"Embedding EmbeddingLookup Gather GatherD GatherNd Index IndexSelect MoeTokenPermute MoeTokenUnpermute Take", {}},
    // Index arithmetic.
    {"DataFormatDimMap DataFormatVecPermute MapUniform RaggedRange SubAndFilter UnravelIndex", {}},
    // Linear algebra.
    {"Cholesky CholeskyInverse CholeskySolve Eig Eigh Geqrf LinalgQr LogMatrixDeterminant Lstsq LuSolve "
     "MatrixDeterminant MatrixExp MatrixInverse MatrixPower MatrixSolve MatrixSolveLs MatrixTriangularSolve Orgqr "
     "Ormqr Qr SolveTriangular Svd TriangularSolve",
     {kNeedsFloat32, kExpensive}},
    {"CholeskyGrad LuUnpackGrad SolveTriangularGrad", {kGradient}},
    {"LuUnpack", {}},
    // Losses.
    {"CTCLossV2 SoftMarginLoss", {}},
    {"BinaryCrossEntropyGrad BinaryCrossEntropyWithLogitsBackward CTCLossV2Grad L1LossBackwardExt MSELossGradExt "
     "MultiMarginLossGrad NLLLoss2dGrad NLLLossGrad SigmoidCrossEntropyWithLogitsGrad SmoothL1LossGrad "
     "SoftMarginLossGrad",
     {kGradient}},
    {"BCEWithLogitsLoss BinaryCrossEntropy CTCLoss CosineEmbeddingLoss L1LossExt MSELossExt MultiMarginLoss "
     "MultilabelMarginLoss NLLLoss NLLLoss2d SigmoidCrossEntropyWithLogits SmoothL1Loss TripletMarginLoss",
     {kNeedsFloat32}},
    {"KLDivLossGrad", {kGradient, kScales}},
    {"KLDivLoss", {kScales, kNeedsFloat32}},
    {"SoftmaxCrossEntropyWithLogits SparseSoftmaxCrossEntropyWithLogits", {kSoftmaxLoss, kNeedsFloat32}},
    // Matrix multiplication.
    {"Outer", {kPrefersHalf}},
    {"Dense", {kPrefersHalf, kExpensive}},
    {"Addbmm Addmm Baddbmm BatchMatMul Dot Einsum EinsumExt GroupedMatmul MatMul MatMulExt Mv",
     {kScales, kPrefersHalf, kExpensive}},
    {"Correlate Cross TridiagonalMatMul", {kScales}},
    // Normalization.
    {"BiasAdd Centralization LRN", {}},
    {"BatchNorm BatchNormExt", {kBatchNorm}},
    {"BiasAddGrad GroupNormGrad InstanceNormGrad L2NormalizeGrad LRNGrad LayerNormGrad LayerNormGradExt "
     "LayerNormGradGrad RmsNormGrad",
     {kGradient}},
    {"AddLayerNormV2 LayerNorm LayerNormExt", {kLayerNorm}},
    {"AddRmsNorm GroupNorm InstanceNorm L2Normalize RmsNorm", {kNeedsFloat32}},
    {"BatchNormGrad BatchNormGradExt BatchNormGradGrad", {kBatchNormGradient, kGradient}},
    // Optimizers.
    {"ClipByNorm SquareSumAll", {}},
    {"Adam AdamNoUpdateParam AdamW AdamWeightDecay ApplyAdaMax ApplyAdadelta ApplyAdagrad ApplyAdagradDA "
     "ApplyAdagradV2 ApplyAdamWithAmsgrad ApplyAdamWithAmsgradV2 ApplyAddSign ApplyCenteredRMSProp ApplyFtrl "
     "ApplyGradientDescent ApplyKerasMomentum ApplyMomentum ApplyPowerSign ApplyProximalAdagrad "
     "ApplyProximalGradientDescent ApplyRMSProp FusedAdaFactor FusedCastAdamWeightDecay FusedSparseAdam "
     "FusedSparseFtrl FusedSparseLazyAdam FusedSparseProximalAdagrad LARSUpdate Lamb SGD SparseApplyAdadelta "
     "SparseApplyAdagradV2 SparseApplyFtrl SparseApplyProximalAdagrad SparseApplyRMSProp",
     {kOptimizer}},
    // Overflow checks.
    {"AllFinite FloatStatus NPUAllocFloatStatus NPUClearFloatStatus NPUGetFloatStatus", {}},
    // Padding.
    {"ConstantPadND MirrorPad Pad PadV3 Padding ReflectionPad1D ReplicationPad1D ReverseSequence ReverseV2 Roll", {}},
    {"MirrorPadGrad PadV3Grad ReflectionPad1DGrad ReplicationPad1DGrad", {kGradient}},
    // Pooling.
    {"Col2Im Col2ImExt ExtractImagePatches Im2Col Im2ColExt MaxUnpool2D MaxUnpool3D", {}},
    {"AvgPool AvgPool1D AvgPool2D AvgPool3D AvgPool3DExt Dilation2D FractionalAvgPool FractionalMaxPool "
     "FractionalMaxPool3DWithFixedKsize FractionalMaxPoolWithFixedKsize MaxPool MaxPool3D MaxPool3DWithArgmax "
     "MaxPoolWithArgmaxV2 MaxPoolWithMask",
     {kPooling}},
    {"AdaptiveMaxPool2DGrad AdaptiveMaxPool3DGrad AvgPool2DGrad AvgPool3DGrad AvgPool3DGradExt AvgPoolGrad "
     "FractionalMaxPool3DGradWithFixedKsize FractionalMaxPoolGradWithFixedKsize MaxPool3DGrad "
     "MaxPool3DGradWithArgmax MaxPoolGrad MaxPoolGradWithArgmaxV2",
     {kPooling, kGradient}},
    {"MaxUnpool2DGrad MaxUnpool3DGrad", {kGradient}},
    // Python numbers.
    {"TensorShape", {kIgnoresValues}},
    {"BoolNot InSequence Rank ScalarAdd ScalarBool ScalarCast ScalarEq ScalarGe ScalarGt ScalarLe ScalarLt "
     "ScalarMax ScalarMin ScalarMod ScalarPow ScalarSub ScalarUadd ScalarUsub SequenceCount SequenceMax "
     "SequenceMin Shape Size TensorToScalar TensorToTuple TileSize is_ list_equal shape_mul "
     "tuple_equal",
     {}},
    {"ScalarDiv ScalarFloorDiv ScalarMul", {kScales}},
    // Random numbers.
    {"RandIntLike RandLikeExt RandnLike", {kIgnoresValues}},
    {"Bernoulli BernoulliExt ComputeAccidentalHits Gamma Generator LogNormalReverse LogUniformCandidateSampler "
     "MultinomialWithReplacement NonDeterministicInts NormalFloatFloat NormalTensorTensor "
     "ParameterizedTruncatedNormal Poisson RandExt RandInt Randn "
     "RandomCategorical RandomChoiceWithMask RandomGamma RandomPoisson RandomShuffle Randperm RandpermExt "
     "RandpermV2 StandardLaplace StandardNormal TruncatedNormal UniformCandidateSampler UniformExt UniformInt "
     "UniformReal",
     {}},
    {"Dropout Dropout2D Dropout2dExt Dropout3D DropoutDoMaskExt DropoutExt DropoutGenMaskExt FuncDropoutExt",
     {kDropout}},
    {"Multinomial MultinomialExt", {kScales}},
    {"DropoutGrad", {kDropout, kGradient}},
    {"InplaceExponential InplaceNormal", {kMintInPlace}},
    // Rearranging.
    {"AsStrided BatchToSpace BatchToSpaceND ChannelShuffle Concat DepthToSpace ExpandAs Meshgrid PixelShuffle "
     "RepeatInterleaveInt RepeatInterleaveTensor SpaceToBatch SpaceToBatchND SpaceToDepth Stack TExt Tile "
     "Transpose TransposeExt ViewAs",
     {}},
    {"BroadcastTo Flatten FlattenExt", {kKeepsValues}},
    {"ExpandDims Reshape", {kKeepsValues, kAddsAxes}},
    {"Squeeze", {kKeepsValues, kAllowsRepeatedAxes}},
    {"RepeatInterleaveGrad", {kGradient}},
    // Recurrent layers.
    {"LSTMGrad", {kGradient}},
    {"DynamicGRUV2 DynamicRNN LSTM", {kPrefersHalf}},
    // Reductions.
    {"ArgMaxExt ArgMinExt ArgMinWithValue Argmax Argmin CountNonZero L2Loss MeanExt MinDim Std StdMean Var VarMean",
     {}},
    {"ReduceAll ReduceAny ReduceMean ReduceMin ReduceStd", {kAllowsRepeatedAxes}},
    {"ArgMaxWithValue MaxDim", {kMaximum}},
    {"Cdist EuclideanNorm LinalgVectorNorm LogSumExp LpNorm LpNormV2 Nansum Pdist ProdExt Renorm", {kNeedsFloat32}},
    {"ReduceMax", {kMaximum, kAllowsRepeatedAxes}},
    {"ReduceProd", {kNeedsFloat32, kAllowsRepeatedAxes}},
    {"SumExt", {kSum, kNeedsFloat32}},
    {"ReduceSum", {kSum, kNeedsFloat32, kAllowsRepeatedAxes}},
    {"CdistGrad PdistGrad", {kGradient}},
    // Resampling.
    {"AffineGrid GridSampler2D GridSampler3D ResizeArea ResizeBicubic ResizeBilinearV2 ResizeLinear1D "
     "ResizeNearestNeighbor ResizeNearestNeighborV2 UpsampleBicubic2D UpsampleBilinear2D UpsampleLinear1D "
     "UpsampleNearest1D UpsampleNearest2D UpsampleNearest3D UpsampleTrilinear3D",
     {}},
    {"AffineGridGrad GridSampler2DGrad GridSampler3DGrad ResizeBicubicGrad ResizeBilinearGrad ResizeLinear1DGrad "
     "ResizeNearestNeighborGrad ResizeNearestNeighborV2Grad UpsampleBicubic2DGrad UpsampleBilinear2DGrad "
     "UpsampleLinear1DGrad UpsampleNearest1DGrad UpsampleNearest2DGrad UpsampleNearest3DGrad "
     "UpsampleTrilinear3DGrad",
     {kGradient}},
    {"AdaptiveAvgPool1D AdaptiveAvgPool2D AdaptiveAvgPool3D AdaptiveMaxPool1D AdaptiveMaxPool2D AdaptiveMaxPool3D",
     {kPooling}},
    {"AdaptiveAvgPool2DGrad AdaptiveAvgPool2DGradExt AdaptiveAvgPool3DGrad AdaptiveAvgPool3DGradExt",
     {kPooling, kGradient}},
    // Scans, sorts and searches.
    {"ArgSort Bucketize Cummax Cummin CumminExt InnerNonZero ListDiff LowerBound MaskedScatter MaskedSelect "
     "NonZero NonZeroExt SearchSorted Sort SortExt TopK TopkExt Unique Unique2 UniqueConsecutive UniqueDim "
     "UniqueWithPad UpperBound",
     {}},
    {"MaskedSelectGrad", {kGradient}},
    {"CumProd CumSum CumsumExt CumulativeLogsumexp", {kNeedsFloat32}},
    // Scatters.
    {"IndexAdd IndexAddExt IndexFill IndexPut InplaceAdd InplaceSub InplaceUpdateV2 Scatter ScatterAdd "
     "ScatterAddExt ScatterAddWithAxis ScatterMax ScatterMin ScatterNd ScatterSub ScatterUpdate SegmentMax "
     "SegmentMean SegmentMin SegmentProd SegmentSum SparseSegmentMean SparseSegmentSqrtN SparseSegmentSum "
     "TensorScatterAdd TensorScatterElements TensorScatterMax TensorScatterMin TensorScatterSub "
     "TensorScatterUpdate UnsortedSegmentMax UnsortedSegmentMin UnsortedSegmentProd UnsortedSegmentSum",
     {}},
    {"EmbeddingDenseBackward GatherDGradV2", {kGradient}},
    {"ScatterDiv ScatterMul TensorScatterDiv TensorScatterMul", {kScales}},
    {"InplaceIndexCopy InplaceIndexPut InplacePut", {kMintInPlace}},
    // Shape arithmetic of gradients.
    {"ShapeCalc_BroadcastGradientArgs ShapeCalc_CalBatchGather ShapeCalc_Concat ShapeCalc_Diagonal "
     "ShapeCalc_ReduceShape ShapeCalc_ResizeNearestNeighborV2 ShapeCalc_Sort_1 ShapeCalc_g_avg_pool1d_squeeze "
     "ShapeCalc_g_calc_num_segment ShapeCalc_g_concat ShapeCalc_g_conv2d_ext_shapecalc "
     "ShapeCalc_g_dense_shapecalc0 ShapeCalc_g_dyn_size ShapeCalc_g_fft_dct_axis2tuple ShapeCalc_g_fft_shape_dim "
     "ShapeCalc_g_gather_drop_negative ShapeCalc_g_gather_reshape ShapeCalc_g_im2col_ext "
     "ShapeCalc_g_matmul_ext_bprop_bc_shapecalc ShapeCalc_g_matmul_ext_bprop_shapecalc "
     "ShapeCalc_g_matmul_ext_transpose_perm_shapecalc ShapeCalc_g_matrix_determinant ShapeCalc_g_min_or_max_grad "
     "ShapeCalc_g_narrow ShapeCalc_g_perms ShapeCalc_g_reduce_prod ShapeCalc_g_reduce_std ShapeCalc_g_repeat "
     "ShapeCalc_g_resize_nearest_neighbor ShapeCalc_g_select_broadcast ShapeCalc_g_select_ext ShapeCalc_g_sort_2 "
     "ShapeCalc_g_tile ShapeCalc_g_topk_1 ShapeCalc_g_topk_2 ShapeCalc_g_trace_ext_grad_shapecalc "
     "ShapeCalc_g_transpose ShapeCalc_max_unpool2d_ext_shapecalc",
     {}},
    {"ShapeCalc_dynamic_resize_r_shape ShapeCalc_g_addbmm_shapecalc ShapeCalc_g_conv_transpose2d "
     "ShapeCalc_g_fft_axes_shape ShapeCalc_g_fft_cmpt_double_n_dim ShapeCalc_g_log_softmax_ext_shape "
     "ShapeCalc_g_masked_scatter ShapeCalc_g_matrix_exp ShapeCalc_g_meshgrid",
     {}},
    // Slicing.
    {"Chunk EllipsisToSlice GetTupleIndexInfo Narrow NormalizeDimIndex NormalizeTupleIndex RemakeTupleIndex "
     "RemoveExpandedDims SelectExt Unstack",
     {}},
    {"Slice SliceExt SliceToIndices Split SplitTensor SplitWithSize TensorCopySlices", {kSlicing}},
    {"StridedSlice", {kSlicing, kAddsAxes}},
    {"SliceGrad StridedSliceGrad", {kSlicing, kGradient}},
    // Sparse tensors.
    {"CSR2COO CSRGather Coalesce SparseSlice SparseTensorDenseAdd SparseTensorDenseMatmul SparseToDense", {}},
    // Special functions.
    {"BesselI0 BesselI0e BesselI1 BesselI1e BesselJ0 BesselJ1 BesselK0 BesselK0e BesselK1 BesselK1e BesselY0 "
     "BesselY1 Betainc Digamma Igamma Igammac Lgamma Mvlgamma Polygamma Zeta",
     {kNeedsFloat32}},
    {"IgammaGradA MvlgammaGrad", {kGradient}},
    // Statistics.
    {"Bincount BincountExt ConfusionMatrix EqualCount EqualExt Histogram HistogramFixedWidth InTopK Kthvalue "
     "Median MedianExt NthElement Quantile",
     {}},
    {"MedianGrad", {kGradient}},
    // Tuples and lists.
    {"ListAppend ListInsert ListToTuple SequenceAdd SequenceMul SequenceSlice TupleToList make_range sequence_len "
     "tuple_setitem",
     {}},
    {"MakeTuple make_list", {kBuildsTuple}},
    {"TupleGetItem list_getitem", {kPicksItem}},
    // Derived primitives that have a trait beyond those of their originals.
    {"InplaceAddExt InplaceAddmm InplaceAddsExt InplaceBernoulliScalar InplaceBernoulliTensor InplaceClampScalar "
     "InplaceClampTensor InplaceCopy InplaceDiv InplaceDivMod InplaceDivMods InplaceDivs InplaceElu InplaceErfinv "
     "InplaceExp InplaceFillDiagonal InplaceFillScalar InplaceFillTensor InplaceFloor InplaceFloorDivide "
     "InplaceFloorDivides InplaceHardtanh InplaceIndexAdd InplaceIndexAddExt InplaceIndexFillScalar "
     "InplaceIndexFillTensor InplaceLog InplaceMaskedFillScalar InplaceMaskedFillTensor InplaceMaskedScatter "
     "InplaceMul InplaceMuls InplaceRandom InplaceReLU InplaceRemainderTensorScalar InplaceRemainderTensorTensor "
     "InplaceScatterAdd InplaceScatterSrc InplaceScatterSrcReduce InplaceScatterValue InplaceScatterValueReduce "
     "InplaceSiLU InplaceSigmoid InplaceSign InplaceSubExt InplaceSubScalar InplaceTanh InplaceThreshold "
     "InplaceUniform InplaceZero",
     {kMintInPlace}},
    {"Col2ImGrad DropoutGradExt", {kGradient}},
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
