#include "backends/cuda/maps.h"

namespace fgc::cuda {
namespace {

// Neighbouring threads take neighbouring elements.
void EmitStraight(const Grid& grid, const gpu::BoxedCopy& boxed, int64_t lane_count) {
  loops::Writer& writer = grid.writer();
  const Polynomial total = Product(boxed.box.extents);
  const Lanes lanes = grid.NewLanes(lane_count);
  const Expr groups = grid.elements().Number(total.Split(lanes.count).first);
  grid.ForPieces(CeilDivide(groups, kBlockThreads), [&](const Expr& piece) {
    const Expr group = writer.Let(piece * kBlockThreads + Grid::Thread(), "at");
    writer.If(loops::Less(group, groups), [&] {
      const Index index =
          boxed.box.place(grid.indexer().Delinearize(grid.Positions(total, lanes, group), boxed.box.extents));
      const Expr held = writer.Array(grid.module().type(boxed.copy.value).dtype, lanes.count, "held");
      grid.ForElements(boxed.copy.value, index, lanes, [&](const Expr& lane) {
        writer.Assign(At(held, lane), grid.elements().Get(boxed.copy.value, index));
      });
      grid.StoreLanes(grid.root(), boxed.copy.destination(index), lanes, held);
    });
  });
}

// A block reads a square along one axis, and writes it along the other.
void EmitTransposing(Grid grid, const gpu::BoxedCopy& boxed, const gpu::Transposition& schedule) {
  constexpr int64_t kSide = kWarpLanes;

  constexpr int64_t kLinesAtOnce = kBlockThreads / kSide;
  Elements& elements = grid.elements();
  loops::Writer& writer = grid.writer();
  const Ints axes{schedule.read_axis, schedule.written_axis};
  const Index sides = Pick(boxed.box.extents, axes);
  const Index others = Pick(boxed.box.extents, OtherAxes(std::ssize(boxed.box.extents), axes));
  const Expr down = CeilDivide(elements.Number(sides[0]), kSide);
  const Expr across = CeilDivide(elements.Number(sides[1]), kSide);
  const Expr square = grid.Shared(grid.module().type(boxed.copy.value).dtype, kSide * schedule.pitch);
  grid.ForPieces(elements.Number(Product(others)) * down * across, [&](const Expr& piece) {
    const Index rest =
        grid.indexer().Delinearize(elements.Bound(Product(others), writer.Let(piece / across / down, "rest")), others);
    const Expr top = writer.Let(piece / across % down * kSide, "top");
    const Expr left = writer.Let(piece % across * kSide, "left");
    for (const bool reads : {true, false}) {
      grid.Unrolled(kSide / kLinesAtOnce, [&](const Expr& turn) {
        const Expr lane = writer.Let(Grid::Thread() % kSide, "lane");
        const Expr line = writer.Let(turn * kLinesAtOnce + Grid::Thread() / kSide, "line");
        const Expr& row = reads ? lane : line;
        const Expr& column = reads ? line : lane;
        writer.If(
            loops::Less(top + row, elements.Number(sides[0])) & loops::Less(left + column, elements.Number(sides[1])),
            [&] {
              const Index index = boxed.box.place(Interleave(
                  axes, {elements.Bound(sides[0], top + row), elements.Bound(sides[1], left + column)}, rest));
              const Expr cell = At(square, row * schedule.pitch + column);
              if (reads) {
                writer.Assign(cell, elements.Get(boxed.copy.value, index));
              } else {
                elements.Store(grid.root(), boxed.copy.destination(index), cell);
              }
            });
      });
      grid.Barrier();
    }
  });
}

}  // namespace

void EmitCopies(const Grid& grid, const Box& box, const std::vector<gpu::CopySchedule>& schedules) {
  const AccessFinder finder = grid.elements().finder();
  ForEachCopy(finder, [&](const ElementCopy& copy, size_t position) {
    const gpu::BoxedCopy boxed = gpu::PlaceInBox(finder, copy, box);
    if (boxed.is_empty()) return;
    grid.MeetSharedSymbols(boxed);
    const gpu::CopySchedule& schedule = schedules[position];
    if (schedule.transposition) return EmitTransposing(grid, boxed, *schedule.transposition);
    EmitStraight(grid, boxed, schedule.lanes);
  });
}

}  // namespace fgc::cuda
