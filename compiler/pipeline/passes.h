// Every pass, with its name, a line about it, and what it needs. Each function's own header has its contract and an
// example. pipeline.cc puts the passes in order, and tools/driver/pass_catalog.cc offers them to `fgc opt`.
#pragma once

#include "compiler/gradient/differentiate.h"
#include "compiler/lower/lower.h"
#include "compiler/partition/annotation.h"
#include "compiler/partition/buckets.h"
#include "compiler/partition/partition.h"
#include "compiler/passes/expand_composites.h"
#include "compiler/passes/finite_checks.h"
#include "compiler/passes/mixed_precision.h"
#include "compiler/passes/simplify.h"
#include "compiler/passes/weights_to_state.h"
#include "compiler/pipeline/pass.h"
#include "compiler/quantization/quantize.h"
#include "compiler/quantization/scale_folding.h"
#include "compiler/schedule/attention_streaming.h"
#include "compiler/schedule/contraction_lowering.h"
#include "compiler/schedule/embedding_folding.h"
#include "compiler/schedule/legalization.h"
#include "compiler/schedule/reduction_hoisting.h"
#include "compiler/schedule/sparse_gradients.h"
#include "compiler/schedule/split_k.h"
#include "compiler/schedule/table_sharing.h"
#include "compiler/schedule/weight_folding.h"
#include "compiler/schedule/widen_halves.h"
#include "compiler/training/exposed_rows.h"
#include "compiler/training/objective.h"
#include "compiler/training/served_weights.h"
#include "compiler/training/step.h"
#include "compiler/training/surrogate_step.h"
#include "compiler/training/transposed_weights.h"

