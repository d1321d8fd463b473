#include "analysis/sharding/search.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>
#include <tuple>

#include "compiler/partition/sharding.h"

namespace fgc::sharding {
namespace {

using Digits = uint32_t;  // A set of them.

// What the cost of an operator depends on. Layers repeat, so there are few different ones.
struct Form {
  struct Axis {
    int64_t role;
    int64_t extent;  // 1 if it cannot be split.
    bool is_summed;

    friend auto operator<=>(const Axis&, const Axis&) = default;
  };
  using Tensors = std::vector<std::pair<Ints, double>>;  // The axes and the bytes of each.

  std::vector<Axis> axes;
  double work = 0;
  Tensors results;
  Tensors weights;

  friend auto operator<=>(const Form&, const Form&) = default;
};

// A tensor that goes from one operator to another. Each axis of the first has the second's that continues it, or -1.
struct Link {
  int from;
  int to;
  std::vector<std::pair<int64_t, int64_t>> axes;
  Ints arriving;
  double bytes;

  friend auto operator<=>(const Link&, const Link&) = default;
};

class Searcher {
 public:
  Searcher(const Module& graph, const std::vector<Operation>& operations, const Goal& goal)
      : operations_(operations), goal_(goal), mesh_(goal.devices), choice_(mesh_.digits()) {
    for (Digits digits = 0; digits < Digits{1} << mesh_.digits(); ++digits) {
      counts_.push_back(
          digits == 0 ? 1 : counts_[digits & (digits - 1)] * static_cast<double>(mesh_.base(__builtin_ctz(digits))));
    }
    AssignRoles(graph);
    std::set<ValueId> counted;
    for (const Operation& operation : operations) AddForm(operation, counted);
    for (size_t which = 0; which < operations.size(); ++which) AddLinks(which);
  }

  Found Run(const std::vector<std::optional<Split>>& fixed) {
    for (size_t which = 0; which < fixed.size(); ++which) {
      if (fixed[which]) Seed(forms_[form_of_[which]].first, *fixed[which]);
    }
    const std::vector<Ints> seeds = choice_;
    // Memory counts for more in each round. If it ruled from the start, the first digit would pay any price for it.
    for (const double weight : {0.0, 0.0, 0.5, 1.0, 2.0, 4.0, 8.0, 30.0, 30.0}) {
      const std::vector<Ints> before = choice_;
      weight_of_memory_ = weight;
      for (int64_t digit = 0; digit < mesh_.digits(); ++digit) Improve(digit, seeds[digit]);
      Found held;
      Score(&held);
      if (choice_ == before && Overflow(held) == 0) break;
    }
    Found found;
    Score(&found);
    for (const int form : form_of_) {
      Split& split = found.splits.emplace_back();
      for (const Digits digits : Deal(forms_[form].first)) split.push_back(static_cast<int64_t>(counts_[digits]));
    }
    return found;
  }

 private:
  void AssignRoles(const Module& graph) {
    constexpr size_t kMostRoles = 16;
    using Part = std::set<std::pair<std::string_view, int64_t>>;  // What an axis passes through, and at what extent.
    std::map<int, Part> parts;
    std::map<int, double> sizes;
    for (const Operation& operation : operations_) {
      double size = operation.flops / Machine::kFlopsOfAByte;
      for (const Port& port : operation.operands) {
        size += ByteCount(port.type);
        for (int64_t axis = 0; port.weight.valid() && axis < std::ssize(port.dimensions); ++axis) {
          parts[operation.dimensions[port.dimensions[axis]].family].emplace("a weight's axis", axis);
        }
      }
      for (const Dimension& dimension : operation.dimensions) {
        parts[dimension.family].emplace(graph.ops[operation.node].primitive, dimension.extent);
        if (dimension.family >= 0 && dimension.extent > 1) sizes[dimension.family] += size;
      }
    }
    std::map<Part, int64_t> roles;
    std::map<int64_t, double> weights;
    for (const auto& [family, part] : parts) {
      weights[role_of_[family] = roles.try_emplace(part, roles.size()).first->second] += sizes[family];
    }
    for (const auto& [role, weight] : weights) candidates_.push_back(role);
    std::ranges::stable_sort(candidates_, std::greater<>(), [&](int64_t role) { return weights[role]; });
    candidates_.resize(std::min(candidates_.size(), kMostRoles));
  }

