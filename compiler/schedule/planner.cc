#include "compiler/schedule/planner.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "absl/log/check.h"
#include "compiler/ir/core_ops.h"
#include "compiler/schedule/bufferize.h"
#include "compiler/schedule/plan_verifier.h"
#include "compiler/schedule/policies.h"

namespace fgc {
namespace {

using enum PlanStep::Kind;

// By storage, the stages and other ops that read it.
std::vector<int> CountReaders(const Stages& stages) {
  const Module& module = stages.module();
  std::vector<int> readers(module.values.size());
  for (const Op& op : module.ops) {
    const Stage* stage = IsTensorOp(op.kind) ? stages.Find(op.result()) : nullptr;
    if (stage != nullptr) {
      for (const ValueId read : stage->reads) ++readers[read.index];
      if (stage->kind == Stage::Kind::kWrite) ++readers[stages.Storage(op.operands[0]).index];
    } else if (!IsTensorOp(op.kind)) {
      for (const ValueId operand : op.operands) ++readers[stages.Storage(operand).index];
    }
  }
  return readers;
}

// Flattens one function's regions into steps.
class Sequencer {
 public:
  Sequencer(const Stages& stages, const std::vector<int>& readers, const Policy& policy, FuncId function)
      : module_(stages.module()), stages_(stages), readers_(readers), policy_(policy), plan_{function} {}

  FunctionPlan Run() {
    const Region& body = module_.body(plan_.function);
    if (plan_.function == Module::kEntry && !module_.interface.state.empty()) {
      plan_.state.assign(body.parameters.end() - std::ssize(module_.interface.state), body.parameters.end());
      Add({.kind = kMoves, .writes = plan_.state});
    }
    AddRegion(body);
    return std::move(plan_);
  }

 private:
  struct Labels {
    int start;
    int end;
    bool exited = false;
  };

  std::vector<ValueId> StorageOf(const std::vector<ValueId>& values) const {
    std::vector<ValueId> storage;
    for (const ValueId value : values) {
      if (module_.type(value).rank() > 0) storage.push_back(stages_.Storage(value));
    }
    return storage;
  }

  void AddKernel(KernelGrower& grower) {
    PlanStep step{.kind = kKernel, .kernel = grower.Finish(readers_)};
    step.reads = step.kernel.Reads();
    step.writes = step.kernel.Writes();
    const Stage* first = step.kernel.parts[0].stage;
    plan_.steps.push_back(std::move(step));
    if (module_.type(first->root).rank() == 0) {
      plan_.steps.push_back({.kind = kScalar, .stage = first, .reads = {first->root}});
    }
  }

  void CloseKernel() {
    if (open_) AddKernel(*open_);
    open_.reset();
  }

  // Everything but a stage comes after the open kernel.
  void Add(PlanStep step) {
    CloseKernel();
    plan_.steps.push_back(std::move(step));
  }

  void AddMoves(const std::vector<ValueId>& from, const std::vector<ValueId>& to) {
    PlanStep step{.kind = kMoves, .reads = StorageOf(from), .writes = StorageOf(to)};
    for (size_t i = 0; i < from.size(); ++i) step.moves.push_back({from[i], to[i]});
    if (!from.empty()) Add(std::move(step));
  }

  // A stage that does not need the open kernel goes ahead of it, which leaves that kernel free to take in more.
  void AddStage(const Stage& stage) {
    if (open_ && open_->TryAdd(stage)) return;
    if (stage.kind == Stage::Kind::kWrite) AddMoves({module_.definition(stage.root)->operands[0]}, {stage.root});
    if (open_ && open_->Feeds(stage)) CloseKernel();
    if (stage.kind == Stage::Kind::kScalar) {
      return plan_.steps.push_back({.kind = kScalar, .stage = &stage, .reads = stage.reads});
    }
    KernelGrower grower(stages_, stage, policy_);
    if (!grower.IsOpen() || (open_ && open_->Dwarfs(stage))) return AddKernel(grower);
    CloseKernel();
    open_.emplace(std::move(grower));
  }

