#include "analysis/sharding/plan.h"

#include <fnmatch.h>

#include <algorithm>
#include <numeric>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "analysis/sharding/estimate.h"
#include "analysis/sharding/search.h"
#include "analysis/sharding/strategies.h"
#include "compiler/partition/annotation.h"
#include "compiler/partition/propagation.h"
#include "compiler/pipeline/pipeline.h"

namespace fgc::sharding {
namespace {

using enum Factor::Splitting;

// A pattern is a scope, with or without its `-opN`, and may have wildcards.
bool Fits(const std::string& pattern, const std::string& scope) {
  const std::string unnumbered = scope.substr(0, scope.rfind("-op"));
  return pattern == scope || pattern == unnumbered || fnmatch(pattern.c_str(), scope.c_str(), 0) == 0 ||
         fnmatch(pattern.c_str(), unnumbered.c_str(), 0) == 0;
}

class Planner {
 public:
  Planner(const Module& graph, MarkedModule marked, const Options& options, const ShardingPlan* earlier,
          Diagnostics& diagnostics, const PassRunner& run)
      : graph_(graph),
        marked_(std::move(marked)),
        operations_(marked_.operations),
        options_(options),
        earlier_(earlier),
        diagnostics_(diagnostics),
        run_(run),
        wanted_(operations_.size()),
        sources_(operations_.size(), StrategySource::kDefault) {
    for (const ValueId weight : marked_.expanded.weights) names_[weight] = marked_.expanded.values[weight].name;
    for (size_t which = 0; const StateWeight& weight : StateWeights(marked_.expanded)) {
      names_[weight.shaped] = marked_.expanded.interface.state[which++].name;
    }
  }

  // Takes the strategies that are given, fills in the others by default or by search, and annotates the module.
  std::optional<ShardingPlan> Run() {
    for (size_t which = 0; options_.mode != ParallelMode::kData && which < operations_.size(); ++which) {
      ReadGiven(which);
    }
    RequireGivenUsed();
    for (size_t which = 0; options_.mode == ParallelMode::kSemiAuto && which < operations_.size(); ++which) {
      if (sources_[which] == StrategySource::kDefault) {
        wanted_[which] = DefaultSlices(operations_[which], SliceCounts(operations_[which].factors.size(), 1));
      }
    }
    RequireWeightsAgree();
    if (failed_) return std::nullopt;
    Annotated annotated = options_.mode == ParallelMode::kAuto ? SearchWithinMemory() : Apply(wanted_);
    ShardingPlan plan{std::move(annotated.module)};
    for (size_t which = 0; which < operations_.size(); ++which) {
      const OpId node = operations_[which].node;
      plan.strategies.push_back(
          {node, StrategyOf(graph_.ops[node], operations_[which], annotated.slices[which]), sources_[which]});
      if (sources_[which] <= StrategySource::kFile) {
        WarnIfWasteful(operations_[which], annotated.slices[which], plan.strategies.back().strategy);
      }
      for (const Port& port :
           options_.mode != ParallelMode::kData ? operations_[which].operands : std::vector<Port>{}) {
        if (port.weight.valid()) {
          plan.weights.try_emplace(names_[port.weight], Pick(annotated.slices[which], port.factors),
                                   Where(operations_[which]));
        }
      }
    }
    WarnIfBatchIsDynamic();
    return failed_ ? std::nullopt : std::optional(std::move(plan));
  }

 private:
  Origin Where(const Operation& operation) const { return graph_.origin(graph_.ops[operation.node]); }
  bool IsGradient(const Operation& operation) const { return Where(operation).scope.starts_with("Gradients/"); }

  // A primitive may be lowered at several places, so a repeated diagnostic is dropped.
  void Report(Diagnostic diagnostic) {
    failed_ |= diagnostic.is_error();
    if (said_.emplace(diagnostic.message, diagnostic.origin.scope).second) {
      diagnostics_.push_back(std::move(diagnostic));
    }
  }

  // MindSpore's default: splits the first axis of the data over as many of the remaining devices as divide it. An
  // update of a weight and a gradient have no default, and keep the sharding in which their operands arrive.
  std::optional<SliceCounts> DefaultSlices(const Operation& operation, SliceCounts counts) const {
    const auto data =
        std::ranges::find_if(operation.operands, [](const Port& port) { return port.mark.valid() && port.is_data; });
    if (data == operation.operands.end() || IsGradient(operation)) return std::nullopt;
    const int64_t rows = data->factors[0];
    const auto is_updated = [&](const Port& port) {
      return port.weight.valid() && marked_.expanded.values[port.weight].kind != ValueInfo::Kind::kWeight &&
             port.type.shape == data->type.shape;
    };
    if (std::ranges::any_of(operation.operands, is_updated)) return std::nullopt;
    if (counts[rows] == 1 && operation.factors[rows].splitting == kFree && options_.devices % Product(counts) == 0) {
      counts[rows] = std::gcd(options_.devices / Product(counts), operation.factors[rows].extent);
    }
    return counts;
  }

