#include "backends/cuda/scatter_sort.h"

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

  // The offset to write, and what to write there.
  std::pair<Polynomial, Expr> Element(const Polynomial& row, const Expr& destination, const Polynomial& column) {
    const Expr element =
        elements_.Get(ScatterOp(op_).rows, Interleave({0}, {row}, grid_.indexer().Delinearize(column, row_shape_)));
    return {elements_.Bound(Product(destinations_), destination) * Product(row_shape_) + column, element};
  }

  // One thread adds each element.
  void EmitAtomic() {
    const Index extents{rows_, Product(row_shape_)};
    const Expr total = elements_.Number(Product(extents));
    grid_.ForPieces(CeilDivide(total, kBlockThreads), [&](const Expr& piece) {
      const Expr at = writer_.Let(piece * kBlockThreads + Grid::Thread(), "at");
      writer_.If(loops::Less(at, total), [&] {
        const Index index = grid_.indexer().Delinearize(elements_.Bound(Product(extents), at), extents);
        const auto [offset, element] = Element(index[0], Destination(index[0]), index[1]);
        writer_.Do("fgc_atomic_add", {elements_.AddressOf(root_, offset), element});
      });
    });
  }

  // Each run of a destination's columns belongs to one warp, which looks through all the indices, 32 at a time, and
  // applies its own rows in their order. So the last write wins, and a sum of floats is the same on every run.
  void EmitInOrder(const gpu::ScatterSchedule& schedule) {
    const auto at_least_one = [](const Expr& count) { return loops::Apply(OpKind::kMax, {count, 1}); };
    const Expr width = elements_.Number(Product(row_shape_));
    const Expr runs = at_least_one(CeilDivide(width, schedule.columns));
    const Expr owners = at_least_one(loops::Min(loops::Min(CeilDivide(elements_.Number(rows_), schedule.rows_of_a_warp),
                                                           elements_.Number(Product(destinations_))),
                                                Expr(schedule.most_warps) / runs));
    const Expr lane = writer_.Let(Grid::Thread() % kWarpLanes, "lane");
    grid_.ForPieces(CeilDivide(owners * runs, kWarps), [&](const Expr& piece) {
      const auto [owner, run] = grid_.Divide(piece * kWarps + Grid::Thread() / kWarpLanes, writer_.Let(runs, "runs"));
      const Expr count = writer_.Let(owners, "owners");
      const Expr end = writer_.Let(loops::Min(width, (run + 1) * schedule.columns), "end");
      writer_.For(0, elements_.Number(rows_), kWarpLanes, [&](const Expr& start) {
        const Expr found = writer_.Variable(-1, "found");
        writer_.If(loops::Less(start + lane, elements_.Number(rows_)),
                   [&] { writer_.Assign(found, Destination(elements_.Bound(rows_, start + lane))); });
        const Expr own = writer_.Variable(
            loops::Call("fgc_lanes_where", {},
                        {loops::Less(-1, found) & loops::Equal(grid_.Divide(found, count).second, owner)}),
            "own");
        writer_.While(loops::Less(0, own), [&] {
          const Expr next = writer_.Let(loops::Call("fgc_first_lane", {}, {own}), "next");
          const Expr destination = writer_.Let(loops::Call("fgc_from_lane", {}, {found, next}), "to");
          writer_.Assign(own, own & (own - 1));
          writer_.For(run * schedule.columns + lane, end, kWarpLanes, [&](const Expr& column) {
            const auto [offset, element] = Element(elements_.Bound(rows_, start + next), destination,
                                                   elements_.Bound(Product(row_shape_), column));
            elements_.Store(root_, offset, element, combiner_);
          });
        });
      });
    });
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
