#include "backends/cuda/launches.h"

#include <algorithm>
#include <set>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "backends/cuda/residence.h"

namespace fgc::cuda {
namespace {

using enum Step::Kind;
using enum Launch::Kind;

class Dispatcher {
 public:
  Dispatcher(const Stages& stages, const FunctionPlan& function)
      : stages_(stages), function_(function), residence_(ChooseResidence(stages, function)) {
    for (const ValueId carried : residence_.carried_on_device) Place(carried);
  }

  Itinerary Run() {
    for (size_t s = 0; s < function_.steps.size(); ++s) {
      open_.is_separated |= function_.steps[s].barrier_before;
      if (const auto loop = residence_.loops.find(s); loop != residence_.loops.end()) AddLoop(loop->second);
      if (!residence_.steps_in_loops.contains(s)) Add(function_.steps[s]);
    }
    Close();
    return std::move(itinerary_);
  }

 private:
  // The launch that can still take in more.
  struct Open {
    Launch launch;
    size_t operands = 0;
    bool is_small = true;
    bool is_separated = false;  // The next step may depend on it.
    bool has_check = false;
    // Of its large kernels. Those that multiply need so many registers that others should not share them.
    std::optional<bool> multiplies;
  };

  bool AreOnHost(const std::vector<ValueId>& scalars) const {
    return std::ranges::all_of(
        scalars, [&](ValueId scalar) { return !itinerary_.table.contains(scalar) || fetched_.contains(scalar); });
  }
  void Place(ValueId scalar) { itinerary_.table.try_emplace(scalar, itinerary_.table_words()); }
  void Define(ValueId scalar) {
    Place(scalar);
    unfetched_.insert(scalar);
  }

  void Close() {
    if (!open_.launch.steps.empty()) itinerary_.actions.emplace_back(std::move(open_.launch));
    open_ = {};
  }

  // Waiting is what costs, so it brings whatever else the device has made since the last jump.
  void FetchAll(std::vector<int> exits = {}) {
    Close();
    itinerary_.actions.emplace_back(Fetch{{unfetched_.begin(), unfetched_.end()}, std::move(exits)});
    fetched_.merge(unfetched_);
  }

  void Require(const std::vector<ValueId>& scalars) {
    if (!AreOnHost(scalars)) FetchAll();
  }

  // A scalar is fetched before the first jump after it, so that the host has it on every path from there.
  void EndRun(std::vector<int> exits = {}) {
    Close();
    if (exits.size() < 2 &&
        std::ranges::none_of(unfetched_, [&](ValueId scalar) { return residence_.needed_by_host.contains(scalar); })) {
      unfetched_.clear();
    }
    if (!unfetched_.empty() || !exits.empty()) FetchAll(std::move(exits));
  }

  void Append(const Step& step) {
    open_.operands += OperandCount(stages_, step);
    open_.has_check |= step.kind == kOp;
    open_.launch.steps.push_back(step);
  }

  bool IsFull() const {
    constexpr size_t kMostOperands = 400;
    constexpr int64_t kMostKernels = 32;
    return open_.operands > kMostOperands ||
           std::ranges::count(open_.launch.steps, kKernel, &Step::kind) >= kMostKernels;
  }

  void AddInTurn(const Step& step) {
    if (!open_.is_small || IsFull()) Close();
    open_.launch.kind = kInTurn;
    Append(step);
  }

  void AddLoop(const Residence::Loop& loop) {
    if (!open_.is_small) Close();
    open_.launch.kind = kInTurn;
    open_.launch.exits = loop.exits;
    for (const size_t s : loop.steps) {
      const Step& step = function_.steps[s];
      Append(step);
      if (step.kind == kBranch) Append({.kind = kJump, .labels = {step.labels[0]}});
      if (step.kind == kScalar) Define(step.stage->root);
      for (const Move& move : step.moves) {
        if (itinerary_.table.contains(move.to)) Define(move.to);
      }
    }
    EndRun(loop.exits);
  }

  void AddKernel(const Step& step) {
    const std::vector<ValueId> addresses = HostScalarsOf(stages_, step);
    Require(addresses);
    const bool is_small = SuitsOneBlock(stages_, function_, step, false);
    const bool multiplies = std::ranges::any_of(
        step.kernel.parts, [](const Kernel::Part& part) { return part.stage->kind == Stage::Kind::kContract; });
    const bool alone = CallsLibrary(stages_, step.kernel) || (!is_small && !addresses.empty());
    const bool fits_beside = !alone && open_.launch.kind == kSideBySide && !open_.is_separated && !IsFull() &&
                             (is_small || open_.multiplies.value_or(multiplies) == multiplies);
    if (!fits_beside && is_small && open_.is_small && !open_.launch.steps.empty()) return AddInTurn(step);
    if (!fits_beside) Close();
    Append(step);
    open_.is_small &= is_small;
    if (!is_small) open_.multiplies = multiplies;
    if (CallsLibrary(stages_, step.kernel)) open_.launch.kind = kLibrary;
    if (alone) Close();
  }

