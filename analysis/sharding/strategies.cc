#include "analysis/sharding/strategies.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "compiler/base/limits.h"
#include "compiler/primitives/traits.h"

namespace fgc::sharding {
namespace {

// The tensors that a strategy for this primitive describes.
const std::vector<Port>& Described(const Op& node, const Operation& operation) {
  const bool by_result = HasTrait(node.primitive, PrimitiveTrait::kShardedByResult);
  return by_result && !operation.results.empty() ? operation.results : operation.operands;
}

// A number stands for a list of one.
std::optional<Ints> ReadList(const Literal& literal) {
  const auto* items = literal.As<Literal::Tuple>();
  Ints numbers;
  for (const Literal& item : items != nullptr ? *items : Literal::Tuple{literal}) {
    if (item.As<int64_t>() == nullptr) return std::nullopt;
    numbers.push_back(*item.As<int64_t>());
  }
  return numbers;
}

// An item that is not a list of numbers becomes the list (-2), which Checker then reports.
Strategy ReadLists(const Literal& literal) {
  Strategy lists;
  for (const Literal& item :
       literal.As<Literal::Tuple>() != nullptr ? *literal.As<Literal::Tuple>() : Literal::Tuple{}) {
    lists.push_back(ReadList(item).value_or(Ints{-2}));
  }
  return lists;
}

class Checker {
 public:
  Checker(const Op& node, const Operation& operation, const Strategy& strategy, int64_t devices)
      : node_(node),
        operation_(operation),
        ports_(Described(node, operation)),
        strategy_(strategy),
        devices_(devices),
        counts_(operation.factors.size(), 0) {}

  // Gives every reason why the strategy is invalid, or none.
  std::vector<std::string> Check() {
    if (strategy_.size() != ports_.size()) {
      causes_.push_back(
          absl::StrCat("it has ", Count(std::ssize(strategy_), "tuple"), " for ", Count(std::ssize(ports_), "tensor")));
    }
    for (size_t input = 0; input < std::min(strategy_.size(), ports_.size()); ++input) CheckInput(input);
    std::ranges::replace(counts_, 0, 1);
    const int64_t needed = CheckedProduct(counts_).value_or(INT64_MAX);
    if (causes_.empty() && devices_ % needed != 0) {
      causes_.push_back(absl::StrCat("it needs ", needed, " devices, which does not divide ", devices_));
    }
    return causes_;
  }

  const SliceCounts& counts() const { return counts_; }

  // The valid strategies that are closest to the given one, as text.
  std::vector<std::string> Nearest() const {
    constexpr size_t kMostSuggested = 3;
    std::vector<std::pair<double, SliceCounts>> found;
    SliceCounts counts;
    Extend(counts, devices_, found);
    std::ranges::sort(found);
    std::vector<std::string> texts;
    for (const auto& [distance, near] : found) {
      const std::string text = Text(StrategyOf(node_, operation_, near));
      if (std::ranges::count(texts, text) == 0) texts.push_back(text);
      if (texts.size() == kMostSuggested) break;
    }
    return texts;
  }

 private:
  // Checks the tuple of one operand, and records the count of slices of each factor that it is the first to name.
  void CheckInput(size_t input) {
    const Port& port = ports_[input];
    if (strategy_[input].size() != port.factors.size()) {
      return causes_.push_back(absl::StrCat("input ", input, " has ", Count(port.type.rank(), "axis", "axes"),
                                            ", and its tuple has ", Count(std::ssize(strategy_[input]), "number")));
    }
    for (size_t axis = 0; axis < port.factors.size(); ++axis) {
      const int64_t count = strategy_[input][axis];
      const int64_t which = port.factors[axis];
      const Dim extent = port.type.shape[axis];
      const std::string subject = absl::StrCat("axis ", axis, " of input ", input);
      const auto fail = [&](const auto&... words) { causes_.push_back(absl::StrCat(subject, words...)); };
      if (count < 1 || count > limits::kDevices) {
        fail(" cannot have ", count, " slices");
        continue;
      }
      if (count > 1 && !extent.is_static()) {
        fail(" has a dynamic extent, which cannot be split until --input fixes it");
      } else if (count > 1 && extent.size % count != 0) {
        fail(" has the extent ", extent.size, ", which ", count, " does not divide");
      } else if (std::has_single_bit<uint64_t>(devices_) && !std::has_single_bit<uint64_t>(count)) {
        fail(" has ", count, " slices, and on ", Count(devices_, "device"), " that must be a power of two");
      } else if (count > 1 && operation_.factors[which].splitting == Factor::Splitting::kNever) {
        fail(", of extent ", extent.size, ", must be whole, since the operator works along it");
      } else if (counts_[which] != 0 && counts_[which] != count) {
        fail(" has ", Count(count, "slice"), ", but goes with ", first_axis_[which], ", which has ", counts_[which]);
      } else if (operation_.factors[which].extent % count != 0) {
        fail(" is regrouped with a factor of ", operation_.factors[which].extent, ", which ", count,
             " does not divide");
      }
      if (counts_[which] == 0) first_axis_[which] = subject;
      if (counts_[which] == 0) counts_[which] = count;
    }
  }

  // How far the counts are from those asked for, in doublings. Leaving devices unused counts a little too.
  double Distance(const SliceCounts& counts) const {
    double distance = std::log2(static_cast<double>(devices_) / static_cast<double>(Product(counts))) / 4;
    for (size_t input = 0; input < std::min(strategy_.size(), ports_.size()); ++input) {
      for (size_t axis = 0; axis < std::min(strategy_[input].size(), ports_[input].factors.size()); ++axis) {
        distance += std::abs(std::log2(static_cast<double>(counts[ports_[input].factors[axis]]) /
                                       static_cast<double>(std::max<int64_t>(strategy_[input][axis], 1))));
      }
    }
    return distance;
  }

