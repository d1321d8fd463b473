#include "compiler/schedule/gpu/scalar_placement.h"

#include <algorithm>
#include <ranges>
#include <span>
#include <utility>

#include "compiler/ir/core_ops.h"
#include "compiler/schedule/indexer.h"

namespace fgc::gpu {
namespace {

using enum PlanStep::Kind;

constexpr double kLaunchCycles = 1500;  // About a microsecond.

bool OneBlockTakesAtMost(double most_cycles, const Stages& stages, const FunctionPlan& function, const PlanStep& step) {
  constexpr int64_t kCopiedInACycle = 16;  // Elements, by one block.
  const Module& module = stages.module();
  const auto is_placed = [&](ValueId value) {
    return StaticSize(module.type(value).shape) && function.buffers[function.buffer_of.at(value)].slot == 0;
  };
  if (step.kind == kOp) return step.op->kind == OpKind::kCheck;
  if (step.kind == kKernel) {
    return step.kernel.cycles <= most_cycles && std::ranges::all_of(step.writes, is_placed);
  }
  return std::ranges::all_of(step.moves, [&](const Move& move) {
    const std::optional<int64_t> size = StaticSize(module.type(move.from).shape);
    return module.type(move.to).rank() == 0 ||
           (size && is_placed(move.to) &&
            (!move.copies || static_cast<double>(*size) <= most_cycles * kCopiedInACycle));
  });
}

// The scalars that say where a slice, a pad or an update lies.
std::span<const ValueId> OffsetsOf(const Op& op) {
  if (op.kind == OpKind::kSlice) return SliceOp(op).starts;
  if (op.kind == OpKind::kPad) return PadOp(op).before;
  if (op.kind == OpKind::kUpdate) return UpdateOp(op).starts;
  return {};
}

// Collects the scalars that steps read. With `only_addresses`, it leaves out those that are only a stage's data.
class ScalarList {
 public:
  explicit ScalarList(const Module& module) : module_(module) {}

  void Add(ValueId value) {
    if (value.valid() && module_.type(value).rank() == 0 && !module_.values[value].is_global()) found_.insert(value);
  }

  // With the scalars that the indexer would work them out from.
  void AddExtents(ValueId value) {
    for (const Dim dim : module_.type(value).shape) {
      if (dim.is_static()) continue;
      Add(dim.value);
      Indexer indexer(module_);
      for (const Polynomial extent = indexer.Of(dim); const Polynomial::Term& term : extent.terms()) {
        for (const Symbol symbol : term.factors) Add(indexer.atom(symbol).value);
      }
    }
  }

  void AddStage(const Stage& stage, bool only_addresses) {
    for (const OpId id : stage.ops) {
      const Op& op = module_.ops[id];
      for (const ValueId operand : only_addresses ? OffsetsOf(op) : std::span(op.operands)) Add(operand);
      for (const ValueId operand : op.operands) AddExtents(operand);
      AddExtents(op.result());
    }
  }

  void AddStep(const PlanStep& step, bool only_addresses) {
    for (const Kernel::Part& part : step.kernel.parts) AddStage(*part.stage, only_addresses);
    if (step.kind == kScalar && step.stage->anchor.valid()) Add(step.stage->root);
    if (step.kind == kScalar && !step.stage->anchor.valid()) AddStage(*step.stage, false);
    for (const Move& move : step.moves) {
      if (!only_addresses) Add(move.from);
      AddExtents(move.from);
    }
    if (step.kind != kOp && step.kind != kBranch) return;
    for (const ValueId operand : std::span(step.op->operands).subspan(step.op->kind == OpKind::kCall ? 1 : 0)) {
      Add(operand);
      AddExtents(operand);
    }
  }

  std::vector<ValueId> Take() const { return {found_.begin(), found_.end()}; }

 private:
  const Module& module_;
  std::set<ValueId> found_;
};

class ScalarPlacer {
 public:
  ScalarPlacer(const Stages& stages, const FunctionPlan& function)
      : stages_(stages), function_(function), steps_(function.steps), jumps_to_(function.label_count) {
    for (size_t s = 0; s < steps_.size(); ++s) {
      for (const int label : steps_[s].kind == kLabel ? std::vector<int>{} : steps_[s].labels) {
        jumps_to_[label].push_back(s);
      }
    }
  }

  ScalarPlacement Run() {
    for (size_t s = 0; s < steps_.size(); ++s) {
      if (IsLoopStart(s) && !chosen_.steps_in_loops.contains(s)) ConsiderLoop(s);
    }
    for (size_t s = 0; s < steps_.size(); ++s) {
      if (!chosen_.steps_in_loops.contains(s)) Need(HostScalarsOf(stages_, steps_[s]));
    }
    NeedSources([&](ValueId carried) { return chosen_.needed_by_host.contains(carried); });
    FollowDeviceScalars();
    NeedSources([](ValueId) { return true; });
    return std::move(chosen_);
  }

 private:
  bool IsLoopStart(size_t s) const {
    return steps_[s].kind == kLabel && steps_[s].op != nullptr && steps_[s].op->kind == OpKind::kLoop;
  }
  bool IsScalar(ValueId value) const { return stages_.module().type(value).rank() == 0; }
  void Need(const std::vector<ValueId>& scalars) { chosen_.needed_by_host.insert(scalars.begin(), scalars.end()); }

