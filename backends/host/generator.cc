#include "backends/host/generator.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "backends/host/control.h"
#include "compiler/passes/simplify.h"
#include "compiler/schedule/halves.h"
#include "compiler/schedule/lookups.h"
#include "compiler/schedule/planner.h"
#include "compiler/schedule/products.h"
#include "compiler/schedule/summaries.h"

namespace fgc::host {

Split Schedule(const Module& core, const Target& target) {
  const Module reordered = SplitSummaries(HoistSummaries(ProjectTables(WidenHalves(core))));
  return SplitFrozen(Simplify(ArrangeProducts(reordered, target)));
}

Program Generate(const Module& module, const Target& target, const GenerateOptions& options) {
  constexpr int64_t kKernelStackBytes = int64_t{8} << 20;
  constexpr size_t kMostUnits = 16;
  constexpr double kMostUnoptimisedCycles = 200'000;
  const Plan plan = MakePlan(module, target);
  Library library;
  ProgramInfo info{module.functions[Module::kEntry].results};
  info.results.resize(info.results.size() - module.interface.state.size());
  int slots = 1;
  double cycles = 0;
  for (const FunctionPlan& function : plan.functions) {
    EmitControl(function, {plan, target, options.profile, library, info});
    slots = std::max(slots, function.slot_count);
    for (const Step& step : function.steps) cycles += step.kernel.cycles;
  }
  const int64_t stack_bytes =
      kKernelStackBytes + (plan.functions.size() > 1 ? limits::kCallDepth * kStackBytesPerCall : 0);
  const std::string descriptor =
      absl::StrCat("\nconst FgcProgram fgc_program = {.abi_version = FGC_ABI_VERSION, .slots = ", slots,
                   ", .result_words = ", WordCount(info.results), ",\n    .kernels = ", info.kernels.size(),
                   ", .threaded = ", plan.threaded ? 1 : 0, ", .stack_bytes = ", stack_bytes,
                   ", .entry = ", FunctionName(Module::kEntry), "};\n");
  std::vector<Unit> units = library.Units(target.lanes, descriptor, options.single_unit ? 1 : kMostUnits);
  for (Unit& unit : units) unit.optimised &= !options.runs_once || cycles > kMostUnoptimisedCycles;
  return {std::move(units), std::move(info)};
}

}  // namespace fgc::host
