// The compiler's stages, each a short list of named passes. Read pipeline.cc for the order. Commands put them together
// so:
//
//   run, compile   InferTypes, LowerToCore, Schedule
//   fgc.jit        InferTypes, LowerToCore, ScheduleForJit
//   train          InferTypes, LowerForTraining, ApplyPrecision, BuildLoss, BuildStep, RemoveComposites, Schedule
//   eval           the same, with BuildMetrics in place of BuildLoss and BuildStep
//   --servers      ForWorker before RemoveComposites, and BuildServerUpdate for the servers
//   --precision    LowerPrecision before Schedule
//   --devices      MarkOperators and ApplyStrategies in place of the lowering, and Distribute before Schedule
//
// Each stage verifies the IR that it gives, and ends fgc as a bug if that fails. A diagnostic is an error in the model.
#pragma once

#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "compiler/lower/lower.h"
#include "compiler/partition/annotation.h"
#include "compiler/partition/buckets.h"
#include "compiler/partition/partition.h"
#include "compiler/passes/mixed_precision.h"
#include "compiler/pipeline/runner.h"
#include "compiler/quantization/quantize.h"
#include "compiler/schedule/target.h"
#include "compiler/schedule/weight_folding.h"
#include "compiler/specializer/specializer.h"
#include "compiler/training/objective.h"
#include "compiler/training/served_weights.h"
#include "compiler/training/step.h"
#include "compiler/training/transposed_weights.h"

namespace fgc {

// Running.

Specialized InferTypes(Module& graph, const SpecializeOptions& options);
// Gives a module that the interpreter can run as it is.
Checked<Module> LowerToCore(const TypedGraph& graph, const PassRunner& run = {});
Module LowerPrecision(const Module& core, const quantization::Recipe& recipe, const PassRunner& run = {});
// Gives the two modules that a backend generates code from. `prepare`, the work on the weights, is always the host's.
FoldedModule Schedule(const Module& core, const Target& target, const PassRunner& run = {});
// The same for code that works on MindSpore's own parameters. `prepare` then gives its results as state.
FoldedModule ScheduleForJit(const Module& core, const Target& target, const PassRunner& run = {});

// Training. Modules keep their composites until RemoveComposites.

Checked<Module> LowerForTraining(const TypedGraph& graph, const PassRunner& run = {});
Checked<Module> ApplyPrecision(Module forward, const PrecisionOptions& precision, const PassRunner& run = {});
Checked<Module> BuildLoss(const Module& forward, const train::BatchSpec& batch, const train::LossOptions& loss,
                          const PassRunner& run = {});
// `loss` is what BuildLoss gave.
Checked<Module> BuildStep(Module loss, const train::WeightGroups& groups, const train::TransposedWeights& transposed,
                          const train::StepOptions& options, const PassRunner& run = {});
// `changing` names the weights that the caller will give anew on each evaluation, as state.
Checked<Module> BuildMetrics(const Module& forward, const train::BatchSpec& batch, const train::LossOptions& loss,
                             std::span<const train::Metric> metrics, const std::set<std::string>& changing,
                             const PassRunner& run = {});
// A module that runs the loss again, and names the first layer that gives a NaN or an infinity.
Module BuildDivergenceProbe(const Module& loss, const std::set<std::string>& changing, const PassRunner& run = {});
// What a worker runs in place of a step or an evaluation, when these weights lie on parameter servers.
train::ServedModule ForWorker(const Module& module, const std::set<std::string>& served, const PassRunner& run = {});
Module BuildServerUpdate(const NamedTensor& rows, const train::OptimizerOptions& options, const PassRunner& run = {});
Module RemoveComposites(const Module& module, const PassRunner& run = {});

// Sharding. analysis/sharding chooses the strategies, between MarkOperators and ApplyStrategies.

// Each tensor that a primitive takes or gives passes through a `mark` op. Nothing is simplified, so every mark
// survives.
Checked<Module> LowerWithMarks(const TypedGraph& graph, PrimitiveUses& uses, const PassRunner& run = {});
Checked<sharding::MarkedModule> MarkOperators(const TypedGraph& graph, const Mesh& mesh, bool full_batch,
                                              const PassRunner& run = {});
sharding::Annotated ApplyStrategies(const sharding::MarkedModule& marked, const sharding::WantedSlices& wanted,
                                    const Mesh& mesh, bool splits_weights, const PassRunner& run = {});
// A step to cost a sharding by. Gives nothing for a module that is a step already, or that has no gradient to take.
std::optional<Module> BuildSurrogateStep(const Module& annotated, const PassRunner& run = {});
// Gives the program that every rank runs.
Partitioned Distribute(const Module& annotated, const Mesh& mesh, const BucketOptions& buckets,
                       const PassRunner& run = {});
// For MindSpore's export of one rank, which is partitioned already.
Module WithWholeResults(const Module& core, const std::vector<Sharding>& results, const Mesh& mesh,
                        const PassRunner& run = {});

}  // namespace fgc