  // The strategy that keeps a weight in these slices, and has the default for the rest.
  Strategy StrategyForSlices(const Operation& operation, const Port& weight, const Ints& slices) const {
    SliceCounts counts(operation.factors.size(), 1);
    for (size_t axis = 0; axis < slices.size(); ++axis) {
      counts[weight.factors[axis]] = std::clamp<int64_t>(slices[axis], 1, options_.devices + 1);
    }
    return StrategyOf(graph_.ops[operation.node], operation, DefaultSlices(operation, counts).value_or(counts));
  }

  // What --strategies says of an operation. A pattern of scopes wins over an entry for one of its weights.
  std::optional<Strategy> FromFile(const Operation& operation) {
    const GivenStrategies& given = options_.given;
    std::optional<Strategy> found;
    for (const Port& port : operation.operands) {
      if (!port.weight.valid()) continue;
      const auto strategy =
          given.by_weight.strategies.find(absl::StrCat(graph_.ops[operation.node].primitive, "_", names_[port.weight]));
      const auto layout = given.by_weight.layouts.find(names_[port.weight]);
      if (strategy != given.by_weight.strategies.end()) found = strategy->second;
      if (!found && layout != given.by_weight.layouts.end() && layout->second.size() == port.factors.size()) {
        found = StrategyForSlices(operation, port, layout->second);
      }
    }
    uses_weights_ |= found.has_value();
    for (const auto& [pattern, strategy] : given.by_scope) {
      if (!Fits(pattern, Where(operation).scope)) continue;
      found = strategy;
      used_patterns_.insert(pattern);
    }
    return found;
  }

  // A search starts from the slices that an earlier phase has left.
  std::optional<Strategy> FromEarlier(const Operation& operation) {
    for (const Port& port :
         earlier_ != nullptr && options_.mode == ParallelMode::kAuto ? operation.operands : std::vector<Port>{}) {
      const auto kept = port.weight.valid() ? earlier_->weights.find(names_[port.weight]) : earlier_->weights.end();
      if (kept != earlier_->weights.end() && kept->second.counts.size() == port.factors.size()) {
        return StrategyForSlices(operation, port, kept->second.counts);
      }
    }
    return std::nullopt;
  }

  std::string Provenance(StrategySource source) const {
    if (source == StrategySource::kFile) return "the strategy is from " + options_.given.path;
    return source == StrategySource::kModel ? "the strategy is the model's own, and no default"
                                            : "the strategy follows from an earlier phase";
  }

  void ReadGiven(size_t which) {
    const Operation& operation = operations_[which];
    std::optional<Strategy> strategy = FromFile(operation);
    StrategySource source = StrategySource::kFile;
    if (!strategy) {
      std::tie(strategy, source) = std::pair(StatedStrategy(graph_.ops[operation.node]), StrategySource::kModel);
    }
    if (!strategy) std::tie(strategy, source) = std::pair(FromEarlier(operation), StrategySource::kSearch);
    if (!strategy) return;
    sources_[which] = source;
    Checked<SliceCounts> counts = Validate(graph_, operation, *strategy, options_);
    if (counts.ok()) {
      wanted_[which] = *std::move(counts);
    } else {
      Report(std::move(counts).failure().With({Provenance(source)}));
    }
  }

  void RequireGivenUsed() {
    const GivenStrategies& given = options_.given;
    const auto fail = [&](std::string message, std::string help) {
      Report(Diagnostic{Code::kWrongUsage, std::move(message)}.InFile(given.path).Help(std::move(help)));
    };
    if (options_.mode == ParallelMode::kData && !given.path.empty()) {
      return fail("data parallelism takes no strategies", "use --parallel semi-auto or auto");
    }
    if (!uses_weights_ && !(given.by_weight.strategies.empty() && given.by_weight.layouts.empty())) {
      fail("the strategies name no weight of the model", "use the file that was saved with this network");
    }
    for (const auto& [pattern, strategy] : earlier_ == nullptr ? given.by_scope : decltype(given.by_scope){}) {
      if (!used_patterns_.contains(pattern)) {
        fail(absl::StrCat("`", pattern, "` fits the scope of no operator that takes a strategy"),
             "`fgc shard` without this file lists the scopes");
      }
    }
  }

