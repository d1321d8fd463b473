#include "compiler/schedule/gpu/launches.h"

#include <algorithm>
#include <set>
#include <utility>

#include "compiler/schedule/gpu/scalar_placement.h"

namespace fgc::gpu {
namespace {

using enum PlanStep::Kind;
using enum Launch::Kind;

// Goes through the steps in order, with one launch open that later steps join for as long as they can.
class LaunchPlanner {
 public:
  LaunchPlanner(const Stages& stages, const FunctionPlan& function, const Device& device)
      : stages_(stages), function_(function), device_(device), placement_(PlaceScalars(stages, function)) {
    for (const ValueId carried : placement_.carried_on_device) Place(carried);
  }

  LaunchPlan Run() {
    for (size_t s = 0; s < function_.steps.size(); ++s) {
      open_.is_separated |= function_.steps[s].barrier_before;
      if (const auto loop = placement_.loops.find(s); loop != placement_.loops.end()) AddLoop(loop->second);
      if (!placement_.steps_in_loops.contains(s)) Add(function_.steps[s]);
    }
    Close();
    return std::move(launches_);
  }

 private:
  // The launch that can still take in more.
  struct Open {
    Launch launch;
    size_t operands = 0;
    bool is_small = true;
    bool is_separated = false;  // The next step may depend on it.
    bool has_check = false;
    // Whether its large kernels have contractions. Those need so many registers that others should not share a launch
    // with them.
    std::optional<bool> contracts;
  };

  bool AreOnHost(const std::vector<ValueId>& scalars) const {
    return std::ranges::all_of(
        scalars, [&](ValueId scalar) { return !launches_.table.contains(scalar) || fetched_.contains(scalar); });
  }
  void Place(ValueId scalar) { launches_.table.try_emplace(scalar, launches_.table_words()); }
  void Define(ValueId scalar) {
    Place(scalar);
    unfetched_.insert(scalar);
  }

  void Close() {
    constexpr int64_t kMostBlocksOfAMultiprocessor = 64;  // Enough for the last wave of them to matter little.
    if (open_.launch.kind == kConcurrent) {
      open_.launch.most_blocks = kMostBlocksOfAMultiprocessor * device_.multiprocessors;
    }
    if (!open_.launch.steps.empty()) launches_.actions.emplace_back(std::move(open_.launch));
    open_ = {};
  }

  // Waiting is what costs, so it brings whatever else the device has made since the last jump.
  void FetchAll(std::vector<int> exits = {}) {
    Close();
    launches_.actions.emplace_back(Fetch{{unfetched_.begin(), unfetched_.end()}, std::move(exits)});
    fetched_.merge(unfetched_);
  }

  void Require(const std::vector<ValueId>& scalars) {
    if (!AreOnHost(scalars)) FetchAll();
  }

  // A scalar is fetched before the first jump after it, so that the host has it on every path from there.
  void EndBasicBlock(std::vector<int> exits = {}) {
    Close();
    if (exits.size() < 2 &&
        std::ranges::none_of(unfetched_, [&](ValueId scalar) { return placement_.needed_by_host.contains(scalar); })) {
      unfetched_.clear();
    }
    if (!unfetched_.empty() || !exits.empty()) FetchAll(std::move(exits));
  }

  void Append(const PlanStep& step) {
    open_.operands += OperandCount(stages_, step);
    open_.has_check |= step.kind == kOp;
    open_.launch.steps.push_back(step);
  }

  bool IsFull() const {
    constexpr size_t kMostOperands = 400;  // A kernel has 4 KiB for its arguments, and each is an address.
    constexpr int64_t kMostKernels = 32;   // All are inlined into one function, so this bounds the time to compile it.
    return open_.operands > kMostOperands ||
           std::ranges::count(open_.launch.steps, kKernel, &PlanStep::kind) >= kMostKernels;
  }

  void AddToSingleBlock(const PlanStep& step) {
    if (!open_.is_small || IsFull()) Close();
    open_.launch.kind = kSingleBlock;
    Append(step);
  }

