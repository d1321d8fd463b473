#include "analysis/sharding/search.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>
#include <tuple>

#include "compiler/partition/sharding.h"

namespace fgc::sharding {
namespace {

using MeshAxisSet = uint32_t;  // One bit for each mesh axis.

// The logical axes that one mesh axis may split, in order of preference.
using Rule = Ints;
using ScoredRule = std::pair<double, Rule>;

// All that the cost of an operator depends on. Layers repeat, so a model has few different signatures, and each is
// costed once.
struct OperatorSignature {
  struct Axis {
    int64_t logical_axis;
    int64_t extent;  // 1 if it cannot be split.
    bool is_reduced;

    friend auto operator<=>(const Axis&, const Axis&) = default;
  };
  using Tensors = std::vector<std::pair<Ints, double>>;  // The factors and the bytes of each tensor.

  std::vector<Axis> axes;
  double work = 0;  // In floating-point operations.
  Tensors results;
  Tensors weights;

  friend auto operator<=>(const OperatorSignature&, const OperatorSignature&) = default;
};

// A tensor that goes from one operator to another, and is redistributed if they shard it differently.
struct Edge {
  int from;  // The signature of the producer.
  int to;    // That of the consumer.
  // For each axis: the producer's factor, and the consumer's that continues it, or -1.
  std::vector<std::pair<int64_t, int64_t>> axes;
  Ints arriving;  // The consumer's factor for each axis.
  double bytes;

  friend auto operator<=>(const Edge&, const Edge&) = default;
};

class Searcher {
 public:
  Searcher(const Module& graph, const std::vector<Operation>& operations, const SearchGoal& goal)
      : operations_(operations), goal_(goal), mesh_(goal.devices), rules_(mesh_.axis_count()) {
    for (MeshAxisSet mesh_axes = 0; mesh_axes < MeshAxisSet{1} << mesh_.axis_count(); ++mesh_axes) {
      counts_.push_back(mesh_axes == 0 ? 1
                                       : counts_[mesh_axes & (mesh_axes - 1)] *
                                             static_cast<double>(mesh_.size(__builtin_ctz(mesh_axes))));
    }
    FindLogicalAxes(graph);
    std::set<ValueId> counted;
    for (const Operation& operation : operations) AddSignature(operation, counted);
    for (size_t which = 0; which < operations.size(); ++which) AddEdges(which);
  }

  SearchResult Run(const WantedSlices& fixed) {
    for (size_t which = 0; which < fixed.size(); ++which) {
      if (fixed[which]) AddRulesFor(signatures_[signature_of_[which]].first, *fixed[which]);
    }
    const std::vector<Rule> given = rules_;
    // Memory weighs more in each round. If it dominated from the start, the first mesh axis would take any rule that
    // saves memory, however slow, though a later one could have saved as much for less.
    for (const double weight : {0.0, 0.0, 0.5, 1.0, 2.0, 4.0, 8.0, 30.0, 30.0}) {
      const std::vector<Rule> before = rules_;
      weight_of_memory_ = weight;
      for (int64_t mesh_axis = 0; mesh_axis < mesh_.axis_count(); ++mesh_axis) Improve(mesh_axis, given[mesh_axis]);
      SearchResult held;
      Score(&held);
      if (rules_ == before && Overflow(held) == 0) break;
    }
    SearchResult found;
    Score(&found);
    for (const int signature : signature_of_) {
      SliceCounts& counts = found.slices.emplace_back();
      for (const MeshAxisSet mesh_axes : ApplyRules(signatures_[signature].first)) {
        counts.push_back(static_cast<int64_t>(counts_[mesh_axes]));
      }
    }
    return found;
  }

 private:
  // Gives each group of factors its logical axis. Those that carry the most data and work become the candidates for
  // rules.
  void FindLogicalAxes(const Module& graph) {
    constexpr size_t kMostCandidates = 16;
    // What a group passes through, and at what extents.
    using Usage = std::set<std::pair<std::string_view, int64_t>>;
    std::map<int, Usage> usages;
    std::map<int, double> sizes;
    for (const Operation& operation : operations_) {
      double size = operation.flops / Machine::kFlopsOfAByte;
      for (const Port& port : operation.operands) {
        size += ByteCount(port.type);
        for (int64_t axis = 0; port.weight.valid() && axis < std::ssize(port.factors); ++axis) {
          usages[operation.factors[port.factors[axis]].group].emplace("a weight's axis", axis);
        }
      }
      for (const Factor& factor : operation.factors) {
        usages[factor.group].emplace(graph.ops[operation.node].primitive, factor.extent);
        if (factor.group >= 0 && factor.extent > 1) sizes[factor.group] += size;
      }
    }
    std::map<Usage, int64_t> logical_axes;
    std::map<int64_t, double> weights;
    for (const auto& [group, usage] : usages) {
      weights[logical_axis_of_[group] = logical_axes.try_emplace(usage, logical_axes.size()).first->second] +=
          sizes[group];
    }
    for (const auto& [logical_axis, weight] : weights) candidates_.push_back(logical_axis);
    std::ranges::stable_sort(candidates_, std::greater<>(),
                             [&](int64_t logical_axis) { return weights[logical_axis]; });
    candidates_.resize(std::min(candidates_.size(), kMostCandidates));
  }

