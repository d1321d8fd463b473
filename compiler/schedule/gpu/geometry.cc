#include "compiler/schedule/gpu/geometry.h"

#include <algorithm>
#include <ranges>
#include <span>

#include "absl/functional/overload.h"
#include "compiler/ir/core_ops.h"

namespace fgc::gpu {
namespace {

// For one stage, whose domain has this dtype.
int64_t ScratchBytes(const StageSchedule& schedule, DType dtype) {
  const auto of_copies = [&](const std::vector<CopySchedule>& copies) {
    int64_t pitch = 0;
    for (const CopySchedule& copy : copies) pitch = std::max(pitch, copy.transposition ? copy.transposition->pitch : 0);
    return kWarpLanes * pitch * ByteSize(dtype);
  };
  const auto of_reduction = [&](const ReductionSchedule& reduction) {
    return reduction.threads.crosses_warps() ? kBlockThreads * ByteSize(dtype) : 0;
  };
  const auto of_scan = [&](const ScanSchedule& scan) {
    return scan.by_block ? kWarps * ByteSize(ScanAccumulator(dtype)) : 0;
  };
  return std::visit<int64_t>(
      absl::Overload{of_copies, of_reduction,
                     [](const ContractionSchedule& contraction) { return TileBytes(contraction); }, of_scan,
                     [](const SortSchedule&) { return kWarps * ByteSize(DType::kI64); },
                     [](const ScatterSchedule&) { return 0; }},
      schedule);
}

}  // namespace

RowRuns FindRowRuns(const Stages& stages, const Kernel& kernel, Indexer& indexer) {
  const auto row_extents = [&](const Kernel::Part& part) {
    return Pick(indexer.Extents(part.stage->domain()), part.row_axes);
  };
  RowRuns runs{.length = Product(row_extents(kernel.parts[0]))};
  for (const Kernel::Part& part : kernel.parts) {
    if (part.stage->kind != Stage::Kind::kContract) continue;
    const Index extents = row_extents(part);
    runs.are_aligned &= !runs.has_contraction || runs.length == extents.back();
    runs.has_contraction = true;
    runs.length = extents.back();
    runs.count = Product(std::span(extents).first(extents.size() - 1));
  }
  for (const Kernel::Part& part : kernel.parts) {
    const Index extents = indexer.Extents(part.stage->domain());
    const Polynomial terms = Product(AccessFinder(stages, *part.stage, indexer).Summed());
    runs.row_points.push_back(Product(Pick(extents, OtherAxes(std::ssize(extents), part.row_axes))) * terms);
  }
  return runs;
}

Band::Band(const RowRuns& runs, int64_t most_rows, Indexer& indexer)
    : indexer(indexer), run_length(runs.length), run(indexer.Variable(runs.count)) {
  const auto [whole_bands, left_over] = runs.length.Split(most_rows);
  number = indexer.Variable(left_over == 0 ? whole_bands : runs.length);
  top = number * most_rows;
  height = left_over == 0 ? Polynomial(most_rows) : indexer.Variable(most_rows + 1);
}

Box Band::BoxOf(const Kernel::Part& part) const {
  const Ints axes = part.row_axes;
  Box box{indexer.Extents(part.stage->domain())};
  const Index rows = Pick(box.extents, axes);
  for (const int64_t axis : axes) box.extents[axis] = axis == axes.back() ? height : 1;
  box.place = [band = *this, axes, rows](Index index) {
    const Polynomial in_run = band.top + index[axes.back()];
    // If the last row axis is the run, its index needs no division.
    const bool ends_in_run = rows.back() == band.run_length;
    Index row = band.indexer.Delinearize(ends_in_run ? band.run : band.run * band.run_length + in_run,
                                         std::span(rows).first(rows.size() - (ends_in_run ? 1 : 0)));
    if (ends_in_run) row.push_back(in_run);
    for (size_t i = 0; i < axes.size(); ++i) index[axes[i]] = row[i];
    return index;
  };
  return box;
}

BoxedCopy PlaceInBox(const AccessFinder& finder, const ElementCopy& copy, const Box& box) {
  Indexer& indexer = finder.indexer();
  const Box whole{indexer.Extents(copy.value)};
  const Box& own = finder.stage().kind == Stage::Kind::kMap ? box : whole;
  if (own.extents != whole.extents || Product(own.extents) == 0) return {copy, own};
  const ElementCopy peeled = PeelReshapes(finder, copy);
  return {peeled, peeled.value == copy.value ? own : Box{indexer.Extents(peeled.value)}};
}

PointReads ReadsOfCopy(const AccessFinder& finder, const BoxedCopy& boxed) {
  PointReads reads{finder.indexer().Variables(boxed.box.extents)};
  reads.memory = finder.OfElement(boxed.copy.value, boxed.box.place(reads.kept)).memory;
  return reads;
}

PointReads ReadsOfOperand(const AccessFinder& finder, int operand, const Box& box) {
  PointReads reads{finder.indexer().Variables(box.extents), finder.indexer().Variables(finder.Summed())};
  reads.memory = finder.OfOperand(operand, box.place(reads.kept), reads.summed).memory;
  return reads;
}

Polynomial Innermost(const Index& variables) {
  for (const Polynomial& variable : variables | std::views::reverse) {
    if (variable != 0) return variable;
  }
  return 0;
}

Strides StridesAlong(const Indexer& indexer, const std::vector<Access>& reads, const Polynomial& variable) {
  Strides strides;
  if (variable == 0) return strides;
  for (const Access& access : reads) {
    const std::optional<Polynomial> stride = indexer.Stride(access.offset, SymbolOf(variable));
    if (stride == 1) {
      ++strides.adjacent;
    } else if (stride != 0) {
      ++strides.scattered;
    }
  }
  return strides;
}

int64_t LanesFor(const Polynomial& extent, bool wanted) {
  return wanted && extent.Split(kVectorLanes).second == 0 ? kVectorLanes : 1;
}

bool CanScatterAtomically(const Module& module, const Op& scatter) {
  const DType dtype = module.type(scatter.result()).dtype;
  return ScatterOp(scatter).combiner == OpKind::kAdd && (dtype == DType::kI32 || dtype == DType::kI64);
}

// Attention's queries are loaded once, and stay.
std::vector<SliceShape> SliceShapes(const ContractionSchedule& schedule) {
  const Tile& tile = schedule.tile;
  if (schedule.is_attention()) {
    return {{tile.rows, schedule.key_width, 1},
            {tile.depth, schedule.key_width, tile.stages},
            {tile.columns, tile.depth, tile.stages}};
  }
  std::vector<SliceShape> shapes;
  for (const OperandLoads& loads : schedule.loads) {
    shapes.push_back({loads.of_rows ? tile.rows : tile.columns, tile.depth / loads.terms, tile.stages});
  }
  return shapes;
}

int64_t TileBytes(const ContractionSchedule& schedule) {
  int64_t slices = 0;
  for (size_t i = 0; const auto& [lines, depth, stages] : SliceShapes(schedule)) {
    slices += RoundUp(lines * depth * stages * ByteSize(schedule.loads[i++].dtype), kSharedAlignment);
  }
  const int64_t row = schedule.tile.columns + (schedule.is_attention() ? 2 : 0);
  return std::max(slices, schedule.partial_tiles() * schedule.tile.rows * row * ByteSize(schedule.unit.accumulator));
}

// The band's rows come first. The stages run in turn, so they all use the same memory after that.
int64_t SharedBytes(const Module& module, const Kernel& kernel, const KernelSchedule& schedule) {
  int64_t rows = 0;
  for (const auto& [value, size] : kernel.locals) {
    rows += RoundUp(schedule.band_rows * size * ByteSize(module.type(value).dtype), kSharedAlignment);
  }
  int64_t scratch = 0;
  for (const auto* version : {&schedule.stages, &schedule.stretched_stages}) {
    for (size_t i = 0; i < version->size(); ++i) {
      scratch = std::max(scratch, ScratchBytes((*version)[i], module.type(kernel.parts[i].stage->domain()).dtype));
    }
  }
  return rows + scratch;
}

Polynomial WorkspaceBytes(const Stages& stages, const Stage& stage, int64_t parts, Indexer& indexer) {
  Index extents = indexer.Extents(stage.anchor);
  if (stage.kind == Stage::Kind::kAttention) extents.back() = extents.back() + 2;
  return Product(extents) * (parts * ByteSize(stages.module().type(stage.anchor).dtype));
}

}  // namespace fgc::gpu
