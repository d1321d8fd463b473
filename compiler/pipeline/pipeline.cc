// The order of the passes. passes.h says what each one does.
#include "compiler/pipeline/pipeline.h"

#include <algorithm>
#include <utility>

#include "compiler/math/arrays.h"
#include "compiler/pipeline/passes.h"

namespace fgc {
namespace {

Module Verified(Module module, std::string_view stage) {
  MustVerify(module, stage);
  return module;
}

}  // namespace

// Running.

Specialized InferTypes(Module& graph, const SpecializeOptions& options) {
  const StageTimer timer("specialize");
  return Specialize(graph, options);
}

Checked<Module> LowerToCore(const TypedGraph& graph, const PassRunner& run) {
  Module m = FGC_TRY(run(pass::kLower, graph, /*keeps_composites=*/false, nullptr));
  m = run(pass::kSimplify, m);
  return Verified(std::move(m), "lowering");
}

Module LowerPrecision(const Module& core, const quantization::Recipe& recipe, const PassRunner& run) {
  Module m = run(pass::kQuantize, core, recipe);
  m = run(pass::kSimplify, m);
  m = run(pass::kFoldScales, m);
  m = run(pass::kSimplify, m);
  return Verified(std::move(m), "lowering the precision");
}

FoldedModule Schedule(const Module& core, const Target& target, const PassRunner& run) {
  Module m = run(pass::kWidenHalves, core);
  m = run(pass::kStreamAttention, m, target);
  m = run(pass::kFoldEmbeddings, m);
  m = run(pass::kCompactSparseGradients, m);
  m = run(pass::kHoistReductions, m);
  m = run(pass::kSplitK, m, target);
  m = run(pass::kLowerContractions, m, target);
  m = run(pass::kShareTables, m);
  m = run(pass::kLegalize, m, target);
  m = run(pass::kSimplify, m);
  FoldedModule folded = run(pass::kFoldWeights, m);
  MustVerify(folded.prepare, "scheduling `prepare`");
  MustVerify(folded.main, "scheduling");
  return folded;
}

FoldedModule ScheduleForJit(const Module& core, const Target& target, const PassRunner& run) {
  Module m = run(pass::kMoveSettingsToState, core);
  m = run(pass::kBucketAllReduces, m, BucketOptions{.overlaps = false});
  FoldedModule folded = Schedule(m, target, run);
  folded.prepare = Verified(run(pass::kMoveResultsToState, folded.prepare), "scheduling `prepare`");
  return folded;
}

// Training.

Checked<Module> LowerForTraining(const TypedGraph& graph, const PassRunner& run) {
  Module m = FGC_TRY(run(pass::kLower, graph, /*keeps_composites=*/true, nullptr));
  m = run(pass::kSimplify, m);
  return Verified(std::move(m), "lowering");
}

Checked<Module> ApplyPrecision(Module forward, const PrecisionOptions& precision, const PassRunner& run) {
  if (!precision.mixes()) return forward;
  return Verified(FGC_TRY(run(pass::kMixPrecision, forward, precision)), "mixing precision");
}

Checked<Module> BuildLoss(const Module& forward, const train::BatchSpec& batch, const train::LossOptions& loss,
                          const PassRunner& run) {
  Module m = FGC_TRY(run(pass::kAddLoss, forward, batch, loss));
  m = run(pass::kSimplify, m);
  m = run(pass::kCheckLoss, m);
  return Verified(std::move(m), "building the loss");
}

Checked<Module> BuildStep(Module loss, const train::WeightGroups& groups, const train::TransposedWeights& transposed,
                          const train::StepOptions& options, const PassRunner& run) {
  if (!transposed.empty()) {
    loss = run(pass::kTransposeWeights, loss, transposed);
    loss = run(pass::kSimplify, loss);
  }
  if (!options.optimizer.method) return Verified(run(pass::kAdaptWholeStep, loss), "building the step");
  const std::set<std::string> in_rows =
      options.optimizer.is_lazy() ? std::set(groups.trained.begin(), groups.trained.end()) : options.served;
  const train::ExposedRows exposed = run(pass::kExposeRows, loss, groups.trained, in_rows);
  std::vector<std::string> others = groups.trained;
  std::erase_if(others, [&](const std::string& name) { return std::ranges::count(exposed.tables, name) > 0; });
  const std::vector<ValueId> sources = Joined(exposed.Rows(), train::WeightsNamed(exposed.module, others));
  const train::Differentiated gradient{FGC_TRY(run(pass::kDifferentiate, exposed.module, sources)), exposed.tables,
                                       others};
  MustVerify(gradient.module, "differentiation");
  return Verified(run(pass::kAddOptimizer, gradient, loss, groups, transposed, options), "building the step");
}

Checked<Module> BuildMetrics(const Module& forward, const train::BatchSpec& batch, const train::LossOptions& loss,
                             std::span<const train::Metric> metrics, const std::set<std::string>& changing,
                             const PassRunner& run) {
  Module m = FGC_TRY(run(pass::kAddMetrics, forward, batch, loss, metrics));
  m = run(pass::kSimplify, m);
  m = run(pass::kReadWeightsFromState, m, changing);
  m = run(pass::kSimplify, m);
  return Verified(std::move(m), "building the metrics");
}

Module BuildDivergenceProbe(const Module& loss, const std::set<std::string>& changing, const PassRunner& run) {
  Module m = run(pass::kReadWeightsFromState, loss, changing);
  m = run(pass::kSimplify, m);
  m = run(pass::kCheckLayers, m);
  return Verified(std::move(m), "building the probe");
}

train::ServedModule ForWorker(const Module& module, const std::set<std::string>& served, const PassRunner& run) {
  train::ServedModule result = run(pass::kReadFromServers, run(pass::kSimplify, module), served);
  result.module = Verified(run(pass::kSimplify, result.module), "reading from servers");
  result.ids = RemoveComposites(result.ids, run);
  return result;
}

Module BuildServerUpdate(const NamedTensor& rows, const train::OptimizerOptions& options, const PassRunner& run) {
  return Verified(run(pass::kSimplify, train::BuildRowUpdate(rows, options)), "building a server's update");
}

Module RemoveComposites(const Module& module, const PassRunner& run) {
  Module m = run(pass::kExpandComposites, module);
  m = run(pass::kSimplify, m);
  return Verified(std::move(m), "expanding composites");
}

// Sharding.

Checked<Module> LowerWithMarks(const TypedGraph& graph, PrimitiveUses& uses, const PassRunner& run) {
  return Verified(FGC_TRY(run(pass::kLower, graph, /*keeps_composites=*/true, &uses)), "lowering");
}

Checked<sharding::MarkedModule> MarkOperators(const TypedGraph& graph, const Mesh& mesh, bool full_batch,
                                              const PassRunner& run) {
  PrimitiveUses uses;
  Module m = FGC_TRY(LowerWithMarks(graph, uses, run));
  m = run(pass::kSelectMarks, m, sharding::FindIdleUses(m, uses), mesh, full_batch);
  m = run(pass::kSimplify, m);
  Module expanded = RemoveComposites(m, run);
  std::vector<sharding::Operation> operations = sharding::FindOperations(expanded, uses);
  return sharding::MarkedModule{std::move(m), std::move(expanded), std::move(operations)};
}

sharding::Annotated ApplyStrategies(const sharding::MarkedModule& marked, const sharding::WantedSlices& wanted,
                                    const Mesh& mesh, bool splits_weights, const PassRunner& run) {
  sharding::Annotated annotated = run(pass::kAnnotateShardings, marked, wanted, mesh, splits_weights);
  annotated.module = run(pass::kSimplify, annotated.module);
  MustVerify(annotated.module, "annotating shardings");
  return annotated;
}

std::optional<Module> BuildSurrogateStep(const Module& annotated, const PassRunner& run) {
  if (!train::IsForwardPass(annotated)) return std::nullopt;
  const Module loss = run(pass::kAddSurrogateLoss, annotated);
  const std::vector<ValueId> weights = train::ActiveWeights(loss);
  if (weights.empty()) return std::nullopt;
  Checked<Module> gradient = run(pass::kDifferentiate, loss, weights);
  if (!gradient.ok()) return std::nullopt;
  return Verified(run(pass::kAddSurrogateUpdate, *gradient, loss, weights), "building the step");
}

Partitioned Distribute(const Module& annotated, const Mesh& mesh, const BucketOptions& buckets, const PassRunner& run) {
  if (annotated.keeps_composites) return Distribute(RemoveComposites(annotated, run), mesh, buckets, run);
  Partitioned program = run(pass::kPartition, annotated, mesh);
  program.module = run(pass::kSimplify, program.module);
  program.module = run(pass::kBucketAllReduces, program.module, buckets);
  MustVerify(program.module, "partitioning");
  return program;
}

Module WithWholeResults(const Module& core, const std::vector<Sharding>& results, const Mesh& mesh,
                        const PassRunner& run) {
  return Verified(run(pass::kGatherResults, core, results, mesh), "gathering results");
}

}  // namespace fgc