  // Enumerates the valid counts that start with `counts` and use at most `left` more devices.
  void Extend(SliceCounts& counts, int64_t left, std::vector<std::pair<double, SliceCounts>>& found) const {
    constexpr size_t kMostTried = 20'000;
    if (counts.size() == counts_.size()) return found.push_back({Distance(counts), counts});
    const Factor& factor = operation_.factors[counts.size()];
    const int64_t most =
        factor.splitting == Factor::Splitting::kFree && factor.group >= 0 ? std::gcd(left, factor.extent) : 1;
    for (int64_t count = most; count >= 1 && found.size() < kMostTried; --count) {
      if (most % count != 0) continue;
      counts.push_back(count);
      Extend(counts, left / count, found);
      counts.pop_back();
    }
  }

  const Op& node_;
  const Operation& operation_;
  const std::vector<Port>& ports_;
  const Strategy& strategy_;
  int64_t devices_;
  SliceCounts counts_;
  std::map<int64_t, std::string> first_axis_;
  std::vector<std::string> causes_;
};

}  // namespace

std::string Text(const Ints& slices) {
  return absl::StrCat("(", absl::StrJoin(slices, ", "), slices.size() == 1 ? ",)" : ")");
}

std::string Text(const Strategy& strategy) {
  return absl::StrCat("(",
                      absl::StrJoin(strategy, ", ", [](std::string* out, const Ints& slices) { *out += Text(slices); }),
                      strategy.size() == 1 ? ",)" : ")");
}

Strategy StrategyOf(const Op& node, const Operation& operation, const SliceCounts& counts) {
  Strategy strategy;
  for (const Port& port : Described(node, operation)) strategy.push_back(Pick(counts, port.factors));
  return strategy;
}

std::optional<Strategy> StatedStrategy(const Op& node) {
  for (const char* name : {"in_layout", "in_strategy", "strategy"}) {
    const auto found = node.attributes.find(name);
    const auto* items = found != node.attributes.end() ? found->second.As<Literal::Tuple>() : nullptr;
    if (items == nullptr || items->empty()) continue;
    if (found->first != "in_layout") return ReadLists(found->second);
    Strategy strategy;
    for (const Literal& layout : *items) {
      const auto* pair = layout.As<Literal::Tuple>();
      const bool is_pair = pair != nullptr && pair->size() == 2 && ReadList(pair->front());
      strategy.push_back((is_pair ? SlicesOfLayout(*ReadList(pair->front()), ReadLists(pair->back())) : std::nullopt)
                             .value_or(Ints{-2}));
    }
    return strategy;
  }
  return std::nullopt;
}

std::string Title(const Module& graph, const Operation& operation) {
  const Op& node = graph.ops[operation.node];
  const std::string layer = graph.origin(node).Layer();
  return absl::StrCat("`", node.primitive, layer.empty() ? "" : "` in `", layer, "`");
}

Checked<SliceCounts> Validate(const Module& graph, const Operation& operation, Strategy strategy,
                              const Options& options) {
  const Op& node = graph.ops[operation.node];
  const std::vector<Port>& ports = Described(node, operation);
  const std::string as_written = Text(strategy);
  std::erase(strategy, Ints{});
  // A list of sizes or axes may be a tensor to fgc, and no input to MindSpore.
  while (!strategy.empty() && strategy.size() < ports.size() && !ports[strategy.size()].mark.valid()) {
    strategy.emplace_back(ports[strategy.size()].factors.size(), 1);
  }
  for (size_t input = 0; options.is_lenient && input < std::min(strategy.size(), ports.size()); ++input) {
    for (size_t axis = 0; axis < std::min(strategy[input].size(), ports[input].factors.size()); ++axis) {
      strategy[input][axis] = std::gcd(strategy[input][axis], operation.factors[ports[input].factors[axis]].extent);
    }
  }
  Checker checker(node, operation, strategy, options.devices);
  const std::vector<std::string> causes = checker.Check();
  if (causes.empty()) return checker.counts();
  Diagnostic error{Code::kInvalidStrategy,
                   absl::StrCat(Title(graph, operation), " cannot have the strategy ", as_written, ": ", causes[0]),
                   graph.origin(node)};
  for (const std::string& cause : std::span(causes).subspan(1)) error.labels.push_back({cause});
  return std::move(error).Help("the nearest valid strategies: " + absl::StrJoin(checker.Nearest(), " or "));
}

Checked<> Validate(const Options& options) {
  const int64_t devices = options.devices;
  if (devices < 1 || devices > limits::kDevices ||
      (devices % 8 != 0 && 4 % devices != 0 && options.mode != ParallelMode::kData)) {
    return Diagnostic{Code::kInvalidStrategy, absl::StrCat("MindSpore cannot shard over ", Count(devices, "device"))}
        .Help(absl::StrCat("use 1, 2, 4, or a multiple of 8 up to ", limits::kDevices));
  }
  if (options.full_batch && options.mode == ParallelMode::kData) {
    return Diagnostic{Code::kInvalidStrategy,
                      "--full-batch gives every device the whole batch, and data parallelism gives each its own rows"}
        .Help("leave out --full-batch, or use --parallel semi-auto or auto");
  }
  return {};
}

}  // namespace fgc::sharding
