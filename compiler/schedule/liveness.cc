#include "compiler/schedule/liveness.h"

#include <algorithm>
#include <set>

namespace fgc {
namespace {

// The basic blocks, here called runs of steps, and how control passes between them.
struct Flow {
  std::vector<int> starts;  // With one more entry for the end.
  std::vector<std::vector<int>> predecessors;

  explicit Flow(const FunctionPlan& function) {
    const std::vector<PlanStep>& steps = function.steps;
    std::vector<int> run_of_label(function.label_count);
    for (int s = 0; s < std::ssize(steps); ++s) {
      if (s == 0 || steps[s].kind == PlanStep::Kind::kLabel || steps[s - 1].ends_path()) starts.push_back(s);
      if (steps[s].kind == PlanStep::Kind::kLabel) {
        run_of_label[steps[s].labels[0]] = static_cast<int>(starts.size()) - 1;
      }
    }
    predecessors.resize(starts.size() + 1);
    starts.push_back(static_cast<int>(steps.size()));
    for (int run = 0; run + 1 < std::ssize(starts); ++run) {
      const PlanStep& last = steps[starts[run + 1] - 1];
      if (!last.ends_path()) {
        predecessors[run + 1].push_back(run);
        continue;
      }
      for (const int label : last.labels) predecessors[run_of_label[label]].push_back(run);
    }
  }

  int RunOf(int step) const { return static_cast<int>(std::ranges::upper_bound(starts, step) - starts.begin()) - 1; }
};

struct Events {
  std::vector<int> writes;                 // Steps, in order.
  std::vector<std::pair<int, int>> reads;  // The step, and the time until which it reads.
};

// Walks back from each read to the writes that can reach it.
LiveRange Trace(const Flow& flow, const Events& events) {
  LiveRange range;
  for (const int step : events.writes) range.emplace_back(WriteTime(step), WriteTime(step));
  std::set<int> live_at_end;
  struct Walk {
    int run;
    int before;  // A step.
    int until;   // A time.
  };
  std::vector<Walk> pending;
  for (const auto& [step, until] : events.reads) pending.push_back({flow.RunOf(step), step, until});
  while (!pending.empty()) {
    const auto [run, before, until] = pending.back();
    pending.pop_back();
    const auto after = std::ranges::lower_bound(events.writes, before);
    const bool written = after != events.writes.begin() && after[-1] >= flow.starts[run];
    range.emplace_back(written ? WriteTime(after[-1]) : ReadTime(flow.starts[run]), until);
    for (const int earlier : flow.predecessors[run]) {
      const int end = flow.starts[earlier + 1];
      if (!written && live_at_end.insert(earlier).second) pending.push_back({earlier, end, WriteTime(end - 1)});
    }
  }
  return Unite(std::move(range), {});
}

}  // namespace

bool Overlap(const LiveRange& a, const LiveRange& b) {
  if (a.size() > b.size()) return Overlap(b, a);
  return std::ranges::any_of(a, [&](const auto& interval) {
    const auto other = std::ranges::lower_bound(b, interval.first, {}, &std::pair<int, int>::second);
    return other != b.end() && other->first <= interval.second;
  });
}

LiveRange Unite(LiveRange a, const LiveRange& b) {
  a.insert(a.end(), b.begin(), b.end());
  std::ranges::sort(a);
  LiveRange united;
  for (const auto& interval : a) {
    if (united.empty() || interval.first > united.back().second + 1) united.push_back(interval);
    united.back().second = std::max(united.back().second, interval.second);
  }
  return united;
}

std::map<ValueId, LiveRange> FindLiveRanges(const FunctionPlan& function) {
  std::map<ValueId, Events> events;
  for (int s = 0; s < std::ssize(function.steps); ++s) {
    const PlanStep& step = function.steps[s];
    for (const ValueId value : step.writes) events[value].writes.push_back(s);
    for (const ValueId value : step.reads) {
      events[value].reads.emplace_back(s, step.kind == PlanStep::Kind::kMoves ? ReadTime(s) : WriteTime(s));
    }
  }
  const Flow flow(function);
  std::map<ValueId, LiveRange> ranges;
  for (const auto& [value, of_value] : events) {
    if (!of_value.writes.empty()) ranges[value] = Trace(flow, of_value);
  }
  return ranges;
}

}  // namespace fgc
