#include "backends/host/generator.h"

#include "absl/strings/str_cat.h"
#include "backends/host/control.h"
#include "backends/native/function_writer.h"
#include "compiler/schedule/planner.h"

namespace fgc::host {

native::ProgramSource Generate(const Module& module, const Target& target, const native::GenerateOptions& options) {
  return GenerateFromPlan(MakePlan(module, target), options);
}

native::ProgramSource GenerateFromPlan(const Plan& plan, const native::GenerateOptions& options) {
  constexpr size_t kMostUnits = 16;  // Each is compiled by a process of its own.
  // Code that runs once, and for less time than this, would take longer to optimise than to run.
  constexpr double kMostUnoptimisedCycles = 200'000;
  FunctionPool functions;
  native::ProgramInfo info = native::StartInfo(plan.module());
  double cycles = 0;
  for (const FunctionPlan& function : plan.functions) {
    EmitControl(function, {plan, options.profile, functions, info});
    for (const PlanStep& step : function.steps) cycles += step.kernel.cycles;
  }
  const std::string descriptor = absl::StrCat(
      "\nconst FgcProgram fgc_program = {.abi_version = FGC_ABI_VERSION, .slots = ", native::SlotCount(plan),
      ", .result_words = ", native::WordCount(info.results), ",\n    .kernels = ", info.kernels.size(),
      ", .threaded = ", plan.threaded ? 1 : 0, ", .stack_bytes = ", native::StackBytes(plan),
      ", .entry = ", native::FunctionName(Module::kEntry), "};\n");
  std::vector<native::Unit> units =
      functions.Units(plan.target.lanes, descriptor, options.single_unit ? 1 : kMostUnits, options.prefix);
  for (native::Unit& unit : units) unit.optimised &= !options.runs_once || cycles > kMostUnoptimisedCycles;
  return {std::move(units), std::move(info)};
}

}  // namespace fgc::host
