#include "backends/cuda/contraction.h"

#include <algorithm>
#include <array>

#include "compiler/ir/core_ops.h"
#include "compiler/ir/core_types.h"

namespace fgc::cuda {
namespace {

constexpr int64_t kQuad = kVectorLanes;

Expr Zero(DType dtype) { return loops::Constant(Tensor::Scalar(dtype, 0)); }

// One operand, whose lines are the result's rows or its columns.
struct Side {
  Ints axes;
  Polynomial lines;
  int64_t tile_lines = 0;
  int64_t thread_lines = 0;
  int64_t pitch = 0;  // From one level of a slice to the next.
  DType dtype = DType::kF32;
  bool lies_along_depth = false;
  Lanes lanes;
  Expr tile;    // Which one, along its lines.
  Expr held;    // This thread's part of the next slice.
  Expr shared;  // The present slice, as [depth, line].

  int64_t threads() const { return tile_lines / thread_lines; }
  // A thread's lines are fours that lie far apart, so that a warp reads whole lines of shared memory.
  Expr Quad(const Expr& thread, const Expr& which) const { return which * threads() + thread; }
};

class TileWriter {
 public:
  TileWriter(const Grid& grid, const Box& box, const gpu::ContractionSchedule& schedule)
      : grid_(grid),
        elements_(grid.elements()),
        indexer_(grid.indexer()),
        writer_(grid.writer()),
        schedule_(schedule),
        tile_(schedule.tile),
        finder_(elements_.finder()),
        stage_(finder_.stage()),
        box_(box),
        op_(*grid.module().definition(stage_.anchor)),
        summed_(finder_.Summed()),
        depth_(Product(summed_)) {
    const LabelRoles roles = Roles(grid.module(), op_);
    batch_axes_ = roles.batch;
    sides_[0] = MakeSide(0, roles.rows, tile_.rows, tile_.thread_rows);
    sides_[1] = MakeSide(1, roles.columns, tile_.columns, tile_.thread_columns);
  }

  // Each piece is one tile of one matrix of the batch.
  void Write() {
    Grid slices = grid_;
    for (Side& side : sides_) side.shared = slices.Shared(side.dtype, tile_.depth * side.pitch);
    const Expr down = CeilDivide(elements_.Number(sides_[0].lines), tile_.rows);
    const Expr across = CeilDivide(elements_.Number(sides_[1].lines), tile_.columns);
    grid_.ForPieces(elements_.Number(Count(batch_axes_)) * down * across, [&](const Expr& piece) {
      batch_ = elements_.Bound(Count(batch_axes_), writer_.Let(piece / across / down, "item"));
      sides_[0].tile = writer_.Let(piece / across % down, "down");
      sides_[1].tile = writer_.Let(piece % across, "across");
      sums_ = writer_.Array(accumulator(), tile_.thread_rows * tile_.thread_columns, "sums");
      grid_.Unrolled(tile_.thread_rows * tile_.thread_columns,
                     [&](const Expr& i) { writer_.Assign(At(sums_, i), Zero(accumulator())); });
      if (depth_ != 0) AddSlices();
      if (tile_.groups() == 1) return FinishFromRegisters();
      FinishAcrossGroups();
    });
  }

 private:
  DType accumulator() const { return schedule_.unit.accumulator; }
  Polynomial Count(const Ints& axes) const { return Product(Pick(box_.extents, axes)); }
  Expr Group() const { return tile_.groups() == 1 ? 0 : Grid::Thread() / tile_.threads(); }
  Expr ThreadAlong(int side) const {
    const Expr in_group = Grid::Thread() % tile_.threads();
    return side == 0 ? in_group / sides_[1].threads() : in_group % sides_[1].threads();
  }

