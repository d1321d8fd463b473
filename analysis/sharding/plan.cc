#include "analysis/sharding/plan.h"

#include <fnmatch.h>

#include <algorithm>
#include <numeric>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "analysis/sharding/annotation.h"
#include "analysis/sharding/estimate.h"
#include "analysis/sharding/search.h"
#include "compiler/partition/propagation.h"
#include "compiler/passes/expand_composites.h"
#include "compiler/passes/simplify.h"

namespace fgc::sharding {
namespace {

using enum Dimension::Freedom;

// A model with its operators marked.
struct Marked {
  Module module;
  Module expanded;
  std::vector<Operation> operations;

  static Checked<Marked> Of(const TypedGraph& graph, const Options& options) {
    PrimitiveUses uses;
    const Module lowered = FGC_TRY(Lower(graph, true, &uses));
    Marked marked{PrepareMarks(lowered, FindIdleUses(lowered, uses), options)};
    marked.expanded = Simplify(ExpandComposites(marked.module));
    marked.operations = FindOperations(marked.expanded, uses);
    return marked;
  }
};

// A pattern is a scope, with or without its `-opN`, and may have wildcards.
bool Fits(const std::string& pattern, const std::string& scope) {
  const std::string unnumbered = scope.substr(0, scope.rfind("-op"));
  return pattern == scope || pattern == unnumbered || fnmatch(pattern.c_str(), scope.c_str(), 0) == 0 ||
         fnmatch(pattern.c_str(), unnumbered.c_str(), 0) == 0;
}

class Planner {
 public:
  Planner(const Module& graph, Marked marked, const Options& options, const Plan* earlier, Diagnostics& diagnostics)
      : graph_(graph),
        marked_(std::move(marked)),
        operations_(marked_.operations),
        options_(options),
        earlier_(earlier),
        diagnostics_(diagnostics),
        splits_(operations_.size()),
        sources_(operations_.size(), Source::kDefault) {
    for (const ValueId weight : marked_.expanded.weights) names_[weight] = marked_.expanded.values[weight].name;
    for (size_t which = 0; const Written& weight : WrittenWeights(marked_.expanded)) {
      names_[weight.shaped] = marked_.expanded.interface.state[which++].name;
    }
  }

  std::optional<Plan> Run() {
    for (size_t which = 0; options_.mode != Mode::kData && which < operations_.size(); ++which) ReadGiven(which);
    RequireGivenUsed();
    for (size_t which = 0; options_.mode == Mode::kSemiAuto && which < operations_.size(); ++which) {
      if (sources_[which] == Source::kDefault) {
        splits_[which] = Default(operations_[which], Split(operations_[which].dimensions.size(), 1));
      }
    }
    RequireWeightsAgree();
    if (failed_) return std::nullopt;
    Annotated annotated = options_.mode == Mode::kAuto ? SearchWithinMemory() : Apply(splits_);
    Plan plan{std::move(annotated.module)};
    for (size_t which = 0; which < operations_.size(); ++which) {
      const OpId node = operations_[which].node;
      plan.choices.push_back(
          {node, StrategyOf(graph_.ops[node], operations_[which], annotated.splits[which]), sources_[which]});
      if (sources_[which] <= Source::kFile) {
        WarnIfWasteful(operations_[which], annotated.splits[which], plan.choices.back().strategy);
      }
      for (const Port& port : options_.mode != Mode::kData ? operations_[which].operands : std::vector<Port>{}) {
        if (port.weight.valid()) {
          plan.weights.try_emplace(names_[port.weight], Pick(annotated.splits[which], port.dimensions),
                                   Where(operations_[which]));
        }
      }
    }
    WarnIfBatchIsOpen();
    return failed_ ? std::nullopt : std::optional(std::move(plan));
  }

 private:
  Origin Where(const Operation& operation) const { return graph_.origin(graph_.ops[operation.node]); }
  bool IsGradient(const Operation& operation) const { return Where(operation).scope.starts_with("Gradients/"); }

