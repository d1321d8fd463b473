#include "backends/cuda/kernels.h"

#include <variant>

#include "absl/functional/overload.h"
#include "absl/log/check.h"
#include "backends/cuda/attention.h"
#include "backends/cuda/contraction.h"
#include "backends/cuda/maps.h"
#include "backends/cuda/reductions.h"
#include "backends/cuda/scatter_sort.h"

namespace fgc::cuda {
namespace {

void EmitStage(const Grid& grid, const Stage& stage, const Box& box, const gpu::StageSchedule& schedule) {
  grid.elements().BeginStage(stage);
  std::visit(absl::Overload{
                 [&](const std::vector<gpu::CopySchedule>& copies) { EmitCopies(grid, box, copies); },
                 [&](const gpu::ReductionSchedule& reduction) { EmitReduction(grid, box, reduction); },
                 [&](const gpu::ContractionSchedule& contraction) {
                   (contraction.is_attention() ? EmitAttention : EmitContraction)(grid, box, contraction);
                 },
                 [&](const gpu::ScanSchedule& scan) { EmitScan(grid, scan); },
                 [&](const gpu::ScatterSchedule& scatter) { EmitScatter(grid, scatter); },
                 [&](const gpu::SortSchedule&) { EmitSort(grid); },
             },
             schedule);
}

// Each piece is one band, which a block takes through all the stages.
void EmitFused(Grid grid, const Kernel& kernel, int64_t band_rows, const std::vector<gpu::StageSchedule>& schedules) {
  Elements& elements = grid.elements();
  loops::Writer& writer = grid.writer();
  const gpu::RowRuns runs = gpu::FindRowRuns(elements.stages(), kernel, grid.indexer());
  std::vector<Expr> locals;
  for (const auto& [value, size] : kernel.locals) {
    locals.push_back(grid.Shared(grid.module().type(value).dtype, band_rows * size));
  }
  const Expr bands = CeilDivide(elements.Number(runs.length), band_rows);
  grid.ForPieces(elements.Number(runs.count) * bands, [&](const Expr& piece) {
    const gpu::Band band(runs, band_rows, grid.indexer());
    elements.Bind(band.run, writer.Let(piece / bands, "run"));
    elements.Bind(band.number, writer.Let(piece % bands, "band"));
    if (!band.height.constant()) {
      elements.Bind(band.height, writer.Let(loops::Min(band_rows, elements.Number(runs.length - band.top)), "height"));
    }
    for (auto local = locals.begin(); const auto& [value, size] : kernel.locals) {
      elements.SetLocal(value, *local++, (band.run * runs.length + band.top) * size);
    }
    for (size_t i = 0; i < kernel.parts.size(); ++i) {
      EmitStage(grid.OneBlock(), *kernel.parts[i].stage, band.BoxOf(kernel.parts[i]), schedules[i]);
      grid.Barrier();
    }
  });
}

}  // namespace

KernelFunction EmitKernel(const Plan& plan, const Kernel& kernel, const Pass& pass, bool for_one_block,
                          FunctionPool& functions) {
  const gpu::KernelSchedule& schedule = pass.ScheduleOf(plan, kernel);
  loops::KernelWriter frame(*plan.stages, kernel);
  frame.elements().set_for_cuda();
  LaunchNeeds needs;
  Grid grid(frame.elements(), needs);
  if (!for_one_block) {
    const Expr block = frame.writer().Parameter({}, "block");
    grid.Spread(block, frame.writer().Parameter({}, "blocks"));
  }
  if (const int64_t parts = pass.PartsInWorkspace(schedule); parts > 0) {
    grid.Split(parts, frame.writer().Parameter(loops::kBytes, "workspace"), pass.is_finishing);
  }
  const loops::Function function = frame.Write([&](bool is_stretched) {
    const std::vector<gpu::StageSchedule>& stages = is_stretched ? schedule.stretched_stages : schedule.stages;
    if (kernel.is_fused()) return EmitFused(grid, kernel, schedule.band_rows, stages);
    const Stage& stage = *kernel.parts[0].stage;
    EmitStage(grid, stage, {grid.indexer().Extents(stage.domain())}, stages[0]);
  });
  CHECK(needs.shared_bytes <= gpu::SharedBytes(plan.module(), kernel, schedule))
      << "the kernel uses more shared memory than its plan was verified for";
  const std::vector<Expr> parameters(function.parameters.end() - std::ssize(frame.arguments()),
                                     function.parameters.end());
  return {functions.AddDeviceFunction(function), frame.arguments(), parameters, needs};
}

}  // namespace fgc::cuda
