#include "backends/cuda/residence.h"

#include <algorithm>
#include <span>

#include "compiler/schedule/gpu_contractions.h"
#include "compiler/schedule/indexer.h"

namespace fgc::cuda {
namespace {

using enum Step::Kind;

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
      const size_t first_offset = op.kind == OpKind::kSlice                               ? 1
                                  : op.kind == OpKind::kPad || op.kind == OpKind::kUpdate ? 2
                                                                                          : op.operands.size();
      for (const ValueId operand : std::span(op.operands).subspan(only_addresses ? first_offset : 0)) Add(operand);
      for (const ValueId operand : op.operands) AddExtents(operand);
      AddExtents(op.result());
    }
  }

  void AddStep(const Step& step, bool only_addresses) {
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

class Chooser {
 public:
  Chooser(const Stages& stages, const FunctionPlan& function)
      : stages_(stages), function_(function), steps_(function.steps), jumps_to_(function.label_count) {
    for (size_t s = 0; s < steps_.size(); ++s) {
      for (const int label : steps_[s].kind == kLabel ? std::vector<int>{} : steps_[s].labels) {
        jumps_to_[label].push_back(s);
      }
    }
  }

  Residence Run() {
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

  void ConsiderLoop(size_t start) {
    constexpr size_t kMostOperands = 2000;
    const std::set<size_t> body = BodyOf(start);
    std::set<int> exits;
    size_t operands = 0;
    bool touches_memory = false;
    for (const size_t s : body) {
      const Step& step = steps_[s];
      if (!SuitsOneBlock(stages_, function_, step, true)) return;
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

  void NeedSources(absl::FunctionRef<bool(ValueId)> is_on_host) {
    for (bool changed = true; std::exchange(changed, false);) {
      for (const Step& step : steps_ | std::views::reverse) {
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
        const Step& step = steps_[s];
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
  const std::vector<Step>& steps_;
  std::vector<std::vector<size_t>> jumps_to_;
  Residence chosen_;
};

}  // namespace

Residence ChooseResidence(const Stages& stages, const FunctionPlan& function) {
  return Chooser(stages, function).Run();
}

std::vector<ValueId> ScalarsOf(const Stages& stages, const Step& step) {
  ScalarList list(stages.module());
  list.AddStep(step, false);
  return list.Take();
}

std::vector<ValueId> HostScalarsOf(const Stages& stages, const Step& step) {
  ScalarList list(stages.module());
  if (step.kind != kScalar && (step.kind != kOp || step.op->kind != OpKind::kCheck)) list.AddStep(step, true);
  return list.Take();
}

size_t OperandCount(const Stages& stages, const Step& step) {
  return step.reads.size() + step.writes.size() + ScalarsOf(stages, step).size();
}

bool ReadsMemory(const Step& scalar_step) { return !scalar_step.reads.empty(); }

bool CallsLibrary(const Stages& stages, const Kernel& kernel) {
  return IsForLibrary(*stages.module().definition(kernel.parts[0].stage->root));
}

bool SuitsOneBlock(const Stages& stages, const FunctionPlan& function, const Step& step, bool in_loop) {
  const double most_cycles = in_loop ? 16'000 : 1500;
  constexpr int64_t kCopiedInACycle = 16;
  const Module& module = stages.module();
  const auto is_placed = [&](ValueId value) {
    return StaticSize(module.type(value).shape) && function.buffers[function.buffer_of.at(value)].slot == 0;
  };
  if (step.kind == kOp) return step.op->kind == OpKind::kCheck;
  if (step.kind == kKernel) {
    return step.kernel.cycles <= most_cycles && !CallsLibrary(stages, step.kernel) &&
           std::ranges::all_of(step.writes, is_placed);
  }
  return std::ranges::all_of(step.moves, [&](const Move& move) {
    const std::optional<int64_t> size = StaticSize(module.type(move.from).shape);
    return module.type(move.to).rank() == 0 ||
           (size && is_placed(move.to) &&
            (!move.copies || static_cast<double>(*size) <= most_cycles * kCopiedInACycle));
  });
}

}  // namespace fgc::cuda