  void AddForm(const Operation& operation, std::set<ValueId>& counted) {
    Form form{.work = operation.flops};
    for (const Dimension& dimension : operation.dimensions) {
      form.axes.push_back(
          {role_of_[dimension.family],
           dimension.freedom == Dimension::Freedom::kFree && dimension.family >= 0 ? dimension.extent : 1,
           dimension.is_summed});
    }
    for (const Port& port : operation.results) {
      form.work += Machine::kFlopsOfAByte * form.results.emplace_back(port.dimensions, ByteCount(port.type)).second;
    }
    for (const Port& port : operation.operands) {
      if (port.weight.valid() && counted.insert(port.weight).second) {
        form.weights.emplace_back(port.dimensions, ByteCount(port.type));
      }
    }
    const auto [entry, is_new] = form_numbers_.try_emplace(form, forms_.size());
    if (is_new) forms_.emplace_back(std::move(form), 0);
    ++forms_[form_of_.emplace_back(entry->second)].second;
  }

  void AddLinks(size_t which) {
    const Operation& user = operations_[which];
    for (const Port& port : user.operands) {
      if (port.producer < 0) continue;
      const Operation& maker = operations_[port.producer];
      Link link{form_of_[port.producer], form_of_[which], {}, port.dimensions, ByteCount(port.type)};
      Ints unmatched = port.dimensions;
      for (const int64_t axis : maker.results[port.result].dimensions) {
        const auto next = std::ranges::find(unmatched, maker.dimensions[axis].family,
                                            [&](int64_t other) { return user.dimensions[other].family; });
        link.axes.emplace_back(axis, next != unmatched.end() ? *next : -1);
        if (next != unmatched.end()) unmatched.erase(next);
      }
      ++links_[link];
    }
  }

  // Each digit splits the first of its roles that the operator has room in.
  std::vector<Digits> Deal(const Form& form) const {
    std::vector<Digits> dealt(form.axes.size());
    for (int64_t digit = 0; digit < mesh_.digits(); ++digit) {
      const auto take = [&](int64_t role) {
        for (size_t axis = 0; axis < dealt.size(); ++axis) {
          const Digits more = dealt[axis] | Digits{1} << digit;
          if (form.axes[axis].role != role || form.axes[axis].extent % static_cast<int64_t>(counts_[more]) != 0) {
            continue;
          }
          dealt[axis] = more;
          return true;
        }
        return false;
      };
      std::ignore = std::ranges::any_of(choice_[digit], take);
    }
    return dealt;
  }

  // Gives the operator's roles the digits that they lack, from those that it does not use yet.
  void Seed(const Form& form, const Split& split) {
    for (size_t axis = 0; axis < split.size(); ++axis) {
      for (int64_t digit = 0; digit < mesh_.digits(); ++digit) {
        const std::vector<Digits> dealt = Deal(form);
        const bool is_free = std::ranges::none_of(dealt, [&](Digits digits) { return (digits >> digit & 1) != 0; });
        if (is_free && split[axis] % static_cast<int64_t>(counts_[dealt[axis] | Digits{1} << digit]) == 0) {
          choice_[digit].push_back(form.axes[axis].role);
        }
      }
    }
  }

  static Digits Of(const std::vector<Digits>& dealt, const Ints& axes) {
    Digits all = 0;
    for (const int64_t axis : axes) all |= dealt[axis];
    return all;
  }

  double SecondsToSum(double bytes, Digits peers) const {
    return goal_.machine.SecondsToSend(2 * bytes * (1 - 1 / counts_[peers]), counts_[peers]);
  }

  // The logarithm of how many times too large a plan is.
  double Overflow(const Found& held) const {
    if (!goal_.memory) return 0;
    return std::log(std::max(1.0, (held.weight_bytes + goal_.kept_share * held.result_bytes) / *goal_.memory));
  }