  // A weight is stored in one sharding, so all its users, in every phase, must slice it alike.
  void RequireWeightsAgree() {
    std::map<std::string, ShardingPlan::WeightSlices> seen;
    if (earlier_ != nullptr) seen = earlier_->weights;
    for (size_t which = 0; which < operations_.size(); ++which) {
      const Operation& operation = operations_[which];
      for (const Port& port : wanted_[which] ? operation.operands : std::vector<Port>{}) {
        if (!port.weight.valid()) continue;
        const Ints counts = Pick(*wanted_[which], port.factors);
        const ShardingPlan::WeightSlices& kept =
            seen.try_emplace(names_[port.weight], counts, Where(operation)).first->second;
        if (kept.counts == counts) continue;
        const bool is_earlier = earlier_ != nullptr && earlier_->weights.contains(names_[port.weight]);
        Report(Diagnostic{
            Code::kInvalidStrategy,
            absl::StrCat(Title(graph_, operation), sources_[which] == StrategySource::kDefault ? " by default" : "",
                         " wants `", names_[port.weight], "` in the slices ", Text(counts), ", but ",
                         is_earlier ? "an earlier phase" : "another operator", " keeps it in ", Text(kept.counts)),
            Where(operation)}
                   .With({"it is sliced here", kept.user})
                   .Help(kept.counts.size() == counts.size() ? "give this operator the strategy " +
                                                                   Text(StrategyForSlices(operation, port, kept.counts))
                                                             : "give the two weights different names"));
      }
    }
  }

  void WarnIfWasteful(const Operation& operation, const SliceCounts& counts, const Strategy& strategy) {
    const auto warn = [&](std::string_view cause, std::string help) {
      Report(Diagnostic{Code::kWastefulSharding,
                        absl::StrCat(Title(graph_, operation), " with the strategy ", Text(strategy), " ", cause),
                        Where(operation)}
                 .Help(std::move(help)));
    };
    // Cheap operators are usually left to repeat, since moving their operands would cost more.
    const int64_t repeats = options_.devices / Product(counts);
    if (repeats > 1 && (operation.flops > 0 || operations_.size() == 1)) {
      warn(absl::StrCat("does each part of its work on ", repeats, " devices"),
           "split one more axis, or use fewer devices");
    }
    for (size_t which = 0; which < counts.size(); ++which) {
      if (counts[which] > 1 && operation.factors[which].splitting == kGathered) {
        warn("splits an axis that fgc must gather again inside it", "split the batch or the channels");
      }
    }
  }

  void WarnIfBatchIsDynamic() {
    for (const auto& [name, type] : InputsOf(graph_)) {
      if (options_.devices > 1 && type.rank() > 0 && !type.shape[0].is_static()) {
        Report(Diagnostic{Code::kWastefulSharding,
                          absl::StrCat("the first extent of `", name, "` is dynamic, so every device takes all of it")}
                   .InFile(graph_.path)
                   .Help("fix it with --input"));
      }
    }
  }

  Annotated Apply(const WantedSlices& wanted) const {
    return ApplyStrategies(marked_, wanted, Mesh(options_.devices), options_.mode != ParallelMode::kData, run_);
  }

  struct Candidate {
    Annotated annotated;
    double memory = 0;
    double overflow = 0;  // Bytes beyond --memory.
    double seconds = 0;
  };

  Candidate Cost(Annotated annotated, const SearchGoal& goal) const {
    const std::optional<Module> step = goal.adds_gradients ? BuildSurrogateStep(annotated.module) : std::nullopt;
    const Estimate cost = EstimateCost(step ? *step : annotated.module, options_);
    return {std::move(annotated), cost.memory(),
            std::max(0.0, cost.memory() - options_.machine.memory.value_or(cost.memory())), cost.seconds};
  }