  Side MakeSide(int operand, const Ints& axes, int64_t tile_lines, int64_t thread_lines) const {
    grid_.MeetSharedSymbols(operand, box_);
    return {.axes = axes,
            .lines = Count(axes),
            .tile_lines = tile_lines,
            .thread_lines = thread_lines,
            .pitch = tile_lines + tile_.skew,
            .dtype = operand == 0 ? schedule_.unit.lhs : schedule_.unit.rhs,
            .lies_along_depth = schedule_.loads[operand].along_depth,
            .lanes = grid_.NewLanes(schedule_.loads[operand].lanes)};
  }

  Index DomainIndex(const Polynomial& row, const Polynomial& column) const {
    Index index(box_.extents.size());
    for (const auto& [axes, position] :
         {std::pair(batch_axes_, batch_), std::pair(sides_[0].axes, row), std::pair(sides_[1].axes, column)}) {
      const Index parts = indexer_.Delinearize(position, Pick(box_.extents, axes));
      for (size_t i = 0; i < axes.size(); ++i) index[axes[i]] = parts[i];
    }
    return box_.place(index);
  }

  // Whether a position, counted in steps, is below the extent. That needs no test if the tiles divide it.
  Expr IsInside(const Expr& position, int64_t step, const Polynomial& extent, int64_t tile_extent) const {
    return extent.Split(tile_extent).second == 0 ? loops::True()
                                                 : loops::Less(position * step, elements_.Number(extent));
  }

  // Visits each group of lanes that this thread loads of a slice. A level is a position along the depth. Whichever of
  // the line and the level the lanes go along is counted in whole groups.
  void ForShare(const Side& side,
                absl::FunctionRef<void(const Expr& first_held, const Expr& line, const Expr& level)> body) const {
    const int64_t groups = side.tile_lines * tile_.depth / side.lanes.count;
    const int64_t in_a_run = (side.lies_along_depth ? tile_.depth : side.tile_lines) / side.lanes.count;
    grid_.Unrolled(CeilDivide(groups, kBlockThreads), [&](const Expr& turn) {
      const Expr group = writer_.Let(turn * kBlockThreads + Grid::Thread(), "group");
      const auto [line, level] = side.lies_along_depth ? std::pair(group / in_a_run, group % in_a_run)
                                                       : std::pair(group % in_a_run, group / in_a_run);
      writer_.If(groups < kBlockThreads ? loops::Less(group, groups) : loops::True(),
                 [&] { body(turn * side.lanes.count, line, level); });
    });
  }

  // Computes this thread's part of one operand's slice into registers, with zeros beyond the operand's edges.
  void LoadSlice(int which, const Expr& slice) {
    const Side& side = sides_[which];
    const auto [across, deep] = side.lies_along_depth ? std::pair(Lanes{}, side.lanes) : std::pair(side.lanes, Lanes{});
    ForShare(side, [&](const Expr& first_held, const Expr& local_line, const Expr& local_level) {
      const Expr line = writer_.Let(side.tile * (side.tile_lines / across.count) + local_line, "line");
      const Expr level = writer_.Let(slice * (tile_.depth / deep.count) + local_level, "level");
      const auto hold = [&](const Expr& lane, const Expr& element) {
        writer_.Assign(At(side.held, first_held + lane), element);
      };
      const auto load = [&] {
        const Polynomial position = grid_.Positions(side.lines, across, line);
        const Index kept = which == 0 ? DomainIndex(position, 0) : DomainIndex(0, position);
        const Index lost = indexer_.Delinearize(grid_.Positions(depth_, deep, level), summed_);
        const Index index = finder_.OperandIndex(which, kept, lost);
        grid_.ForElements(op_.operands[which], index, side.lanes,
                          [&](const Expr& lane) { hold(lane, elements_.Get(op_.operands[which], index)); });
      };
      writer_.If(
          IsInside(line, across.count, side.lines, side.tile_lines) & IsInside(level, deep.count, depth_, tile_.depth),
          load, [&] { grid_.ForLanes(side.lanes, [&](const Expr& lane) { hold(lane, Zero(side.dtype)); }); });
    });
  }

