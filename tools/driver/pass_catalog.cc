#include "tools/driver/pass_catalog.h"

#include <algorithm>
#include <array>
#include <set>

#include "absl/strings/str_cat.h"
#include "analysis/sharding/plan.h"
#include "compiler/ir/verifier.h"
#include "compiler/pipeline/passes.h"
#include "compiler/pipeline/pipeline.h"
#include "compiler/pipeline/preconditions.h"
#include "tools/driver/source.h"

namespace fgc {
namespace {

// How a graph is lowered for a pass. Each includes the one before it, and the greatest among the passes decides.
enum class LoweringMode : uint8_t { kPlain, kTraining, kSharding };

struct Context {
  const PassOptions& options;
  const PassRunner& run;
  LoweringMode lowering = LoweringMode::kPlain;
  const TypedGraph* graph = nullptr;  // If the input was one.
  train::TrainingIntent intent;

  Mesh mesh() const { return Mesh(options.shard.devices); }
};

using Result = Checked<Module>;

Result LowerAndAnnotate(const Context& context) {
  Diagnostics found;
  std::optional<sharding::ShardingPlan> plan =
      sharding::PlanSharding(*context.graph, context.options.shard, found, nullptr, context.run);
  if (plan) return std::move(plan->module);
  return *std::ranges::find_if(found, &Diagnostic::is_error);
}

Result LowerGraph(const Context& context) {
  switch (context.lowering) {
    case LoweringMode::kPlain:
      return LowerToCore(*context.graph, context.run);
    case LoweringMode::kTraining:
      return LowerForTraining(*context.graph, context.run);
    case LoweringMode::kSharding:
      break;
  }
  return LowerAndAnnotate(context);
}

// There is no data, so the labels get the type that suits the model's first result.
train::BatchSpec BatchFor(const Module& forward, train::Loss loss) {
  train::BatchSpec batch{.columns = InputsOf(forward), .size = {1, 1}, .path = forward.path};
  if (loss == train::Loss::kOutput) return batch;
  Type labels = forward.functions[Module::kEntry].results[0];
  if (loss == train::Loss::kCrossEntropy && labels.rank() > 0) {
    labels.dtype = DType::kI32;
    labels.shape.erase(labels.shape.begin() + std::min(1, labels.rank() - 1));
  }
  batch.columns.push_back({"label", labels});
  return batch;
}

std::vector<std::string> WeightNames(const Module& module) {
  std::vector<std::string> names;
  for (const ValueId weight : module.weights) names.push_back(module.values[weight].name);
  return names;
}

// The float weights or, if there are none, the float inputs.
std::vector<ValueId> GradientSources(const Module& module) {
  const auto floats = [&](std::vector<ValueId> values) {
    std::erase_if(values, [&](ValueId value) { return !IsFloat(module.type(value).dtype); });
    return values;
  };
  std::vector<ValueId> inputs = module.body(Module::kEntry).parameters;
  inputs.resize(InputsOf(module).size());
  const std::vector<ValueId> weights = floats(module.weights);
  return weights.empty() ? floats(inputs) : weights;
}

// With `transposes`, it also stores weights transposed where that helps, as `fgc train` does.
Result AddStep(const Module& loss, const Context& context, bool transposes) {
  NamedTensors weights;
  for (const ValueId weight : loss.weights) weights.push_back({loss.values[weight].name, *loss.tensor(weight)});
  const train::WeightGroups groups = FGC_TRY(GroupWeights(loss, weights, context.intent, context.options.optimizer));
  const train::TransposedWeights transposed =
      transposes ? train::TransposedWeights(loss, groups.trained) : train::TransposedWeights();
  return BuildStep(loss, groups, transposed, {.optimizer = context.options.optimizer, .rates = train::RateInput::kOne},
                   context.run);
}

Result Train(const Module& forward, const Context& context) {
  const train::Loss loss = context.options.loss;
  const Module objective = FGC_TRY(BuildLoss(forward, BatchFor(forward, loss), {loss}, context.run));
  return RemoveComposites(FGC_TRY(AddStep(objective, context, /*transposes=*/true)), context.run);
}

Result SurrogateStep(const Module& forward, const Context& context) {
  if (std::optional<Module> step = BuildSurrogateStep(forward, context.run)) return *std::move(step);
  return Diagnostic{Code::kWrongUsage, "the module is a step already, or has no gradient for any weight"}
      .InFile(forward.path)
      .Help("give a forward pass whose results depend on a float weight");
}

// The caller of a partitioned module cuts the state into shards. Text has no such caller, so it gets the shards' types.
Module WithLocalState(Partitioned program) {
  for (size_t i = 0; const auto& [whole, sharding] : program.state) {
    Tensor& first = program.module.interface.state[i++].tensor;
    if (!sharding.is_split()) continue;
    first = Tensor::Elided(whole.dtype(), *StaticExtents(sharding.Local(ToShape(whole.shape()), program.mesh)));
  }
  return std::move(program.module);
}

// Each result is taken to be split along its first axis over all the devices. Scalars are stacked.
std::vector<Sharding> ResultsSplitByRows(const Module& module, const Mesh& mesh) {
  std::vector<Sharding> shardings;
  for (const Type& result : module.functions[Module::kEntry].results) {
    shardings.emplace_back(Sharding::Replicated(std::max(result.rank(), 1))).axes[0] = Axes(mesh.axis_count());
  }
  return shardings;
}

struct Entry {
  PassInfo info;
  LoweringMode lowering;
  Result (*run)(const Module& m, const Context& c);  // A pass that takes the graph finds it in the context.
};

// For a pass that takes nothing but the module.
template <const auto& kPass>
constexpr Entry Simple(LoweringMode lowering = LoweringMode::kPlain) {
  return {kPass.info, lowering, [](const Module& m, const Context& c) -> Result { return c.run(kPass, m); }};
}

using enum LoweringMode;
using M = const Module&;
using C = const Context&;

constexpr auto kCatalog = std::to_array<Entry>({
    {pass::kLower.info, kPlain, [](M, C c) { return c.run(pass::kLower, *c.graph, c.lowering != kPlain, nullptr); }},
    Simple<pass::kSimplify>(),
    Simple<pass::kExpandComposites>(kTraining),

    {pass::kQuantize.info, kPlain,
     [](M m, C c) -> Result {
       return c.run(pass::kQuantize, m, quantization::DefaultRecipe(m, c.options.lowest, {}));
     }},
    Simple<pass::kFoldScales>(),
    {pass::kMixPrecision.info, kTraining, [](M m, C c) { return c.run(pass::kMixPrecision, m, c.options.precision); }},
    {pass::kAddLoss.info, kTraining,
     [](M m, C c) {
       return c.run(pass::kAddLoss, m, BatchFor(m, c.options.loss), train::LossOptions{c.options.loss});
     }},
    {pass::kAddMetrics.info, kTraining,
     [](M m, C c) {
       return c.run(pass::kAddMetrics, m, BatchFor(m, c.options.loss), train::LossOptions{c.options.loss},
                    c.options.metrics);
     }},
    Simple<pass::kCheckLoss>(kTraining),
    Simple<pass::kCheckLayers>(kTraining),
    {pass::kTransposeWeights.info, kTraining,
     [](M m, C c) -> Result { return c.run(pass::kTransposeWeights, m, train::TransposedWeights(m, WeightNames(m))); }},
    {pass::kExposeRows.info, kTraining,
     [](M m, C c) -> Result {
       const std::vector<std::string> names = WeightNames(m);
       return c.run(pass::kExposeRows, m, names, std::set(names.begin(), names.end())).module;
     }},
    {pass::kDifferentiate.info, kTraining, [](M m, C c) { return c.run(pass::kDifferentiate, m, GradientSources(m)); }},
    {pass::kAddOptimizer.info, kTraining, [](M m, C c) { return AddStep(m, c, /*transposes=*/false); }},
    Simple<pass::kAdaptWholeStep>(kTraining),
    {pass::kReadWeightsFromState.info, kTraining,
     [](M m, C c) -> Result {
       const std::vector<std::string> names = WeightNames(m);
       return c.run(pass::kReadWeightsFromState, m, std::set(names.begin(), names.end()));
     }},
    {pass::kReadFromServers.info, kTraining,
     [](M m, C c) -> Result {
       std::set<std::string> floats;
       for (const ValueId weight : m.weights) {
         if (IsFloat(m.type(weight).dtype)) floats.insert(m.values[weight].name);
       }
       return c.run(pass::kReadFromServers, m, floats).module;
     }},

    {pass::kSelectMarks.info, kSharding,
     [](M, C c) -> Result { return FGC_TRY(MarkOperators(*c.graph, c.mesh(), /*full_batch=*/false, c.run)).module; }},
    {pass::kAnnotateShardings.info, kSharding, [](M, C c) { return LowerAndAnnotate(c); }},
    Simple<pass::kAddSurrogateLoss>(kSharding),
    {pass::kAddSurrogateUpdate.info, kSharding, SurrogateStep},
    {pass::kPartition.info, kSharding,
     [](M m, C c) -> Result {
       FGC_TRY(RequireShardingsFit(m, c.mesh()));
       return WithLocalState(c.run(pass::kPartition, m, c.mesh()));
     }},
    {pass::kBucketAllReduces.info, kPlain,
     [](M m, C c) -> Result { return c.run(pass::kBucketAllReduces, m, c.options.shard.Buckets()); }},
    {pass::kGatherResults.info, kPlain,
     [](M m, C c) -> Result { return c.run(pass::kGatherResults, m, ResultsSplitByRows(m, c.mesh()), c.mesh()); }},

    Simple<pass::kMoveSettingsToState>(),
    Simple<pass::kMoveResultsToState>(),

    Simple<pass::kWidenHalves>(),
    {pass::kStreamAttention.info, kPlain,
     [](M m, C c) -> Result { return c.run(pass::kStreamAttention, m, c.options.target); }},
    Simple<pass::kFoldEmbeddings>(),
    Simple<pass::kCompactSparseGradients>(),
    Simple<pass::kHoistReductions>(),
    {pass::kSplitK.info, kPlain, [](M m, C c) -> Result { return c.run(pass::kSplitK, m, c.options.target); }},
    {pass::kLowerContractions.info, kPlain,
     [](M m, C c) -> Result { return c.run(pass::kLowerContractions, m, c.options.target); }},
    Simple<pass::kShareTables>(),
    {pass::kLegalize.info, kPlain, [](M m, C c) -> Result { return c.run(pass::kLegalize, m, c.options.target); }},
    {pass::kFoldWeights.info, kPlain, [](M m, C c) -> Result { return c.run(pass::kFoldWeights, m).main; }},

    {{"train", "Run the passes that make a training step from a forward pass", kFloatResult | kUnscheduled | kElements},
     kTraining,
     Train},
    {{"distribute", "Run the passes that make each rank's program from a module with `shard` ops",
      kUnscheduled | kNoBuckets},
     kSharding,
     [](M m, C c) -> Result {
       FGC_TRY(RequireShardingsFit(m, c.mesh()));
       return WithLocalState(Distribute(m, c.mesh(), c.options.shard.Buckets(), c.run));
     }},
    {{"schedule", "Run the passes that ready a module for a backend", pass::kExecutable | kUnscheduled},
     kPlain,
     [](M m, C c) -> Result { return Schedule(m, c.options.target, c.run).main; }},
});

const Entry& Find(std::string_view name) {
  return *std::ranges::find(kCatalog, name, [](const Entry& entry) { return entry.info.name; });
}

bool TakesGraph(std::string_view name) { return (Find(name).info.needs & kGraphIr) != 0; }

// The verifier takes dynamic extents on trust. A pass could find that two of them are different constants, and would
// then build IR that is invalid through no bug of its own. Simplify finds all such constants, so it is tried first.
Checked<> RequireSoundText(const Module& text) {
  FGC_TRY(RequireWellFormed(text));
  const Module simplified = Simplify(text);
  Checked<> sound = Verify(simplified);
  if (sound.ok()) sound = RequireWellFormed(simplified);
  if (!sound.ok()) return std::move(sound).failure().With({"this shows once constants have been folded"});
  return {};
}

Result RunInOrder(Module module, std::span<const std::string> names, const Context& context) {
  if (context.graph == nullptr) {
    FGC_TRY(RequireSoundText(module));
  } else if (!names.empty() && TakesGraph(names[0])) {
    module = FGC_TRY(Find(names[0]).run(module, context));
    names = names.subspan(1);
  } else {
    module = FGC_TRY(LowerGraph(context));
  }
  for (const std::string& name : names) {
    if (TakesGraph(name)) {
      return Diagnostic{Code::kWrongUsage, absl::StrCat("the pass `", name, "` takes graph IR, and this is core IR")}
          .InFile(module.path)
          .Help("name it first, and give it a model or its graph IR");
    }
    FGC_TRY(RequirePreconditions(Find(name).info, module));
    module = FGC_TRY(Find(name).run(module, context));
  }
  return module;
}

}  // namespace

std::vector<PassInfo> ListPasses() {
  std::vector<PassInfo> passes;
  for (const Entry& entry : kCatalog) passes.push_back(entry.info);
  return passes;
}

std::optional<Module> RunPasses(Module input, std::span<const std::string> names, const PassOptions& options,
                                const PassRunner& run, Diagnostics& diagnostics) {
  Context context{options, run, options.keeps_composites ? kTraining : kPlain};
  if (input.dialect == Dialect::kCore) return Collect(RunInOrder(std::move(input), names, context), diagnostics);

  for (const std::string& name : names) context.lowering = std::max(context.lowering, Find(name).lowering);
  context.intent = train::IntentOf(input);
  if (context.lowering != kPlain) train::StopMarkedGradients(input);
  Diagnostics found;
  const std::optional<Analysis> analysis = Analyse(std::move(input), true, found);
  CollectErrors(found, diagnostics);
  if (!analysis) return std::nullopt;
  context.graph = &analysis->graph;
  return Collect(RunInOrder({}, names, context), diagnostics);
}

}  // namespace fgc
