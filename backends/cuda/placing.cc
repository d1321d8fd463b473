#include "backends/cuda/placing.h"

#include <algorithm>
#include <optional>

#include "compiler/ir/core_ops.h"

namespace fgc::cuda {
namespace {

class Scatterer {
 public:
  Scatterer(const Team& team, const Stage& stage)
      : team_(team),
        elements_(team.elements()),
        writer_(team.writer()),
        root_(stage.root),
        op_(*team.module().definition(root_)) {
    const Index table = team.indexer().Extents(ScatterOp(op_).indices);
    const Index extents = team.indexer().Extents(root_);
    rows_ = table[0];
    places_.assign(extents.begin(), extents.begin() + *table[1].constant());
    row_shape_.assign(extents.begin() + std::ssize(places_), extents.end());
    combiner_ = ScatterOp(op_).combiner;
  }

  void Emit() {
    if (rows_ * Product(places_) * Product(row_shape_) == 0) return;
    const DType dtype = team_.module().type(root_).dtype;
    combiner_ == OpKind::kAdd && (dtype == DType::kI32 || dtype == DType::kI64) ? EmitAtomic() : EmitInOrder();
  }

 private:
  Expr Destination(const Polynomial& row) {
    Expr place = 0;
    for (int64_t axis = 0; axis < std::ssize(places_); ++axis) {
      place = place * elements_.Number(places_[axis]) +
              elements_.GetClamped(ScatterOp(op_).indices, {row, axis}, places_[axis]);
    }
    return place;
  }

  // The offset to write, and what to write there.
  std::pair<Polynomial, Expr> Element(const Polynomial& row, const Expr& destination, const Polynomial& column) {
    const Expr element =
        elements_.Get(ScatterOp(op_).rows, Interleave({0}, {row}, team_.indexer().Delinearize(column, row_shape_)));
    return {elements_.Bound(Product(places_), destination) * Product(row_shape_) + column, element};
  }

  // Integers give the same sum in any order.
  void EmitAtomic() {
    const Index extents{rows_, Product(row_shape_)};
    const Expr total = elements_.Number(Product(extents));
    team_.ForPieces(CeilDivide(total, kBlockThreads), [&](const Expr& piece) {
      const Expr at = writer_.Let(piece * kBlockThreads + Team::Thread(), "at");
      writer_.If(loops::Less(at, total), [&] {
        const Index index = team_.indexer().Delinearize(elements_.Bound(Product(extents), at), extents);
        const auto [offset, element] = Element(index[0], Destination(index[0]), index[1]);
        writer_.Do("fgc_atomic_add", {elements_.AddressOf(root_, offset), element});
      });
    });
  }

  // Each destination belongs to one warp, which looks through all the indices, 32 at a time, and applies its own rows
  // in their order. So the last write wins, and a sum of floats is the same on every run.
  void EmitInOrder() {
    constexpr int64_t kRowsOfAWarp = 8;
    const int64_t pieces = std::min({CeilDivide(team_.Typical(rows_), kRowsOfAWarp * kWarps),
                                     CeilDivide(team_.Typical(Product(places_)), kWarps), team_.multiprocessors()});
    const Expr lane = writer_.Let(Team::Thread() % kWarpLanes, "lane");
    team_.ForPieces(pieces, [&](const Expr& piece) {
      const Expr warp = writer_.Let(piece * kWarps + Team::Thread() / kWarpLanes, "warp");
      writer_.For(0, elements_.Number(rows_), kWarpLanes, [&](const Expr& start) {
        const Expr found = writer_.Variable(-1, "found");
        writer_.If(loops::Less(start + lane, elements_.Number(rows_)),
                   [&] { writer_.Assign(found, Destination(elements_.Bound(rows_, start + lane))); });
        const Expr own = writer_.Variable(
            loops::Call("fgc_lanes_where", {}, {loops::Equal(found % (pieces * kWarps), warp)}), "own");
        writer_.While(loops::Less(0, own), [&] {
          const Expr next = writer_.Let(loops::Call("fgc_first_lane", {}, {own}), "next");
          const Expr destination = writer_.Let(loops::Call("fgc_from_lane", {}, {found, next}), "to");
          writer_.Assign(own, own & (own - 1));
          writer_.For(lane, elements_.Number(Product(row_shape_)), kWarpLanes, [&](const Expr& column) {
            const auto [offset, element] = Element(elements_.Bound(rows_, start + next), destination,
                                                   elements_.Bound(Product(row_shape_), column));
            elements_.Store(root_, offset, element, combiner_);
          });
        });
      });
    });
  }

  const Team& team_;
  Elements& elements_;
  loops::Writer& writer_;
  ValueId root_;
  const Op& op_;
  Polynomial rows_;
  Index places_;
  Index row_shape_;
  std::optional<OpKind> combiner_;
};

}  // namespace

void EmitScatter(const Team& team, const Stage& stage) { Scatterer(team, stage).Emit(); }

void EmitSort(Team team, const Stage& stage) {
  Elements& elements = team.elements();
  const Op& op = *team.module().definition(stage.root);
  const ValueId keys = op.operands[0];
  const Index extents = team.indexer().Extents(keys);
  const Polynomial count = team.indexer().Extents(stage.root).back();
  const Polynomial rows = Product(std::span(extents).first(extents.size() - 1));
  const Expr scratch = team.Shared(DType::kI64, kWarps);
  team.ForPieces(elements.Number(rows), [&](const Expr& piece) {
    const Polynomial row = elements.Bound(rows, piece);
    team.writer().Do("fgc_sort", {elements.AddressOf(elements.stages().Storage(keys), row * extents.back()),
                                  elements.Number(extents.back()), int64_t{SortOp(op).descending},
                                  elements.AddressOf(stage.root, row * count), elements.Number(count), scratch});
  });
}

}  // namespace fgc::cuda