  // A weight's memory is charged to its first user, and `counted` holds those that have been.
  void AddSignature(const Operation& operation, std::set<ValueId>& counted) {
    OperatorSignature signature{.work = operation.flops};
    for (const Factor& factor : operation.factors) {
      signature.axes.push_back({logical_axis_of_[factor.group],
                                factor.splitting == Factor::Splitting::kFree && factor.group >= 0 ? factor.extent : 1,
                                factor.is_reduced});
    }
    for (const Port& port : operation.results) {
      signature.work +=
          Machine::kFlopsOfAByte * signature.results.emplace_back(port.factors, ByteCount(port.type)).second;
    }
    for (const Port& port : operation.operands) {
      if (port.weight.valid() && counted.insert(port.weight).second) {
        signature.weights.emplace_back(port.factors, ByteCount(port.type));
      }
    }
    const auto [entry, is_new] = signature_numbers_.try_emplace(signature, signatures_.size());
    if (is_new) signatures_.emplace_back(std::move(signature), 0);
    ++signatures_[signature_of_.emplace_back(entry->second)].second;
  }

  void AddEdges(size_t which) {
    const Operation& user = operations_[which];
    for (const Port& port : user.operands) {
      if (port.producer < 0) continue;
      const Operation& maker = operations_[port.producer];
      Edge edge{signature_of_[port.producer], signature_of_[which], {}, port.factors, ByteCount(port.type)};
      Ints unmatched = port.factors;
      for (const int64_t axis : maker.results[port.result].factors) {
        const auto next = std::ranges::find(unmatched, maker.factors[axis].group,
                                            [&](int64_t other) { return user.factors[other].group; });
        edge.axes.emplace_back(axis, next != unmatched.end() ? *next : -1);
        if (next != unmatched.end()) unmatched.erase(next);
      }
      ++edges_[edge];
    }
  }

  // Applies the rules to an operator, and gives the mesh axes that split each of its factors.
  std::vector<MeshAxisSet> ApplyRules(const OperatorSignature& signature) const {
    std::vector<MeshAxisSet> assigned(signature.axes.size());
    for (int64_t mesh_axis = 0; mesh_axis < mesh_.axis_count(); ++mesh_axis) {
      const auto take = [&](int64_t logical_axis) {
        for (size_t axis = 0; axis < assigned.size(); ++axis) {
          const MeshAxisSet more = assigned[axis] | MeshAxisSet{1} << mesh_axis;
          if (signature.axes[axis].logical_axis != logical_axis ||
              signature.axes[axis].extent % static_cast<int64_t>(counts_[more]) != 0) {
            continue;
          }
          assigned[axis] = more;
          return true;
        }
        return false;
      };
      std::ignore = std::ranges::any_of(rules_[mesh_axis], take);
    }
    return assigned;
  }

  // Extends the rules so that they give this operator its fixed strategy, with mesh axes that it does not use yet.
  void AddRulesFor(const OperatorSignature& signature, const SliceCounts& counts) {
    for (size_t axis = 0; axis < counts.size(); ++axis) {
      for (int64_t mesh_axis = 0; mesh_axis < mesh_.axis_count(); ++mesh_axis) {
        const std::vector<MeshAxisSet> assigned = ApplyRules(signature);
        const bool is_free =
            std::ranges::none_of(assigned, [&](MeshAxisSet mesh_axes) { return (mesh_axes >> mesh_axis & 1) != 0; });
        if (is_free &&
            counts[axis] % static_cast<int64_t>(counts_[assigned[axis] | MeshAxisSet{1} << mesh_axis]) == 0) {
          rules_[mesh_axis].push_back(signature.axes[axis].logical_axis);
        }
      }
    }
  }

  static MeshAxisSet UnionOf(const std::vector<MeshAxisSet>& assigned, const Ints& axes) {
    MeshAxisSet all = 0;
    for (const int64_t axis : axes) all |= assigned[axis];
    return all;
  }

  // The time of a ring all-reduce.
  double SecondsToAllReduce(double bytes, MeshAxisSet peers) const {
    return goal_.machine.SecondsToSend(2 * bytes * (1 - 1 / counts_[peers]), counts_[peers]);
  }

  // The logarithm of the ratio of a plan's memory to the limit, or 0 if it fits.
  double Overflow(const SearchResult& held) const {
    if (!goal_.memory) return 0;
    return std::log(std::max(1.0, (held.weight_bytes + goal_.kept_share * held.result_bytes) / *goal_.memory));
  }