  // A primitive may be lowered at several places.
  void Report(Diagnostic diagnostic) {
    failed_ |= diagnostic.is_error();
    if (said_.emplace(diagnostic.message, diagnostic.origin.scope).second) {
      diagnostics_.push_back(std::move(diagnostic));
    }
  }

  // MindSpore's: the first axis of the data, over as many of the devices left as divide it. An update or a gradient
  // takes what comes.
  std::optional<Split> Default(const Operation& operation, Split split) const {
    const auto data =
        std::ranges::find_if(operation.operands, [](const Port& port) { return port.mark.valid() && port.is_data; });
    if (data == operation.operands.end() || IsGradient(operation)) return std::nullopt;
    const int64_t rows = data->dimensions[0];
    const auto is_updated = [&](const Port& port) {
      return port.weight.valid() && marked_.expanded.values[port.weight].kind != ValueInfo::Kind::kWeight &&
             port.type.shape == data->type.shape;
    };
    if (std::ranges::any_of(operation.operands, is_updated)) return std::nullopt;
    if (split[rows] == 1 && operation.dimensions[rows].freedom == kFree && options_.devices % Product(split) == 0) {
      split[rows] = std::gcd(options_.devices / Product(split), operation.dimensions[rows].extent);
    }
    return split;
  }

  // The strategy that keeps a weight in these slices.
  Strategy Around(const Operation& operation, const Port& weight, const Ints& slices) const {
    Split split(operation.dimensions.size(), 1);
    for (size_t axis = 0; axis < slices.size(); ++axis) {
      split[weight.dimensions[axis]] = std::clamp<int64_t>(slices[axis], 1, options_.devices + 1);
    }
    return StrategyOf(graph_.ops[operation.node], operation, Default(operation, split).value_or(split));
  }