  double Score(Found* sizes = nullptr) const {
    const double passes = goal_.adds_gradients ? 2 : 1;
    std::vector<std::vector<Digits>> dealt;
    Found held;
    double seconds = 0;
    for (const auto& [form, copies] : forms_) {
      const std::vector<Digits>& own = dealt.emplace_back(Deal(form));
      const Digits all = Of(own, Axes(std::ssize(own)));
      Digits summed = 0;
      for (size_t axis = 0; axis < own.size(); ++axis) summed |= form.axes[axis].is_summed ? own[axis] : 0;
      seconds += copies * (2 * passes - 1) * form.work / counts_[all] / goal_.machine.flops;
      for (const auto& [axes, bytes] : form.results) {
        held.result_bytes += copies * bytes / counts_[Of(own, axes)];
        seconds += copies * passes * SecondsToSum(bytes / counts_[Of(own, axes)], summed & ~Of(own, axes));
      }
      for (const auto& [axes, bytes] : form.weights) {
        held.weight_bytes += copies * passes * bytes / counts_[Of(own, axes)];
        // Buckets pay the latency only once.
        seconds += copies * (passes - 1) *
                   (SecondsToSum(bytes / counts_[Of(own, axes)], all & ~Of(own, axes)) -
                    SecondsToSum(0, all & ~Of(own, axes)));
      }
    }
    for (const auto& [link, copies] : links_) {
      Digits had = 0;
      Digits lost = 0;
      for (const auto& [axis, next] : link.axes) {
        had |= dealt[link.from][axis];
        lost |= dealt[link.from][axis] & ~(next >= 0 ? dealt[link.to][next] : 0);
      }
      const Digits gathered = lost & ~Of(dealt[link.to], link.arriving);
      seconds += copies * passes *
                 goal_.machine.SecondsToSend(
                     link.bytes / counts_[had] * (counts_[gathered] - 1 / counts_[lost & ~gathered]), counts_[lost]);
    }
    if (sizes != nullptr) *sizes = held;
    return std::log(seconds) + weight_of_memory_ * Overflow(held);
  }

  // Tries each role first, and adds others to it while that helps.
  void Improve(int64_t digit, const Ints& seeded) {
    constexpr size_t kFirstsTried = 4;
    Ints& roles = choice_[digit];
    std::pair<double, Ints> best{Score(), roles};
    const auto extensions = [&](const Ints& start) {
      std::vector<std::pair<double, Ints>> tried;
      for (const int64_t role : candidates_) {
        if (std::ranges::count(start, role) > 0) continue;
        roles = start;
        roles.push_back(role);
        tried.emplace_back(Score(), roles);
      }
      std::ranges::stable_sort(tried, {}, &std::pair<double, Ints>::first);
      return tried;
    };
    std::vector<std::pair<double, Ints>> firsts = extensions(seeded);
    firsts.resize(std::min(firsts.size(), kFirstsTried));
    for (std::pair<double, Ints>& line : firsts) {
      for (auto more = extensions(line.second); !more.empty() && more[0].first < line.first;
           more = extensions(line.second)) {
        line = more[0];
      }
      if (line.first < best.first) best = line;
    }
    roles = best.second;
  }

  const std::vector<Operation>& operations_;
  const Goal& goal_;
  Mesh mesh_;
  std::vector<double> counts_;  // Of devices, by set of digits.
  std::map<int, int64_t> role_of_;
  Ints candidates_;
  std::vector<std::pair<Form, double>> forms_;  // Each with its copies.
  std::map<Form, int> form_numbers_;
  std::vector<int> form_of_;
  std::map<Link, double> links_;
  std::vector<Ints> choice_;  // The roles that each digit splits, in order of preference.
  double weight_of_memory_ = 0;
};

}  // namespace

Found Search(const Module& graph, const std::vector<Operation>& operations,
             const std::vector<std::optional<Split>>& fixed, const Goal& goal) {
  return Searcher(graph, operations, goal).Run(fixed);
}

}  // namespace fgc::sharding
