// What contractions and attention share: how their tiles are dealt to blocks, and what becomes of a tile's sums.
#pragma once

#include "backends/cuda/grid.h"
#include "compiler/schedule/gpu/operands.h"

namespace fgc::cuda {

// One part of the sum, for one tile of one matrix.
struct TilePlace {
  Polynomial batch;
  Expr down;
  Expr across;
  Expr part;
  Expr first_slice;
  Expr end_slice;
};

class TiledMatrices {
 public:
  TiledMatrices(const Grid& grid, const Box& box, const gpu::ContractionSchedule& schedule);

  const gpu::Matrices& matrices() const { return matrices_; }
  DType sum_type() const { return grid_.module().type(grid_.elements().finder().stage().anchor).dtype; }
  bool is_empty() const { return matrices_.results() == 0; }
  // Counted through all the parts and all the matrices, as the workspace has them.
  Expr RowInWorkspace(const Expr& part, const Polynomial& batch, const Expr& row) const;

  void ForTiles(absl::FunctionRef<void(const TilePlace&)> body) const;
  // Adds up the groups' sums, which lie in shared memory one tile below another. They go through the epilogue, or into
  // the workspace if there are several parts.
  void Finish(const TilePlace& place, const Expr& shared) const;

  // For the launch that follows. `add_up` fills in the whole sums of a thread's lanes, given the row that they have in
  // the first part, and a way to read their sums in any part.
  using PartReader = absl::FunctionRef<Expr(const Expr& part)>;
  void FinishParts(absl::FunctionRef<void(const Expr& sums, const Expr& row, PartReader read)> add_up) const;
  // Adds one array of a thread's lanes to another.
  void AddLanes(const Expr& sums, const Expr& more) const;

 private:
  // A thread's lanes of a matrix, in a new array.
  Expr ReadLanes(const Expr& address) const;
  Expr AddGroups(const Expr& shared, const Expr& row, const Expr& group) const;
  void ApplyEpilogue(const Index& index, const Expr& sums, const Expr& results) const;
  void StoreRoot(const Index& index, const Expr& results) const;

  const Grid& grid_;
  Elements& elements_;
  loops::Writer& writer_;
  const gpu::ContractionSchedule& schedule_;
  gpu::Matrices matrices_;
  Lanes lanes_;
};

}  // namespace fgc::cuda