  // The cost of the present rules, which is the logarithm of the time plus a penalty for memory beyond the limit. The
  // time is that of computation, of all-reduces of partial results and of gradients, and of redistribution along each
  // edge.
  double Score(SearchResult* sizes = nullptr) const {
    const double passes = goal_.adds_gradients ? 2 : 1;
    std::vector<std::vector<MeshAxisSet>> assigned;
    SearchResult held;
    double seconds = 0;
    for (const auto& [signature, copies] : signatures_) {
      const std::vector<MeshAxisSet>& own = assigned.emplace_back(ApplyRules(signature));
      const MeshAxisSet all = UnionOf(own, Axes(std::ssize(own)));
      MeshAxisSet reduced = 0;
      for (size_t axis = 0; axis < own.size(); ++axis) reduced |= signature.axes[axis].is_reduced ? own[axis] : 0;
      seconds += copies * (2 * passes - 1) * signature.work / counts_[all] / goal_.machine.flops;
      for (const auto& [axes, bytes] : signature.results) {
        held.result_bytes += copies * bytes / counts_[UnionOf(own, axes)];
        seconds +=
            copies * passes * SecondsToAllReduce(bytes / counts_[UnionOf(own, axes)], reduced & ~UnionOf(own, axes));
      }
      for (const auto& [axes, bytes] : signature.weights) {
        held.weight_bytes += copies * passes * bytes / counts_[UnionOf(own, axes)];
        // Buckets pay the latency only once.
        seconds += copies * (passes - 1) *
                   (SecondsToAllReduce(bytes / counts_[UnionOf(own, axes)], all & ~UnionOf(own, axes)) -
                    SecondsToAllReduce(0, all & ~UnionOf(own, axes)));
      }
    }
    for (const auto& [edge, copies] : edges_) {
      MeshAxisSet had = 0;
      MeshAxisSet lost = 0;
      for (const auto& [axis, next] : edge.axes) {
        had |= assigned[edge.from][axis];
        lost |= assigned[edge.from][axis] & ~(next >= 0 ? assigned[edge.to][next] : 0);
      }
      const MeshAxisSet gathered = lost & ~UnionOf(assigned[edge.to], edge.arriving);
      seconds += copies * passes *
                 goal_.machine.SecondsToSend(
                     edge.bytes / counts_[had] * (counts_[gathered] - 1 / counts_[lost & ~gathered]), counts_[lost]);
    }
    if (sizes != nullptr) *sizes = held;
    return std::log(seconds) + weight_of_memory_ * Overflow(held);
  }

  // Finds a better rule for one mesh axis, with the others held. It tries each logical axis after the `given` ones, and
  // extends the best few greedily for as long as that helps.
  void Improve(int64_t mesh_axis, const Rule& given) {
    constexpr size_t kFirstsTried = 4;
    Rule& rule = rules_[mesh_axis];
    ScoredRule best{Score(), rule};
    const auto extensions = [&](const Rule& start) {
      std::vector<ScoredRule> tried;
      for (const int64_t logical_axis : candidates_) {
        if (std::ranges::count(start, logical_axis) > 0) continue;
        rule = start;
        rule.push_back(logical_axis);
        tried.emplace_back(Score(), rule);
      }
      std::ranges::stable_sort(tried, {}, &ScoredRule::first);
      return tried;
    };
    std::vector<ScoredRule> firsts = extensions(given);
    firsts.resize(std::min(firsts.size(), kFirstsTried));
    for (ScoredRule& trial : firsts) {
      for (auto more = extensions(trial.second); !more.empty() && more[0].first < trial.first;
           more = extensions(trial.second)) {
        trial = more[0];
      }
      if (trial.first < best.first) best = trial;
    }
    rule = best.second;
  }

  const std::vector<Operation>& operations_;
  const SearchGoal& goal_;
  Mesh mesh_;
  std::vector<double> counts_;              // By set of mesh axes: how many devices lie along them.
  std::map<int, int64_t> logical_axis_of_;  // By group of factors.
  Ints candidates_;
  std::vector<std::pair<OperatorSignature, double>> signatures_;  // Each with the count of operations that have it.
  std::map<OperatorSignature, int> signature_numbers_;
  std::vector<int> signature_of_;  // By operation.
  std::map<Edge, double> edges_;   // Each with its count.
  std::vector<Rule> rules_;        // By mesh axis.
  double weight_of_memory_ = 0;
};

}  // namespace

SearchResult Search(const Module& graph, const std::vector<Operation>& operations, const WantedSlices& fixed,
                    const SearchGoal& goal) {
  return Searcher(graph, operations, goal).Run(fixed);
}

}  // namespace fgc::sharding