  // The search has only a rough cost model, so each of its plans is partitioned and costed properly. A plan must beat
  // plain propagation of the given strategies. While the best does not fit in memory, the search is run again with its
  // model of memory corrected by the last plan's real cost, and with a tighter limit.
  Annotated SearchWithinMemory() {
    const bool is_step =
        std::ranges::any_of(operations_, [&](const Operation& operation) { return IsGradient(operation); });
    SearchGoal goal{options_.machine, options_.devices, !options_.for_inference && !is_step};
    std::ranges::replace(sources_, StrategySource::kDefault, StrategySource::kSearch);
    Candidate best = Cost(Apply(wanted_), goal);
    for (const double next_share : {1.0, 0.98, 0.9, 0.0}) {
      const SearchResult found = Search(graph_, operations_, wanted_, goal);
      WantedSlices wanted = wanted_;
      for (size_t which = 0; which < wanted.size(); ++which) {
        wanted[which] = wanted[which].value_or(found.slices[which]);
      }
      Candidate tried = Cost(Apply(wanted), goal);
      goal.kept_share = std::max(0.0, tried.memory - found.weight_bytes) / std::max(1.0, found.result_bytes);
      if (std::pair(tried.overflow, tried.seconds) < std::pair(best.overflow, best.seconds)) best = std::move(tried);
      if (best.overflow == 0) return std::move(best.annotated);

      goal.memory = *options_.machine.memory * next_share;
    }
    Report(Diagnostic{
        Code::kOverBudget,
        absl::StrFormat("the smallest plan that was found needs %.6g MB on each device, and --memory is %.6g MB",
                        best.memory / 1e6, *options_.machine.memory / 1e6)}
               .InFile(graph_.path)
               .Help("use more devices, or a smaller batch"));
    return std::move(best.annotated);
  }

  const Module& graph_;
  MarkedModule marked_;
  const std::vector<Operation>& operations_;
  const Options& options_;
  const ShardingPlan* earlier_;
  Diagnostics& diagnostics_;
  const PassRunner& run_;
  WantedSlices wanted_;
  std::vector<StrategySource> sources_;
  std::map<ValueId, std::string> names_;
  std::set<std::string> used_patterns_;
  bool uses_weights_ = false;
  std::set<std::pair<std::string, std::string>> said_;
  bool failed_ = false;
};

// The sharding of a result as MindSpore lays it out. It gives the mesh axes to the operands' axes from the left, and
// replicates along those that are left over.
std::optional<Sharding> ShardingInDeviceMatrix(const Operation& operation, const Port& result, const Strategy& strategy,
                                               const Mesh& mesh) {
  std::vector<MeshAxes> mesh_axes(operation.factors.size());
  int64_t next = 0;
  for (size_t input = 0; input < std::min(strategy.size(), operation.operands.size()); ++input) {
    if (strategy[input].size() != operation.operands[input].factors.size()) return std::nullopt;
    for (size_t axis = 0; const int64_t factor : operation.operands[input].factors) {
      while (next < mesh.axis_count() && mesh.Count(mesh_axes[factor]) < strategy[input][axis]) {
        mesh_axes[factor].push_back(next++);
      }
      if (mesh.Count(mesh_axes[factor]) != strategy[input][axis++]) return std::nullopt;
    }
  }
  return Sharding{Pick(mesh_axes, result.factors)};
}

}  // namespace

std::string_view Name(StrategySource source) {
  return std::array{"model", "file", "default", "search"}[static_cast<size_t>(source)];
}

std::optional<ShardingPlan> PlanSharding(const TypedGraph& graph, const Options& options, Diagnostics& diagnostics,
                                         const ShardingPlan* earlier, const PassRunner& run) {
  const Checked<> valid = Validate(options);
  Checked<MarkedModule> marked =
      valid.ok() ? MarkOperators(graph, Mesh(options.devices), options.full_batch, run) : valid.failure();
  if (marked.ok()) return Planner(*graph.module, *std::move(marked), options, earlier, diagnostics, run).Run();
  diagnostics.push_back(std::move(marked).failure());
  return std::nullopt;
}

Checked<std::vector<Sharding>> ShardingsOfResults(const TypedGraph& graph, const Mesh& mesh) {
  const MarkedModule marked = FGC_TRY(MarkOperators(graph, mesh, /*full_batch=*/true));
  const Module& module = marked.expanded;
  const std::vector<ValueId>& results = module.ops[module.body(Module::kEntry).ops.back()].operands;
  std::vector<Sharding> shardings;
  for (const ValueId result : std::span(results).first(results.size() - module.interface.state.size())) {
    Sharding& sharding = shardings.emplace_back(Sharding::Replicated(module.type(result).rank() + 1));
    sharding.axes[0] = Axes(mesh.axis_count());
    for (const Operation& operation : marked.operations) {
      const auto port = std::ranges::find(operation.results, module.values[result].op, &Port::mark);
      std::optional<Strategy> strategy =
          port != operation.results.end() ? StatedStrategy(graph.module->ops[operation.node]) : std::nullopt;
      if (strategy) std::erase(*strategy, Ints{});
      if (strategy) sharding = ShardingInDeviceMatrix(operation, *port, *strategy, mesh).value_or(sharding);
    }
  }
  return shardings;
}

}  // namespace fgc::sharding