  void AddLoop(const ScalarPlacement::Loop& loop) {
    if (!open_.is_small) Close();
    open_.launch.kind = kSingleBlock;
    open_.launch.exits = loop.exits;
    for (const size_t s : loop.steps) {
      const PlanStep& step = function_.steps[s];
      Append(step);
      if (step.kind == kBranch) Append({.kind = kJump, .labels = {step.labels[0]}});
      if (step.kind == kScalar) Define(step.stage->root);
      for (const Move& move : step.moves) {
        if (launches_.table.contains(move.to)) Define(move.to);
      }
    }
    EndBasicBlock(loop.exits);
  }

  // A kernel goes beside those of the open launch if it does not depend on them. Failing that, a small one goes after
  // them in one block, if they are small too. Otherwise it starts a launch.
  void AddKernel(const PlanStep& step) {
    Require(HostScalarsOf(stages_, step));
    const bool is_small = SuitsOneBlock(stages_, function_, step);
    const bool contracts = step.kernel.multiplies();
    const SizeScalars sized_by = FindSizeScalars(stages_, step.kernel);
    const bool fits_beside = open_.launch.kind == kConcurrent && !open_.is_separated && !IsFull() &&
                             sized_by.Suits(open_.launch.sized_by) &&
                             (is_small || open_.contracts.value_or(contracts) == contracts);
    if (!fits_beside && is_small && open_.is_small && !open_.launch.steps.empty()) return AddToSingleBlock(step);
    if (!fits_beside) Close();
    Append(step);
    open_.is_small &= is_small;
    if (!is_small) open_.contracts = contracts;
    if (!sized_by.empty()) open_.launch.sized_by = sized_by;
  }

  // The host's scalars do not wait for the open launch, which gets their values only when it starts.
  void AddScalar(const PlanStep& step) {
    const bool is_reduced = step.stage->anchor.valid();
    if (!ReadsMemory(step) && AreOnHost(ScalarsOf(stages_, step))) {
      launches_.actions.emplace_back(step);
      return;
    }
    // A kernel leaves its scalar in the table.
    if (!is_reduced || (open_.is_small && !open_.launch.steps.empty())) AddToSingleBlock(step);
    Define(step.stage->root);
  }

  void AddCheck(const PlanStep& step) {
    if (!AreOnHost(ScalarsOf(stages_, step))) return AddToSingleBlock(step);
    if (open_.has_check) Close();
    launches_.actions.emplace_back(step);
  }

  // Small copies and the GPU's own scalars are moved by a block, and the rest by the host.
  void AddMoves(const PlanStep& step) {
    const bool is_small = SuitsOneBlock(stages_, function_, step);
    PlanStep on_device{.kind = kMoves};
    PlanStep on_host{.kind = kMoves};
    for (const Move& move : step.moves) {
      const Type& type = stages_.module().type(move.to);
      if (type.rank() > 0 && !move.copies && StaticSize(type.shape)) continue;
      const bool is_on_device = type.rank() > 0 ? is_small : launches_.table.contains(move.to);
      PlanStep& part = is_on_device ? on_device : on_host;
      part.moves.push_back(move);
      if (type.rank() > 0) part.reads.insert(part.reads.end(), {move.from, move.to});
    }
    Require(ScalarsOf(stages_, on_host));
    if (!on_device.moves.empty()) AddToSingleBlock(on_device);
    if (on_host.moves.empty()) return;
    Close();
    launches_.actions.emplace_back(std::move(on_host));
  }

  void Add(const PlanStep& step) {
    if (step.kind == kKernel) return AddKernel(step);
    if (step.kind == kScalar) return AddScalar(step);
    if (step.kind == kMoves) return AddMoves(step);
    if (step.kind == kOp && step.op->kind == OpKind::kCheck) return AddCheck(step);
    Require(HostScalarsOf(stages_, step));
    if (step.kind == kOp && !step.ends_path()) {
      Close();
    } else {
      EndBasicBlock();
    }
    launches_.actions.emplace_back(step);
  }

  const Stages& stages_;
  const FunctionPlan& function_;
  const Device& device_;
  ScalarPlacement placement_;
  LaunchPlan launches_;
  Open open_;
  std::set<ValueId> fetched_;
  std::set<ValueId> unfetched_;
};

}  // namespace

LaunchPlan PlanLaunches(const Stages& stages, const FunctionPlan& function, const Device& device) {
  return LaunchPlanner(stages, function, device).Run();
}

}  // namespace fgc::gpu
