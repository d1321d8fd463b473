#include "backends/cuda/scatter_sort.h"

#include <algorithm>
#include <optional>

#include "compiler/ir/core_ops.h"

namespace fgc::cuda {
namespace {

class ScatterWriter {
 public:
  explicit ScatterWriter(const Grid& grid)
      : grid_(grid),
        elements_(grid.elements()),
        writer_(grid.writer()),
        root_(grid.root()),
        op_(*grid.module().definition(root_)) {
    const Index table = grid.indexer().Extents(ScatterOp(op_).indices);
    const Index extents = grid.indexer().Extents(root_);
    rows_ = table[0];
    destinations_.assign(extents.begin(), extents.begin() + *table[1].constant());
    row_shape_.assign(extents.begin() + std::ssize(destinations_), extents.end());
    combiner_ = ScatterOp(op_).combiner;
  }

  void Emit(const gpu::ScatterSchedule& schedule) {
    if (rows_ * Product(destinations_) * Product(row_shape_) == 0) return;
    if (schedule.is_atomic) return EmitAtomic();
    EmitInOrder(schedule);
  }

 private:
  Expr Destination(const Polynomial& row) {
    Expr place = 0;
    for (int64_t axis = 0; axis < std::ssize(destinations_); ++axis) {
      place = place * elements_.Number(destinations_[axis]) +
              elements_.GetClamped(ScatterOp(op_).indices, {row, axis}, destinations_[axis]);
    }
    return place;
  }

  Expr Element(const Polynomial& row, const Polynomial& column) {
    return elements_.Get(ScatterOp(op_).rows, Interleave({0}, {row}, grid_.indexer().Delinearize(column, row_shape_)));
  }

  // One thread adds each element.
  void EmitAtomic() {
    const Index extents{rows_, Product(row_shape_)};
    const Expr total = elements_.Number(Product(extents));
    grid_.ForPieces(CeilDivide(total, kBlockThreads), [&](const Expr& piece) {
      const Expr at = writer_.Let(piece * kBlockThreads + Grid::Thread(), "at");
      writer_.If(loops::Less(at, total), [&] {
        const Index index = grid_.indexer().Delinearize(elements_.Bound(Product(extents), at), extents);
        const Expr element = Element(index[0], index[1]);
        const Polynomial offset =
            elements_.Bound(Product(destinations_), Destination(index[0])) * extents[1] + index[1];
        writer_.Do("fgc_atomic_add", {elements_.AddressOf(root_, offset), element});
      });
    });
  }

  // Each run of a destination's columns belongs to one warp, which looks through all the indices and applies its own
  // rows in their order. So the last write wins, and a sum of floats is the same on every run.
  void EmitInOrder(const gpu::ScatterSchedule& schedule) {
    const auto at_least_one = [](const Expr& count) { return loops::Apply(OpKind::kMax, {count, 1}); };
    const Expr runs = at_least_one(CeilDivide(elements_.Number(Product(row_shape_)), schedule.columns));
    const Expr owners = at_least_one(loops::Min(loops::Min(CeilDivide(elements_.Number(rows_), schedule.rows_of_a_warp),
                                                           elements_.Number(Product(destinations_))),
                                                Expr(schedule.most_warps) / runs));
    const Expr lane = writer_.Let(Grid::Thread() % kWarpLanes, "lane");
    grid_.ForPieces(CeilDivide(owners * runs, kWarps), [&](const Expr& piece) {
      const auto [owner, run] = grid_.Divide(piece * kWarps + Grid::Thread() / kWarpLanes, writer_.Let(runs, "runs"));
      const Expr count = writer_.Let(owners, "owners");
      writer_.For(0, elements_.Number(rows_), kWarpLanes * schedule.indices_of_a_lane, [&](const Expr& start) {
        // All the reads come before any is used, so that they wait for memory together.
        const Expr marks = writer_.Variable(0, "marks");
        grid_.Unrolled(schedule.indices_of_a_lane, [&](const Expr& turn) {
          const Expr row = writer_.Let(start + turn * kWarpLanes + lane, "row");
          const Expr found = writer_.Let(Destination(grid_.Clamped(row, rows_)), "found");
          const Expr is_own =
              loops::Less(row, elements_.Number(rows_)) & loops::Equal(grid_.Divide(found, count).second, owner);
          writer_.Assign(marks, marks + loops::Call("fgc_bit", {}, {is_own, turn}));
        });
        ForMarkedRows(marks, start, [&](const Expr& row) {
          ApplyRun(elements_.Bound(rows_, row), run * schedule.columns + lane, schedule.columns / kWarpLanes);
        });
      });
    });
  }

