#include "backends/host/kernels.h"

#include <variant>

#include "absl/functional/overload.h"
#include "backends/host/attention.h"
#include "backends/host/contraction.h"
#include "backends/host/reduction.h"
#include "backends/host/stage_loops.h"

namespace fgc::host {
namespace {

void EmitStage(const LoopNest& nest, const Stage& stage, const Row& row, const StageSchedule& schedule,
               FunctionPool& functions) {
  nest.elements().BeginStage(stage);
  std::visit(absl::Overload{
                 [&](const std::vector<CopySchedule>& copies) { EmitCopies(nest, row, copies); },
                 [&](const ReductionSchedule& reduction) { EmitReduction(nest, row, reduction); },
                 [&](const ContractionSchedule& contraction) { EmitContraction(nest, row, contraction, functions); },
                 [&](const AttentionSchedule& attention) { EmitAttention(nest, attention, functions); },
                 [&](const RowwiseSchedule& rowwise) { EmitRowwise(nest, rowwise); },
             },
             schedule);
}

// Threads divide the rows, and one thread takes each row through all the stages.
void EmitFused(const LoopNest& nest, const Kernel& kernel, const std::vector<StageSchedule>& schedules,
               FunctionPool& functions) {
  Elements& elements = nest.elements();
  const LoopNest within_row(elements, nest.lanes());
  const Index rows{CountRows(kernel.parts[0], elements.indexer())};
  nest.ForOuter(rows, 1, [&](const Index& row) {
    for (const auto& [value, size] : kernel.locals) {
      const DType dtype = elements.stages().module().type(value).dtype;
      elements.SetLocal(value, elements.writer().Array(dtype, size, "row"), row[0] * size);
    }
    for (size_t i = 0; i < kernel.parts.size(); ++i) {
      const Kernel::Part& part = kernel.parts[i];
      EmitStage(within_row, *part.stage, RowAt(part, row[0], elements.indexer()), schedules[i], functions);
    }
  });
}

}  // namespace

KernelFunction EmitKernel(const Plan& plan, const Kernel& kernel, FunctionPool& functions) {
  const auto& schedule = plan.ScheduleOf<KernelSchedule>(kernel);
  loops::KernelWriter frame(*plan.stages, kernel);
  const LoopNest alone(frame.elements(), plan.target.lanes);
  const LoopNest nest =
      schedule.is_parallel()
          ? alone.SharedBy(frame.writer().Parameter(loops::Type::Of(loops::Type::Form::kThread), "thread"), schedule)
          : alone;
  const loops::Function function = frame.Write([&](bool is_stretched) {
    const std::vector<StageSchedule>& stages = is_stretched ? schedule.stretched_stages : schedule.stages;
    if (kernel.is_fused()) return EmitFused(nest, kernel, stages, functions);
    EmitStage(nest, *kernel.parts[0].stage, {}, stages[0], functions);
  });
  return {functions.Add("kernel", function), frame.arguments()};
}

}  // namespace fgc::host
