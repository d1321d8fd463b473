#include "compiler/schedule/barriers.h"

#include <algorithm>
#include <set>
#include <utility>
#include <vector>

namespace fgc {
namespace {

struct Touch {
  static constexpr int kRecords = -1;  // All records count as one slot. Those below it are the buffers of the state.

  int slot;
  int64_t begin;
  int64_t end;
  bool writes;
  bool by_first_thread;

  friend auto operator<=>(const Touch&, const Touch&) = default;

  bool RacesWith(const Touch& other) const {
    return slot == other.slot && begin < other.end && other.begin < end && (writes || other.writes) &&
           !(by_first_thread && other.by_first_thread);
  }
};

using Touches = std::set<Touch>;

// The ranges of memory that a step reads and writes.
Touches TouchesOf(const Stages& stages, const FunctionPlan& function, const PlanStep& step, bool is_parallel) {
  const OpKind op = step.kind == PlanStep::Kind::kOp ? step.op->kind : OpKind::kUnreachable;
  // Every thread loads scalars, and may read a call's arguments. The first one alone makes copies.
  const bool alone = step.kind != PlanStep::Kind::kScalar && !is_parallel;
  Touches touches;
  const auto touch_buffer = [&](int index, bool writes) {
    const Buffer& buffer = function.buffers[index];
    const int memory = buffer.state.valid() ? Touch::kRecords - 1 - index : buffer.slot;
    touches.insert({memory, buffer.offset, buffer.offset + std::max<int64_t>(buffer.bytes, 1), writes,
                    alone && (writes || op != OpKind::kCall)});
  };
  const auto touch = [&](ValueId value, bool writes) {
    const auto found = function.buffer_of.find(stages.Storage(value));
    if (found != function.buffer_of.end()) touch_buffer(found->second, writes);
  };
  for (const Move& move : step.moves) {
    if (!move.copies) continue;
    touch(move.from, false);
    touch(move.to, true);
    if (move.through >= 0) touch_buffer(move.through, true);
  }
  if (step.kind == PlanStep::Kind::kMoves) return touches;
  for (const ValueId value : step.reads) touch(value, false);
  for (const ValueId value : step.writes) touch(value, true);
  if (op == OpKind::kPack || op == OpKind::kUnpack) {
    touches.insert({Touch::kRecords, 0, 1, op == OpKind::kPack, op == OpKind::kPack});
  }
  return touches;
}

}  // namespace

void PlaceBarriers(const Stages& stages, FunctionPlan& function, absl::FunctionRef<bool(const Kernel&)> is_parallel) {
  constexpr size_t kMostOutstanding = 256;  // Bounds the search; a spare barrier does no harm.
  std::vector<Touches> at_label(function.label_count);
  Touches outstanding;
  for (PlanStep& step : function.steps) {
    if (step.kind == PlanStep::Kind::kLabel) outstanding.merge(at_label[step.labels[0]]);
    Touches touches =
        TouchesOf(stages, function, step, step.kind == PlanStep::Kind::kKernel && is_parallel(step.kernel));
    const auto races = [&](const Touch& touch) {
      return std::ranges::any_of(outstanding, [&](const Touch& earlier) { return touch.RacesWith(earlier); });
    };
    const OpKind op = step.op != nullptr ? step.op->kind : OpKind::kUnreachable;
    const bool settles = op == OpKind::kLoop || op == OpKind::kRepeat || op == OpKind::kCall || op == OpKind::kReturn ||
                         (outstanding.size() > kMostOutstanding && step.kind != PlanStep::Kind::kLabel);
    step.barrier_before = settles ? !outstanding.empty() : std::ranges::any_of(touches, races);
    if (step.barrier_before) outstanding.clear();
    outstanding.merge(touches);
    if (!step.ends_path()) continue;
    for (const int label : step.labels) at_label[label].insert(outstanding.begin(), outstanding.end());
    outstanding.clear();
  }
}

}  // namespace fgc