  std::optional<Strategy> FromFile(const Operation& operation) {
    const Given& given = options_.given;
    std::optional<Strategy> found;
    for (const Port& port : operation.operands) {
      if (!port.weight.valid()) continue;
      const auto strategy =
          given.by_weight.strategies.find(absl::StrCat(graph_.ops[operation.node].primitive, "_", names_[port.weight]));
      const auto layout = given.by_weight.layouts.find(names_[port.weight]);
      if (strategy != given.by_weight.strategies.end()) found = strategy->second;
      if (!found && layout != given.by_weight.layouts.end() && layout->second.size() == port.dimensions.size()) {
        found = Around(operation, port, layout->second);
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
         earlier_ != nullptr && options_.mode == Mode::kAuto ? operation.operands : std::vector<Port>{}) {
      const auto kept = port.weight.valid() ? earlier_->weights.find(names_[port.weight]) : earlier_->weights.end();
      if (kept != earlier_->weights.end() && kept->second.counts.size() == port.dimensions.size()) {
        return Around(operation, port, kept->second.counts);
      }
    }
    return std::nullopt;
  }

  void ReadGiven(size_t which) {
    const Operation& operation = operations_[which];
    std::optional<Strategy> strategy = FromFile(operation);
    Source source = Source::kFile;
    if (!strategy) std::tie(strategy, source) = std::pair(StatedStrategy(graph_.ops[operation.node]), Source::kModel);
    if (!strategy) std::tie(strategy, source) = std::pair(FromEarlier(operation), Source::kSearch);
    if (!strategy) return;
    sources_[which] = source;
    Checked<Split> split = Validate(graph_, operation, *strategy, options_);
    if (split.ok()) return void(splits_[which] = *std::move(split));
    Report(
        std::move(split).failure().With({source == Source::kFile    ? "the strategy is from " + options_.given.path
                                         : source == Source::kModel ? "the strategy is the model's own, and no default"
                                                                    : "the strategy follows from an earlier phase"}));
  }

  void RequireGivenUsed() {
    const Given& given = options_.given;
    const auto fail = [&](std::string message, std::string help) {
      Report(Diagnostic{Code::kWrongUsage, std::move(message)}.InFile(given.path).Help(std::move(help)));
    };
    if (options_.mode == Mode::kData && !given.path.empty()) {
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

  void RequireWeightsAgree() {
    std::map<std::string, Plan::Slices> seen;
    if (earlier_ != nullptr) seen = earlier_->weights;
    for (size_t which = 0; which < operations_.size(); ++which) {
      const Operation& operation = operations_[which];
      for (const Port& port : splits_[which] ? operation.operands : std::vector<Port>{}) {
        if (!port.weight.valid()) continue;
        const Ints counts = Pick(*splits_[which], port.dimensions);
        const Plan::Slices& kept = seen.try_emplace(names_[port.weight], counts, Where(operation)).first->second;
        if (kept.counts == counts) continue;
        const bool is_earlier = earlier_ != nullptr && earlier_->weights.contains(names_[port.weight]);
        Report(Diagnostic{
            Code::kInvalidStrategy,
            absl::StrCat(Title(graph_, operation), sources_[which] == Source::kDefault ? " by default" : "", " wants `",
                         names_[port.weight], "` in the slices ", Text(counts), ", but ",
                         is_earlier ? "an earlier phase" : "another operator", " keeps it in ", Text(kept.counts)),
            Where(operation)}
                   .With({"it is sliced here", kept.user})
                   .Help(kept.counts.size() == counts.size()
                             ? "give this operator the strategy " + Text(Around(operation, port, kept.counts))
                             : "give the two weights different names"));
      }
    }
  }

  void WarnIfWasteful(const Operation& operation, const Split& split, const Strategy& strategy) {
    const auto warn = [&](std::string_view cause, std::string help) {
      Report(Diagnostic{Code::kWastefulSharding,
                        absl::StrCat(Title(graph_, operation), " with the strategy ", Text(strategy), " ", cause),
                        Where(operation)}
                 .Help(std::move(help)));
    };
    // Cheap operators are usually left to repeat, since moving their operands would cost more.
    const int64_t repeats = options_.devices / Product(split);
    if (repeats > 1 && (operation.flops > 0 || operations_.size() == 1)) {
      warn(absl::StrCat("does each part of its work on ", repeats, " devices"),
           "split one more axis, or use fewer devices");
    }
    for (size_t which = 0; which < split.size(); ++which) {
      if (split[which] > 1 && operation.dimensions[which].freedom == kAwkward) {
        warn("splits an axis that fgc must gather again inside it", "split the batch or the channels");
      }
    }
  }

  void WarnIfBatchIsOpen() {
    for (const auto& [name, type] : InputsOf(graph_)) {
      if (options_.devices > 1 && type.rank() > 0 && !type.shape[0].is_static()) {
        Report(Diagnostic{Code::kWastefulSharding,
                          absl::StrCat("the first extent of `", name, "` is open, so every device takes all of it")}
                   .InFile(graph_.path)
                   .Help("fix it with --input"));
      }
    }
  }

  Annotated Apply(const std::vector<std::optional<Split>>& splits) const {
    return Annotate(marked_.module, marked_.expanded, operations_, splits, options_.devices,
                    options_.mode != Mode::kData);
  }

  struct Candidate {
    Annotated annotated;
    double memory = 0;
    double overflow = 0;
    double seconds = 0;
  };

  Candidate Cost(Annotated annotated, const Goal& goal) const {
    const std::optional<Module> step = goal.adds_gradients ? AsTrainingStep(annotated.module) : std::nullopt;
    const Estimate cost = EstimateCost(Distribute(step ? *step : annotated.module, options_), options_.machine);
    return {std::move(annotated), cost.memory(),
            std::max(0.0, cost.memory() - options_.machine.memory.value_or(cost.memory())), cost.seconds};
  }

  // The search only guesses at time and memory. So what it finds must beat the spreading of the given strategies alone,
  // and its guess at memory is corrected by what each plan really needs.
  Annotated SearchWithinMemory() {
    const bool is_step =
        std::ranges::any_of(operations_, [&](const Operation& operation) { return IsGradient(operation); });
    Goal goal{options_.machine, options_.devices, !options_.for_inference && !is_step};
    std::ranges::replace(sources_, Source::kDefault, Source::kSearch);
    Candidate best = Cost(Apply(splits_), goal);
    for (const double next_share : {1.0, 0.98, 0.9, 0.0}) {
      const Found found = Search(graph_, operations_, splits_, goal);
      std::vector<std::optional<Split>> splits = splits_;
      for (size_t which = 0; which < splits.size(); ++which) {
        splits[which] = splits[which].value_or(found.splits[which]);
      }
      Candidate tried = Cost(Apply(splits), goal);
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
  Marked marked_;
  const std::vector<Operation>& operations_;
  const Options& options_;
  const Plan* earlier_;
  Diagnostics& diagnostics_;
  std::vector<std::optional<Split>> splits_;
  std::vector<Source> sources_;
  std::map<ValueId, std::string> names_;
  std::set<std::string> used_patterns_;
  bool uses_weights_ = false;
  std::set<std::pair<std::string, std::string>> said_;
  bool failed_ = false;
};

// MindSpore fills the device matrix from the left, and repeats along what is left over.
std::optional<Sharding> LayoutInMatrix(const Operation& operation, const Port& result, const Strategy& strategy,
                                       const Mesh& mesh) {
  std::vector<Ints> digits(operation.dimensions.size());
  int64_t next = 0;
  for (size_t input = 0; input < std::min(strategy.size(), operation.operands.size()); ++input) {
    if (strategy[input].size() != operation.operands[input].dimensions.size()) return std::nullopt;
    for (size_t axis = 0; const int64_t dimension : operation.operands[input].dimensions) {
      while (next < mesh.digits() && mesh.Count(digits[dimension]) < strategy[input][axis]) {
        digits[dimension].push_back(next++);
      }
      if (mesh.Count(digits[dimension]) != strategy[input][axis++]) return std::nullopt;
    }
  }
  return Sharding{Pick(digits, result.dimensions)};
}

}  // namespace

std::string_view Name(Source source) {
  return std::array{"model", "file", "default", "search"}[static_cast<size_t>(source)];
}

std::optional<Plan> MakePlan(const TypedGraph& graph, const Options& options, Diagnostics& diagnostics,
                             const Plan* earlier) {
  const Checked<> valid = Validate(options);
  Checked<Marked> marked = valid.ok() ? Marked::Of(graph, options) : valid.failure();
  if (marked.ok()) return Planner(*graph.module, *std::move(marked), options, earlier, diagnostics).Run();
  diagnostics.push_back(std::move(marked).failure());
  return std::nullopt;
}

Checked<std::vector<Sharding>> LayoutsOfResults(const TypedGraph& graph, const Mesh& mesh) {
  const Marked marked = FGC_TRY(Marked::Of(graph, {.full_batch = true}));
  const Module& module = marked.expanded;
  const std::vector<ValueId>& results = module.ops[module.body(Module::kEntry).ops.back()].operands;
  std::vector<Sharding> layouts;
  for (const ValueId result : std::span(results).first(results.size() - module.interface.state.size())) {
    Sharding& layout = layouts.emplace_back(Sharding::Whole(module.type(result).rank() + 1));
    layout.axes[0] = Axes(mesh.digits());
    for (const Operation& operation : marked.operations) {
      const auto port = std::ranges::find(operation.results, module.values[result].op, &Port::mark);
      std::optional<Strategy> strategy =
          port != operation.results.end() ? StatedStrategy(graph.module->ops[operation.node]) : std::nullopt;
      if (strategy) std::erase(*strategy, Ints{});
      if (strategy) layout = LayoutInMatrix(operation, *port, *strategy, mesh).value_or(layout);
    }
  }
  return layouts;
}

}  // namespace fgc::sharding
