#include "compiler/schedule/plan.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

namespace fgc {
namespace {

using enum Step::Kind;

void PrintStep(const Module& module, const Step& step, std::string& out) {
  if (step.barrier_before) out += "  barrier\n";
  switch (step.kind) {
    case kKernel: {
      const Kernel& kernel = step.kernel;
      const std::string stages = kernel.parts.size() > 1 ? absl::StrCat(", ", kernel.parts.size(), " stages") : "";
      return absl::StrAppend(&out, "  kernel ", Describe(module, kernel), stages,
                             kernel.parallel ? ", parallel\n" : "\n");
    }
    case kMoves:
      for (const Move& move : step.moves) {
        if (move.copies) {
          absl::StrAppend(&out, "  copy ", module.type(move.from).Text(), move.through >= 0 ? " twice\n" : "\n");
        }
      }
      return;
    case kOp:
      return absl::StrAppend(&out, "  ", Name(step.op->kind), "\n");
    case kLabel:
      return absl::StrAppend(&out, "L", step.labels[0], ":\n");
    case kJump:
    case kBranch:
      return absl::StrAppend(&out, "  goto L", absl::StrJoin(step.labels, " or L"), "\n");
    case kScalar:
      return;
  }
}

}  // namespace

std::string Print(const Plan& plan) {
  std::string out;
  for (const FunctionPlan& function : plan.functions) {
    absl::StrAppend(&out, "function ", function.function.index, ": ", Count(function.arena_bytes, "byte"), " fixed, ",
                    Count(function.slot_count - 1, "growing buffer"), "\n");
    for (const Step& step : function.steps) PrintStep(plan.module(), step, out);
  }
  return out;
}

}  // namespace fgc