  // The steps from which the loop can go round again.
  std::set<size_t> BodyOf(size_t start) const {
    std::set<size_t> body{start};
    for (std::vector<size_t> pending = jumps_to_[steps_[start].labels[0]]; !pending.empty();) {
      const size_t s = pending.back();
      pending.pop_back();
      if (!body.insert(s).second) continue;
      if (steps_[s].kind == kLabel) std::ranges::copy(jumps_to_[steps_[s].labels[0]], std::back_inserter(pending));
      if (steps_[s].kind != kLabel || IsLoopStart(s)) pending.push_back(s - 1);
    }
    return body;
  }

  // Puts the loop into one block if every step of it is small, and some step touches a tensor.
  void ConsiderLoop(size_t start) {
    constexpr size_t kMostOperands = 2000;  // A kernel has at most 32 KiB for its arguments, and each is an address.
    // A large kernel splits each iteration into two launches. If the GPU makes a scalar, the host may wait for it too.
    constexpr double kRoundTripCycles = 16'000;
    const std::set<size_t> body = BodyOf(start);
    const bool may_wait =
        std::ranges::any_of(body, [&](size_t s) { return steps_[s].kind == kScalar && ReadsMemory(steps_[s]); });
    std::set<int> exits;
    size_t operands = 0;
    bool touches_memory = false;
    for (const size_t s : body) {
      const PlanStep& step = steps_[s];
      if (!OneBlockTakesAtMost(may_wait ? kRoundTripCycles : 2 * kLaunchCycles, stages_, function_, step)) return;
      touches_memory |= step.kind == kKernel || (step.kind == kScalar && ReadsMemory(step)) ||
                        std::ranges::any_of(step.moves, &Move::copies);
      operands += OperandCount(stages_, step);
      exits.insert(step.labels.begin(), step.labels.end());
    }
    for (const size_t s : body) {
      if (steps_[s].kind == kLabel) exits.erase(steps_[s].labels[0]);
      // The host is far quicker at scalars alone.
      if (!touches_memory) Need(ScalarsOf(stages_, steps_[s]));
    }
    if (!touches_memory || exits.empty() || operands > kMostOperands) return;
    chosen_.loops[start] = {{body.begin(), body.end()}, {exits.begin(), exits.end()}};
    chosen_.steps_in_loops.insert(body.begin(), body.end());
    for (const size_t s : body) {
      for (const Move& move : steps_[s].moves) {
        if (IsScalar(move.to)) chosen_.carried_on_device.insert(move.to);
      }
    }
  }

  // The host needs whatever is moved into a scalar that it holds.
  void NeedSources(absl::FunctionRef<bool(ValueId)> is_on_host) {
    for (bool changed = true; std::exchange(changed, false);) {
      for (const PlanStep& step : steps_ | std::views::reverse) {
        for (const Move& move : step.moves) {
          if (IsScalar(move.to) && !chosen_.carried_on_device.contains(move.to) && is_on_host(move.to)) {
            changed |= chosen_.needed_by_host.insert(move.from).second;
          }
        }
      }
    }
  }

  // What is made from a scalar that stays on the device stays there too.
  void FollowDeviceScalars() {
    std::set<ValueId> made = chosen_.carried_on_device;
    const auto stays = [&](ValueId value) { return made.contains(value) && !chosen_.needed_by_host.contains(value); };
    for (bool changed = true; std::exchange(changed, false);) {
      for (size_t s = 0; s < steps_.size(); ++s) {
        const PlanStep& step = steps_[s];
        if (step.kind == kScalar && (ReadsMemory(step) || chosen_.steps_in_loops.contains(s) ||
                                     std::ranges::any_of(ScalarsOf(stages_, step), stays))) {
          changed |= made.insert(step.stage->root).second;
        }
        for (const Move& move : step.moves) {
          if (!stays(move.from) || chosen_.needed_by_host.contains(move.to)) continue;
          chosen_.carried_on_device.insert(move.to);
          changed |= made.insert(move.to).second;
        }
      }
    }
  }

  const Stages& stages_;
  const FunctionPlan& function_;
  const std::vector<PlanStep>& steps_;
  std::vector<std::vector<size_t>> jumps_to_;
  ScalarPlacement chosen_;
};

}  // namespace

ScalarPlacement PlaceScalars(const Stages& stages, const FunctionPlan& function) {
  return ScalarPlacer(stages, function).Run();
}

std::vector<ValueId> ScalarsOf(const Stages& stages, const PlanStep& step) {
  ScalarList list(stages.module());
  list.AddStep(step, false);
  return list.Take();
}

std::vector<ValueId> HostScalarsOf(const Stages& stages, const PlanStep& step) {
  ScalarList list(stages.module());
  if (step.kind != kScalar && (step.kind != kOp || step.op->kind != OpKind::kCheck)) list.AddStep(step, true);
  return list.Take();
}

size_t OperandCount(const Stages& stages, const PlanStep& step) {
  return step.reads.size() + step.writes.size() + ScalarsOf(stages, step).size();
}

bool ReadsMemory(const PlanStep& scalar_step) { return !scalar_step.reads.empty(); }

bool SuitsOneBlock(const Stages& stages, const FunctionPlan& function, const PlanStep& step) {
  return OneBlockTakesAtMost(kLaunchCycles, stages, function, step);
}

}  // namespace fgc::gpu
