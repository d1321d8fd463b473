#include "compiler/schedule/gpu/kernel_order.h"

#include <algorithm>
#include <list>
#include <set>
#include <utility>

namespace fgc::gpu {
namespace {

using enum PlanStep::Kind;

// A kernel, after the move that gives it its tensor if it writes into one.
struct Task {
  std::vector<PlanStep> steps;
  std::set<ValueId> reads;
  std::set<ValueId> replaces;  // What it may overwrite in place.
  SizeScalars sized_by;

  const PlanStep& kernel() const { return steps.back(); }

  // Going ahead of a reader of what it replaces would cost a copy.
  bool MustFollow(const Task& earlier) const {
    return std::ranges::any_of(earlier.kernel().writes, [&](ValueId written) { return reads.contains(written); }) ||
           std::ranges::any_of(replaces, [&](ValueId replaced) { return earlier.reads.contains(replaced); });
  }
};

class KernelOrderer {
 public:
  explicit KernelOrderer(const Stages& stages) : stages_(stages) {}

  std::vector<PlanStep> Run(std::vector<PlanStep> steps) {
    for (size_t s = 0; s < steps.size(); ++s) {
      const bool starts_write = steps[s].kind == kMoves && s + 1 < steps.size() && steps[s + 1].kind == kKernel &&
                                steps[s + 1].kernel.parts[0].stage->kind == Stage::Kind::kWrite;
      if (starts_write) {
        ++s;
        Postpone({std::move(steps[s - 1]), std::move(steps[s])});
      } else if (steps[s].kind == kKernel) {
        Postpone({std::move(steps[s])});
      } else {
        const bool is_check = steps[s].kind == kOp && steps[s].op->kind == OpKind::kCheck;
        if (!is_check && (steps[s].kind != kScalar || !steps[s].reads.empty())) Flush();
        ordered_.push_back(std::move(steps[s]));
      }
    }
    Flush();
    return std::move(ordered_);
  }

 private:
  void Postpone(std::vector<PlanStep> steps) {
    Task& task = waiting_.emplace_back(Task{std::move(steps)});
    for (const PlanStep& step : task.steps) task.reads.insert(step.reads.begin(), step.reads.end());
    if (task.steps.size() > 1) task.replaces.insert(task.steps[0].reads.begin(), task.steps[0].reads.end());
    for (const auto& [root, storage] : task.kernel().kernel.overwritable) task.replaces.insert(storage);
    task.sized_by = FindSizeScalars(stages_, task.kernel().kernel);
  }

  void Flush() {
    constexpr size_t kFarthest = 8;
    while (!waiting_.empty()) {
      const Task& first = waiting_.front();
      std::vector<std::list<Task>::iterator> together{waiting_.begin()};
      auto next = std::next(waiting_.begin());
      for (size_t distance = 0; next != waiting_.end() && distance < kFarthest; ++next, ++distance) {
        if (next->kernel().kernel.multiplies() == first.kernel().kernel.multiplies() &&
            next->sized_by.Suits(first.sized_by) &&
            std::none_of(waiting_.begin(), next, [&](const Task& earlier) { return next->MustFollow(earlier); })) {
          together.push_back(next);
        }
      }
      const size_t start = ordered_.size();
      for (const auto& task : together) {
        std::ranges::move(task->steps, std::back_inserter(ordered_));
        waiting_.erase(task);
      }
      for (size_t s = start + 1; s < ordered_.size(); ++s) ordered_[s].is_beside_previous = true;
    }
  }

  const Stages& stages_;
  std::list<Task> waiting_;
  std::vector<PlanStep> ordered_;
};

}  // namespace

void OrderKernels(const Stages& stages, FunctionPlan& function) {
  function.steps = KernelOrderer(stages).Run(std::move(function.steps));
}

}  // namespace fgc::gpu