  // Moves what LoadSlice left in registers to shared memory.
  void ShareSlice(const Side& side) {
    ForShare(side, [&](const Expr& first_held, const Expr& line, const Expr& level) {
      grid_.ForLanes(side.lanes, [&](const Expr& lane) {
        const Expr at = side.lies_along_depth ? (level * side.lanes.count + lane) * side.pitch + line
                                              : level * side.pitch + line * side.lanes.count + lane;
        writer_.Assign(At(side.shared, at), At(side.held, first_held + lane));
      });
    });
  }

  // For each of its group's levels, a thread reads its lines of both operands, and adds their outer product to its
  // sums.
  void MultiplySlice() {
    const int64_t levels = tile_.depth / tile_.groups();
    grid_.Unrolled(levels, [&](const Expr& step) {
      std::array<Expr, 2> factors;
      for (const int which : {0, 1}) {
        const Side& side = sides_[which];
        factors[which] = writer_.Array(side.dtype, side.thread_lines, which == 0 ? "a" : "b");
        const Expr level = writer_.Let(loops::Address(side.shared, (Group() * levels + step) * side.pitch), "level");
        grid_.Unrolled(side.thread_lines / kQuad, [&](const Expr& quad) {
          grid_.Unrolled(kQuad, [&](const Expr& lane) {
            writer_.Assign(At(factors[which], quad * kQuad + lane),
                           At(level, side.Quad(ThreadAlong(which), quad) * kQuad + lane));
          });
        });
      }
      grid_.Unrolled(tile_.thread_rows, [&](const Expr& i) {
        grid_.Unrolled(tile_.thread_columns, [&](const Expr& j) {
          const Expr sum = At(sums_, i * tile_.thread_columns + j);
          writer_.Assign(sum,
                         loops::Call(schedule_.unit.spelling, sum.type(), {At(factors[0], i), At(factors[1], j), sum}));
        });
      });
    });
  }

  // The next slice is on its way to registers while the present one is multiplied.
  void AddSlices() {
    for (Side& side : sides_) {
      side.held =
          writer_.Array(side.dtype, std::max(side.lanes.count, side.tile_lines * tile_.depth / kBlockThreads), "held");
    }
    const Expr slices = writer_.Let(CeilDivide(elements_.Number(depth_), tile_.depth), "slices");
    const auto turn = [&](const Expr& next) {
      writer_.If(loops::Less(next, slices), [&] {
        for (const int which : {0, 1}) LoadSlice(which, next);
      });
      writer_.If(loops::Less(0, next), [&] { MultiplySlice(); });
      grid_.Barrier();
      writer_.If(loops::Less(next, slices), [&] {
        for (const Side& side : sides_) ShareSlice(side);
        grid_.Barrier();
      });
    };
    writer_.For(0, slices + 1, 1, turn, 1);
  }

  // `place` gives the row and the four columns, within the tile, of each four of `sums_`. Everything is read before
  // anything is stored, so that the reads need not wait for one another.
  void Finish(int64_t quads, absl::FunctionRef<std::pair<Expr, Expr>(const Expr& quad)> place) {
    const Expr results = writer_.Array(grid_.module().type(stage_.root).dtype, quads * kQuad, "results");
    const Polynomial& columns = sides_[1].lines;
    const Lanes together = grid_.NewLanes(schedule_.store_lanes);
    for (const bool computes : {true, false}) {
      grid_.Unrolled(quads, [&](const Expr& quad) {
        const auto [local_row, local_quad] = place(quad);
        const Expr row = writer_.Let(sides_[0].tile * tile_.rows + local_row, "row");
        grid_.Unrolled(kQuad / together.count, [&](const Expr& part) {
          const Expr column = writer_.Let(
              (sides_[1].tile * (tile_.columns / kQuad) + local_quad) * (kQuad / together.count) + part, "column");
          writer_.If(
              IsInside(row, 1, sides_[0].lines, tile_.rows) & IsInside(column, together.count, columns, tile_.columns),
              [&] {
                const Index index =
                    DomainIndex(elements_.Bound(sides_[0].lines, row), grid_.Positions(columns, together, column));
                if (!computes) {
                  return grid_.StoreLanes(stage_.root, indexer_.Offset(stage_.anchor, index), together,
                                          loops::Address(results, quad * kQuad + part));
                }
                const Index of_root = finder_.RootIndex(index);
                grid_.ForElements(stage_.root, of_root, together, [&](const Expr& lane) {
                  const Expr at = quad * kQuad + part + lane;
                  elements_.SetAnchor(At(sums_, at));
                  writer_.Assign(At(results, at), elements_.Get(stage_.root, of_root));
                });
              });
        });
      });
    }
  }