  void AddNest(OpId id) {
    const Op& op = module_.ops[id];
    const Labels& labels = labels_[id] = {plan_.label_count++, plan_.label_count++};
    PlanStep branch{.kind = kBranch, .op = &op};
    if (op.kind == OpKind::kLoop) {
      AddMoves(op.operands, module_.regions[op.regions[0]].parameters);
      branch.labels = {labels.start};
    } else if (op.kind == OpKind::kSwitch) {
      while (branch.labels.size() < op.regions.size()) branch.labels.push_back(plan_.label_count++);
      Add(branch);
    }
    for (size_t i = 0; i < op.regions.size(); ++i) {
      if (!branch.labels.empty()) Add({.kind = kLabel, .op = &op, .labels = {branch.labels[i]}});
      AddRegion(module_.regions[op.regions[i]]);
    }
    if (labels.exited) Add({.kind = kLabel, .labels = {labels.end}});
  }

  void AddReturn(const Op& op) {
    const auto first_state = op.operands.end() - std::ssize(plan_.state);
    AddMoves({first_state, op.operands.end()}, plan_.state);
    std::vector<ValueId> kept(op.operands.begin(), first_state);
    kept.insert(kept.end(), plan_.state.begin(), plan_.state.end());
    Add({.kind = kOp, .op = &op, .reads = StorageOf(kept)});
  }

  // Adds the steps of each op in turn. An inlined op has none, and an op with regions becomes labels and jumps.
  void AddRegion(const Region& region) {
    for (const OpId id : region.ops) {
      const Op& op = module_.ops[id];
      if (IsTensorOp(op.kind)) {
        const Stage* stage = stages_.Find(op.result());
        if (stage == nullptr) continue;
        if (IsFiller(op)) {
          Add({.kind = kMoves, .writes = {stage->root}});  // It needs a buffer, but nothing is put there.
        } else {
          AddStage(*stage);
        }
      } else if (HasRegions(op.kind)) {
        AddNest(id);
      } else if (op.kind == OpKind::kExit) {
        AddMoves(op.operands, module_.ops[op.target].results);
        labels_.at(op.target).exited = true;
        Add({.kind = kJump, .labels = {labels_.at(op.target).end}});
      } else if (op.kind == OpKind::kRepeat) {
        AddMoves(op.operands, module_.regions[module_.ops[op.target].regions[0]].parameters);
        Add({.kind = kJump, .op = &op, .labels = {labels_.at(op.target).start}});
      } else if (op.kind == OpKind::kReturn) {
        AddReturn(op);
      } else if (op.kind != OpKind::kUnreachable) {
        Add({.kind = kOp,
             .op = &op,
             .reads = StorageOf(op.operands),
             .writes = op.kind == OpKind::kCall || op.kind == OpKind::kCollective ? StorageOf(op.results)
                                                                                  : std::vector<ValueId>{}});
      }
    }
    CloseKernel();
  }

  const Module& module_;
  const Stages& stages_;
  const std::vector<int>& readers_;
  const Policy& policy_;
  FunctionPlan plan_;
  std::map<OpId, Labels> labels_;
  std::optional<KernelGrower> open_;  // The kernel that later stages may still join.
};

}  // namespace

Plan MakePlan(const Module& module, const Target& target) {
  const std::unique_ptr<const Policy> policy = PolicyFor(target);
  Plan plan{target, std::make_unique<const Stages>(module, policy->inlining_rules())};
  const std::vector<int> readers = CountReaders(*plan.stages);
  size_t kernels = 0;
  for (const FuncId id : module.functions.ids()) {
    FunctionPlan& function = plan.functions.emplace_back(Sequencer(*plan.stages, readers, *policy, id).Run());
    policy->OrderKernels(*plan.stages, function);
    Bufferize(*plan.stages, function);
    for (PlanStep& step : function.steps) {
      if (step.kind == kKernel) step.kernel.id = kernels++;
    }
  }
  plan.schedules.resize(kernels);
  policy->ScheduleKernels(plan);
  const Checked<> verified = Verify(plan);
  CHECK(verified.ok()) << verified.failure().message;
  return plan;
}

}  // namespace fgc
