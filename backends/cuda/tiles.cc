#include "backends/cuda/tiles.h"

#include <algorithm>

#include "backends/cuda/slices.h"

namespace fgc::cuda {

TiledMatrices::TiledMatrices(const Grid& grid, const Box& box, const gpu::ContractionSchedule& schedule)
    : grid_(grid),
      elements_(grid.elements()),
      writer_(grid.writer()),
      schedule_(schedule),
      matrices_(gpu::FindMatrices(elements_.finder(), box)),
      lanes_(grid.NewLanes(schedule.store_lanes)) {}

Expr TiledMatrices::RowInWorkspace(const Expr& part, const Polynomial& batch, const Expr& row) const {
  return (part * elements_.Number(matrices_.batches) + elements_.Number(batch)) * elements_.Number(matrices_.rows) +
         row;
}

// Neighbouring blocks take neighbouring columns, and so share their rows in L2.
void TiledMatrices::ForTiles(absl::FunctionRef<void(const TilePlace&)> body) const {
  const gpu::Tile& tile = schedule_.tile;
  const Expr down = CeilDivide(elements_.Number(matrices_.rows), tile.rows);
  const Expr across = CeilDivide(elements_.Number(matrices_.columns), tile.columns);
  const Expr slices = CeilDivide(elements_.Number(matrices_.depth), tile.depth);
  grid_.ForPieces(elements_.Number(matrices_.batches) * grid_.parts() * down * across, [&](const Expr& piece) {
    const auto [strip, column] = grid_.Divide(piece, across);
    const auto [matrix, row] = grid_.Divide(strip, down);
    const auto [batch, part] = grid_.Divide(matrix, grid_.parts());
    const auto [first, end] = grid_.RangeOfPart(part, slices);
    body({elements_.Bound(matrices_.batches, batch), row, column, part, first, end});
  });
}

Expr TiledMatrices::ReadLanes(const Expr& address) const {
  Expr lanes = writer_.Array(sum_type(), lanes_.count, "part");
  if (lanes_.count == 1) {
    writer_.Assign(loops::Load(lanes), loops::Load(address));
  } else {
    writer_.Do("fgc_load_quad", {lanes, address, 0});
  }
  return lanes;
}

void TiledMatrices::AddLanes(const Expr& sums, const Expr& more) const {
  grid_.Unrolled(lanes_.count, [&](const Expr& lane) {
    writer_.Assign(At(sums, lane), elements_.Combine(OpKind::kAdd, {At(sums, lane), At(more, lane)}));
  });
}

Expr TiledMatrices::AddGroups(const Expr& shared, const Expr& row, const Expr& group) const {
  const auto read = [&](const Expr& which) {
    return ReadLanes(Swizzled(shared, schedule_.tile.columns, which * schedule_.tile.rows + row, group * lanes_.count));
  };
  Expr sums = read(0);
  grid_.Unrolled(schedule_.partial_tiles() - 1, [&](const Expr& other) { AddLanes(sums, read(other + 1)); });
  return sums;
}

void TiledMatrices::ApplyEpilogue(const Index& index, const Expr& sums, const Expr& results) const {
  const Index of_root = elements_.finder().RootIndex(index);
  grid_.ForElements(grid_.root(), of_root, lanes_, [&](const Expr& lane) {
    elements_.SetAnchor(At(sums, lane));
    writer_.Assign(At(results, lane), elements_.Get(grid_.root(), of_root));
  });
}

void TiledMatrices::StoreRoot(const Index& index, const Expr& results) const {
  grid_.StoreLanes(grid_.root(), grid_.indexer().Offset(elements_.finder().stage().anchor, index), lanes_, results);
}

// A thread computes a few groups of lanes before it stores any, so that their reads need not wait for one another.
void TiledMatrices::Finish(const TilePlace& place, const Expr& shared) const {
  constexpr int64_t kMostAtOnce = 4;
  const gpu::Tile& tile = schedule_.tile;
  const int64_t in_a_row = tile.columns / lanes_.count;
  const int64_t at_once = std::min(kMostAtOnce, CeilDivide(tile.rows * in_a_row, kBlockThreads));
  using Visitor = absl::FunctionRef<void(const Expr& turn, const Expr& row, const Expr& group, const Expr& whole_row,
                                         const Expr& whole_group)>;
  const auto for_groups = [&](const Expr& first, Visitor visit) {
    grid_.Unrolled(at_once, [&](const Expr& turn) {
      const auto [row, group] = grid_.Deal(first + turn, in_a_row);
      const Expr whole_row = writer_.Let(place.down * tile.rows + row, "row");
      const Expr whole_group = writer_.Let(place.across * in_a_row + group, "column");
      const bool is_whole = tile.rows * in_a_row % (at_once * kBlockThreads) == 0;
      writer_.If((is_whole ? loops::True() : loops::Less(row, tile.rows)) &
                     grid_.IsInside(whole_row, {}, matrices_.rows, tile.rows) &
                     grid_.IsInside(whole_group, lanes_, matrices_.columns, tile.columns),
                 [&] { visit(turn, row, group, whole_row, whole_group); });
    });
  };
  const auto index_of = [&](const Expr& row, const Expr& group) {
    const Polynomial bound_row = elements_.Bound(matrices_.rows, row);
    return matrices_.index(place.batch, bound_row, grid_.Positions(matrices_.columns, lanes_, group));
  };
  const auto to_workspace = [&](const Expr& first) {
    for_groups(
        first, [&](const Expr&, const Expr& row, const Expr& group, const Expr& whole_row, const Expr& whole_group) {
          const Expr sums = AddGroups(shared, row, group);
          const Expr start =
              loops::Address(grid_.Workspace(sum_type()),
                             RowInWorkspace(place.part, place.batch, whole_row) * elements_.Number(matrices_.columns));
          if (lanes_.count == 1) return writer_.Assign(At(start, whole_group), loops::Load(sums));
          writer_.Do("fgc_store_quad", {sums, start, whole_group});
        });
  };
  const auto to_root = [&](const Expr& first) {
    const Expr results = writer_.Array(grid_.module().type(grid_.root()).dtype, at_once * lanes_.count, "results");
    for_groups(first, [&](const Expr& turn, const Expr& row, const Expr& group, const Expr& whole_row,
                          const Expr& whole_group) {
      ApplyEpilogue(index_of(whole_row, whole_group), AddGroups(shared, row, group),
                    loops::Address(results, turn * lanes_.count));
    });
    for_groups(first, [&](const Expr& turn, const Expr&, const Expr&, const Expr& whole_row, const Expr& whole_group) {
      StoreRoot(index_of(whole_row, whole_group), loops::Address(results, turn * lanes_.count));
    });
  };
  grid_.Barrier();
  using Turn = absl::FunctionRef<void(const Expr&)>;
  writer_.For(0, CeilDivide(tile.rows * in_a_row, kBlockThreads), at_once,
              grid_.parts() > 1 ? Turn(to_workspace) : Turn(to_root), 1);
  grid_.Barrier();
}

void TiledMatrices::FinishParts(absl::FunctionRef<void(const Expr&, const Expr&, PartReader)> add_up) const {
  const Polynomial total = matrices_.results();
  const Expr groups = elements_.Number(total.Split(lanes_.count).first);
  grid_.ForPieces(CeilDivide(groups, kBlockThreads), [&](const Expr& piece) {
    const Expr group = writer_.Let(piece * kBlockThreads + Grid::Thread(), "at");
    writer_.If(loops::Less(group, groups), [&] {
      const Index extents{matrices_.batches, matrices_.rows, matrices_.columns.Split(lanes_.count).first};
      const Index at = grid_.indexer().Delinearize(elements_.Bound(Product(extents), group), extents);
      const Expr sums = grid_.Zeros(sum_type(), lanes_.count, "sums");
      add_up(sums, writer_.Let(RowInWorkspace(0, at[0], elements_.Number(at[1])), "row"), [&](const Expr& part) {
        return ReadLanes(loops::Address(grid_.Workspace(sum_type()), (part * groups + group) * lanes_.count));
      });
      const Index index = matrices_.index(at[0], at[1], at[2] * lanes_.count + lanes_.variable);
      const Expr results = writer_.Array(grid_.module().type(grid_.root()).dtype, lanes_.count, "results");
      ApplyEpilogue(index, sums, results);
      StoreRoot(index, results);
    });
  });
}

}  // namespace fgc::cuda
