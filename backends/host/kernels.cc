#include "backends/host/kernels.h"

#include <optional>

#include "backends/host/contraction.h"
#include "backends/host/reduction.h"
#include "backends/host/stage_loops.h"

namespace fgc::host {
namespace {

void EmitStage(LoopNest& nest, const Stage& stage, const Row& row, Library& library) {
  nest.elements().BeginStage(stage);
  switch (stage.kind) {
    case Stage::Kind::kContract:
      return EmitContraction(nest, stage, row, library);
    case Stage::Kind::kReduce:
      return EmitReduction(nest, stage, row);
    case Stage::Kind::kConcat:
      return EmitConcat(nest, stage);
    case Stage::Kind::kScan:
      return EmitScan(nest, stage);
    case Stage::Kind::kSort:
      return EmitSort(nest, stage);
    case Stage::Kind::kWrite:
      return EmitWrite(nest, stage);
    case Stage::Kind::kScalar:
    case Stage::Kind::kMap:
      return EmitMap(nest, stage, row);
  }
}

void EmitRows(LoopNest& nest, const Kernel& kernel, Library& library) {
  Elements& elements = nest.elements();
  const auto extents = [&](const Kernel::Part& part) {
    return Pick(elements.indexer().Extents(part.stage->domain()), part.row_axes);
  };
  const Index rows{Product(extents(kernel.parts[0]))};
  nest.ForEach(rows, [&](const Index& row) {
    for (const auto& [value, size] : kernel.locals) {
      const DType dtype = elements.stages().module().type(value).dtype;
      elements.SetLocal(value, elements.writer().Array(dtype, size, "row"), row[0] * size);
    }
    for (const Kernel::Part& part : kernel.parts) {
      EmitStage(nest, *part.stage, {part.row_axes, elements.indexer().Delinearize(row[0], extents(part))}, library);
    }
  });
}

}  // namespace

KernelFunction EmitKernel(const Stages& stages, const Kernel& kernel, const Target& target, Library& library) {
  loops::KernelWriter frame(stages, kernel);
  std::optional<Share> share;
  if (kernel.parallel) {
    share = {frame.writer().Parameter(loops::Type::Of(loops::Type::Form::kThread), "thread"), kernel.balanced};
  }
  const loops::Function function = frame.Write([&] {
    LoopNest nest(frame.elements(), target, share);
    kernel.parts.size() == 1 ? EmitStage(nest, *kernel.parts[0].stage, {}, library) : EmitRows(nest, kernel, library);
  });
  return {library.Add("kernel", function), frame.arguments()};
}

}  // namespace fgc::host