  // The host's scalars do not wait for the open launch, which gets their values only when it starts.
  void AddScalar(const Step& step) {
    const bool is_reduced = step.stage->anchor.valid();
    if (!ReadsMemory(step) && AreOnHost(ScalarsOf(stages_, step))) return void(itinerary_.actions.emplace_back(step));
    // A kernel leaves its scalar in the table.
    if (!is_reduced || (open_.is_small && !open_.launch.steps.empty())) AddInTurn(step);
    Define(step.stage->root);
  }

  void AddCheck(const Step& step) {
    if (!AreOnHost(ScalarsOf(stages_, step))) return AddInTurn(step);
    if (open_.has_check) Close();
    itinerary_.actions.emplace_back(step);
  }

  void AddMoves(const Step& step) {
    const bool is_small = SuitsOneBlock(stages_, function_, step, false);
    Step on_device{.kind = kMoves};
    Step on_host{.kind = kMoves};
    for (const Move& move : step.moves) {
      const Type& type = stages_.module().type(move.to);
      if (type.rank() > 0 && !move.copies && StaticSize(type.shape)) continue;
      Step& part = (type.rank() > 0 ? is_small : itinerary_.table.contains(move.to)) ? on_device : on_host;
      part.moves.push_back(move);
      if (type.rank() > 0) part.reads.insert(part.reads.end(), {move.from, move.to});
    }
    Require(ScalarsOf(stages_, on_host));
    if (!on_device.moves.empty()) AddInTurn(on_device);
    if (on_host.moves.empty()) return;
    Close();
    itinerary_.actions.emplace_back(std::move(on_host));
  }

  void Add(const Step& step) {
    if (step.kind == kKernel) return AddKernel(step);
    if (step.kind == kScalar) return AddScalar(step);
    if (step.kind == kMoves) return AddMoves(step);
    if (step.kind == kOp && step.op->kind == OpKind::kCheck) return AddCheck(step);
    Require(HostScalarsOf(stages_, step));
    step.kind == kOp && !step.ends_path() ? Close() : EndRun();
    itinerary_.actions.emplace_back(step);
  }

  const Stages& stages_;
  const FunctionPlan& function_;
  Residence residence_;
  Itinerary itinerary_;
  Open open_;
  std::set<ValueId> fetched_;
  std::set<ValueId> unfetched_;
};

std::string LaunchText(const Module& module, const Launch& launch) {
  std::string text = launch.kind == kLibrary      ? "  launch by cuBLAS\n"
                     : launch.kind == kSideBySide ? "  launch\n"
                     : launch.exits.empty()       ? "  launch of one block\n"
                                                  : "  launch of one block, with a loop\n";
  for (const Step& step : launch.steps) {
    if (step.kind == kKernel) absl::StrAppend(&text, "    ", Describe(module, step.kernel), "\n");
  }
  return text;
}

std::string HostStepText(const Module& module, const Step& step) {
  if (step.kind == kLabel) return absl::StrCat("L", step.labels[0], ":\n");
  if (step.kind == kOp) return absl::StrCat("  ", Name(step.op->kind), "\n");
  if (!step.labels.empty()) return absl::StrCat("  goto L", absl::StrJoin(step.labels, " or L"), "\n");
  std::string text;
  for (const Move& move : step.moves) {
    absl::StrAppend(&text, move.copies ? "  copy " + module.type(move.from).Text() + "\n" : "");
  }
  return text;
}

}  // namespace

Itinerary PlanLaunches(const Stages& stages, const FunctionPlan& function) {
  return Dispatcher(stages, function).Run();
}

std::string PrintLaunches(const Plan& plan) {
  std::string out;
  for (const FunctionPlan& function : plan.functions) {
    std::string text;
    int64_t launches = 0;
    for (const auto& action : PlanLaunches(*plan.stages, function).actions) {
      if (const Step* step = std::get_if<Step>(&action)) text += HostStepText(plan.module(), *step);
      if (const Launch* launch = std::get_if<Launch>(&action)) text += LaunchText(plan.module(), *launch);
      if (const Fetch* fetch = std::get_if<Fetch>(&action)) {
        if (!fetch->scalars.empty() || fetch->exits.size() > 1) text += "  wait for the device\n";
        if (!fetch->exits.empty()) text += HostStepText(plan.module(), {.kind = kJump, .labels = fetch->exits});
      }
      launches += std::holds_alternative<Launch>(action) ? 1 : 0;
    }
    absl::StrAppend(&out, "function ", function.function.index, ": ", Count(launches, "launch", "launches"), ", ",
                    Count(function.arena_bytes, "byte"), " fixed, ", Count(function.slot_count - 1, "growing buffer"),
                    "\n", text);
  }
  return out;
}

}  // namespace fgc::cuda