  // Bit k of a lane's marks stands for the row that lies k times 32 after the lane's first. The whole warp visits each.
  void ForMarkedRows(const Expr& marks, const Expr& start, absl::FunctionRef<void(const Expr& row)> visit) {
    const auto lanes_where = [](const Expr& condition) { return loops::Call("fgc_lanes_where", {}, {condition}); };
    const Expr first = writer_.Variable(start, "first");
    const Expr left = writer_.Variable(lanes_where(loops::Less(0, marks)), "left");
    writer_.While(loops::Less(0, left), [&] {
      const Expr own = writer_.Variable(lanes_where(loops::Less(0, marks % 2)), "own");
      writer_.While(loops::Less(0, own), [&] {
        const Expr row = writer_.Let(first + loops::Call("fgc_first_lane", {}, {own}), "row");
        writer_.Assign(own, own & (own - 1));
        visit(row);
      });
      writer_.Assign(marks, marks / 2);
      writer_.Assign(first, first + kWarpLanes);
      writer_.Assign(left, lanes_where(loops::Less(0, marks)));
    });
  }

  // A lane has every 32nd column. It reads them all before it stores any, since a store would hold up the next read.
  void ApplyRun(const Polynomial& row, const Expr& first, int64_t count) {
    const Polynomial width = Product(row_shape_);
    if (width.constant()) count = std::min(count, CeilDivide(*width.constant(), kWarpLanes));
    const Polynomial start = elements_.Bound(Product(destinations_), writer_.Let(Destination(row), "to")) * width;
    const Expr held = writer_.Array(grid_.module().type(root_).dtype, count, "held");
    const auto for_columns = [&](absl::FunctionRef<void(const Expr& place, const Polynomial& column)> visit) {
      grid_.Unrolled(count, [&](const Expr& turn) {
        const Expr column = writer_.Let(first + turn * kWarpLanes, "column");
        writer_.If(loops::Less(column, elements_.Number(width)),
                   [&] { visit(At(held, turn), elements_.Bound(width, column)); });
      });
    };
    for_columns([&](const Expr& place, const Polynomial& column) {
      const Expr element = Element(row, column);
      const Expr old = loops::Load(elements_.AddressOf(root_, start + column));
      writer_.Assign(place, combiner_ ? elements_.Combine(*combiner_, {old, element}) : element);
    });
    for_columns([&](const Expr& place, const Polynomial& column) { elements_.Store(root_, start + column, place); });
  }

  const Grid& grid_;
  Elements& elements_;
  loops::Writer& writer_;
  ValueId root_;
  const Op& op_;
  Polynomial rows_;
  Index destinations_;
  Index row_shape_;
  std::optional<OpKind> combiner_;
};

}  // namespace

void EmitScatter(const Grid& grid, const gpu::ScatterSchedule& schedule) { ScatterWriter(grid).Emit(schedule); }

void EmitSort(Grid grid) {
  Elements& elements = grid.elements();
  const Op& op = *grid.module().definition(grid.root());
  const ValueId keys = SortOp(op).input;
  const Index extents = grid.indexer().Extents(keys);
  const Polynomial count = grid.indexer().Extents(grid.root()).back();
  const Polynomial rows = Product(std::span(extents).first(extents.size() - 1));
  const Expr scratch = grid.Shared(DType::kI64, kWarps);
  grid.ForPieces(elements.Number(rows), [&](const Expr& piece) {
    const Polynomial row = elements.Bound(rows, piece);
    grid.writer().Do("fgc_sort", {elements.AddressOf(elements.stages().Storage(keys), row * extents.back()),
                                  elements.Number(extents.back()), int64_t{SortOp(op).descending},
                                  elements.AddressOf(grid.root(), row * count), elements.Number(count), scratch});
  });
}

}  // namespace fgc::cuda