namespace fgc::pass {

// An engine could run the module.
inline constexpr unsigned kExecutable = kNoComposites | kNoShardings;
// It is between WidenHalves and LowerContractions.
inline constexpr unsigned kSchedulable = kExecutable | kWidened | kUnscheduled;

// Lowering.
inline constexpr Pass kLower{
    Lower, {"lower", "Turn graph IR into core IR, inlining calls and structuring control flow", kGraphIr}};

// Any core module.
inline constexpr Pass kSimplify{
    Simplify, {"simplify", "Remove dead code, decided branches and values that a loop never changes"}};
inline constexpr Pass kExpandComposites{
    ExpandComposites, {"expand-composites", "Replace each composite with the ops that it stands for"}};

// Lower precision.
inline constexpr Pass kQuantize{
    quantization::Quantize,
    {"quantize", "Lower the matmuls and convolutions with weights to --precision", kExecutable | kUnscheduled}};
inline constexpr Pass kFoldScales{
    quantization::FoldScales,
    {"fold-scales", "Fold the scales and shifts by channel after each layer into one of each",
     kExecutable | kUnscheduled}};

// Training.
inline constexpr Pass kMixPrecision{
    MixPrecision,
    {"mix-precision", "Run the primitives that --amp chooses in half precision", kPrimitives | kUnscheduled}};
inline constexpr Pass kAddLoss{train::AddLoss, {"add-loss", "Wrap a forward pass in the mean of --loss", kFloatResult}};
inline constexpr Pass kAddMetrics{
    train::AddMetrics,
    {"add-metrics", "Wrap a forward pass in a sum and a count for the loss and each --metric", kFloatResult}};
inline constexpr Pass kCheckLoss{RequireFiniteLoss,
                                 {"check-loss", "End the call if the first result is not finite", kFloatResult}};
inline constexpr Pass kCheckLayers{
    RequireFiniteLayers,
    {"check-layers", "End the call at the first primitive whose result is not finite", kPrimitives | kElements}};
inline constexpr Pass kTransposeWeights{
    train::TransposeWeights, {"transpose-weights", "Store transposed the weights that are only used so", kElements}};
inline constexpr Pass kExposeRows{
    train::ExposeRows,
    {"expose-rows", "Return the rows that tables are looked up in, to take their gradients", kUnscheduled}};
inline constexpr Pass kDifferentiate{
    Differentiate,
    {"differentiate", "Add the gradient of the first result, by reverse-mode autodiff", kFloatResult | kUnscheduled}};
inline constexpr Pass kAddOptimizer{train::AddOptimizer,
                                    {"add-optimizer", "Add the update of --optimizer to a loss, after `differentiate`",
                                     kFloatResult | kScalarResult | kUnscheduled | kElements}};
inline constexpr Pass kAdaptWholeStep{
    train::AdaptWholeStep,
    {"adapt-whole-step", "Give an exported training step the inputs and results of fgc's own", kFloatResult}};
inline constexpr Pass kReadWeightsFromState{
    ReadWeightsFromState,
    {"read-weights-from-state", "Make weights read-only state, so that one compilation serves all their values",
     kElements}};
inline constexpr Pass kReadFromServers{
    train::ReadFromServers,
    {"read-from-servers", "Take weights, or the rows that a call looks up in them, as inputs", kUnscheduled}};

// Sharding.
inline constexpr Pass kSelectMarks{
    sharding::SelectMarks,
    {"select-marks", "Lower, and mark the tensors of each operator that takes a strategy", kGraphIr}};
inline constexpr Pass kAnnotateShardings{
    sharding::AnnotateShardings,
    {"annotate-shardings", "Turn the marks into `shard` ops, after `select-marks`", kGraphIr}};
inline constexpr Pass kAddSurrogateLoss{
    train::AddSurrogateLoss,
    {"add-surrogate-loss", "Wrap a forward pass in the sum of its squared results, to cost a sharding"}};
inline constexpr Pass kAddSurrogateUpdate{
    train::AddSurrogateUpdate,
    {"add-surrogate-update", "Subtract each weight's gradient, after `add-surrogate-loss` and `differentiate`",
     kUnscheduled | kElements}};
inline constexpr Pass kPartition{
    Partition,
    {"partition", "Make the SPMD program that each of --devices runs on its shards", kNoComposites | kUnscheduled}};
inline constexpr Pass kBucketAllReduces{
    BucketAllReduces, {"bucket-all-reduces", "Join all-reduces into buckets of --bucket-size", kNoBuckets}};
inline constexpr Pass kGatherResults{GatherResults,
                                     {"gather-results", "All-gather the results of the export of one rank"}};

// fgc.jit.
inline constexpr Pass kMoveSettingsToState{
    MoveSettingsToState,
    {"move-settings-to-state", "Make the weights of one element state, so that changing them prepares nothing"}};
inline constexpr Pass kMoveResultsToState{
    MoveResultsToState,
    {"move-results-to-state", "Write the results of `prepare` straight into the caller's memory", kNoInputs}};

// Scheduling.
inline constexpr Pass kWidenHalves{
    WidenHalves,
    {"widen-halves", "Compute on float16 and bfloat16 in float32, and round each result", kExecutable | kUnscheduled}};
inline constexpr Pass kStreamAttention{
    StreamAttention,
    {"stream-attention", "Mark attention for a kernel with an online softmax, which stores no scores", kSchedulable}};
inline constexpr Pass kFoldEmbeddings{
    FoldEmbeddings,
    {"fold-embeddings", "Multiply a whole embedding table by the matrix after it, and look rows up in that",
     kSchedulable}};
inline constexpr Pass kCompactSparseGradients{
    CompactSparseGradients,
    {"compact-sparse-gradients", "Keep only the rows that a large table's gradient touches", kSchedulable}};
inline constexpr Pass kHoistReductions{
    HoistReductions, {"hoist-reductions", "Move large reductions up to where their operands are made", kSchedulable}};
inline constexpr Pass kSplitK{
    SplitK, {"split-k", "Cut long reductions into partial sums that threads can share", kSchedulable}};
inline constexpr Pass kLowerContractions{
    LowerContractions,
    {"lower-contractions", "Turn matmuls and convolutions into the GEMM forms of the target", kSchedulable}};
inline constexpr Pass kShareTables{
    ShareTables,
    {"share-tables", "Look up the rows of a tied embedding table in the copy that its matmul has packed", kExecutable}};
inline constexpr Pass kLegalize{
    Legalize, {"legalize", "Rewrite the ops that the target cannot run as the core defines them", kExecutable}};
inline constexpr Pass kFoldWeights{
    FoldWeights, {"fold-weights", "Move the work that depends only on weights into a `prepare` module", kExecutable}};

}  // namespace fgc::pass