  std::pair<Expr, Expr> OwnPlace(const Expr& quad) const {
    const int64_t in_a_row = tile_.thread_columns / kQuad;
    const Expr row = quad / in_a_row;
    return {sides_[0].Quad(ThreadAlong(0), row / kQuad) * kQuad + row % kQuad,
            sides_[1].Quad(ThreadAlong(1), quad % in_a_row)};
  }

  void FinishFromRegisters() {
    Finish(tile_.thread_rows * tile_.thread_columns / kQuad, [&](const Expr& quad) { return OwnPlace(quad); });
  }

  // The groups' sums meet where the slices were, and each thread then adds up some fours of them.
  void FinishAcrossGroups() {
    const int64_t area = tile_.rows * tile_.columns;
    const Expr parts = Grid(grid_).Shared(accumulator(), tile_.groups() * area);
    grid_.Unrolled(tile_.thread_rows * tile_.thread_columns / kQuad, [&](const Expr& quad) {
      const auto [row, four] = OwnPlace(quad);
      grid_.Unrolled(kQuad, [&](const Expr& lane) {
        writer_.Assign(At(parts, Group() * area + row * tile_.columns + four * kQuad + lane),
                       At(sums_, quad * kQuad + lane));
      });
    });
    grid_.Barrier();
    const int64_t quads = CeilDivide(area / kQuad, kBlockThreads);
    const auto own = [&](const Expr& quad) { return quad * kBlockThreads + Grid::Thread(); };
    writer_.If(loops::Less(Grid::Thread(), area / kQuad), [&] {
      grid_.Unrolled(quads * kQuad, [&](const Expr& i) { writer_.Assign(At(sums_, i), Zero(accumulator())); });
      grid_.Unrolled(tile_.groups(), [&](const Expr& group) {
        grid_.Unrolled(quads * kQuad, [&](const Expr& i) {
          writer_.Assign(At(sums_, i), At(sums_, i) + At(parts, group * area + own(i / kQuad) * kQuad + i % kQuad));
        });
      });
      Finish(quads, [&](const Expr& quad) {
        return std::pair(own(quad) / (tile_.columns / kQuad), own(quad) % (tile_.columns / kQuad));
      });
    });
    grid_.Barrier();
  }

  const Grid& grid_;
  Elements& elements_;
  Indexer& indexer_;
  loops::Writer& writer_;
  const gpu::ContractionSchedule& schedule_;
  const gpu::Tile& tile_;
  AccessFinder finder_;
  const Stage& stage_;
  const Box& box_;
  const Op& op_;
  Index summed_;
  Polynomial depth_;
  Ints batch_axes_;
  std::array<Side, 2> sides_;

  Polynomial batch_;
  Expr sums_;
};

}  // namespace

void EmitContraction(const Grid& grid, const Box& box, const gpu::ContractionSchedule& schedule) {
  if (Product(box.extents) != 0) TileWriter(grid, box, schedule).Write();
}

}  // namespace fgc::cuda
