// Brings the operands of a tile into shared memory, a slice at a time, while earlier slices are multiplied.
#pragma once

#include <functional>
#include <span>
#include <vector>

#include "backends/cuda/grid.h"
#include "compiler/schedule/gpu/operands.h"

namespace fgc::cuda {

// Where an element lies in a matrix of this width in shared memory; see support/slices.cuh.
Expr Swizzled(const Expr& matrix, int64_t width, const Expr& row, const Expr& column);

// One operand. Its elements are computed as they are loaded, so a convolution's windows and padding are never stored.
// Beyond its edges they are zero.
class SliceLoader {
 public:
  // It takes its shared memory from `grid`.
  SliceLoader(Grid& grid, const gpu::Operand& operand, const gpu::OperandLoads& loads, const gpu::SliceShape& shape);

  // Starts to load the slice that is so many slices down the lines and along the levels of one matrix of the batch.
  void Fetch(const Polynomial& batch, const Expr& down, const Expr& along, const Expr& stage) const;
  // Stores what Fetch has left in registers, if anything.
  void Deposit(const Expr& stage) const;
  bool is_async() const { return loads_.is_async; }
  Expr Slice(const Expr& stage) const { return loops::Address(shared_, stage * (shape_.lines * shape_.depth)); }

 private:
  int64_t width() const { return loads_.along_depth ? shape_.depth : shape_.lines; }
  // Visits each group of lanes that this thread loads, with its row in shared memory and its position in the row.
  void ForShare(absl::FunctionRef<void(const Expr& turn, const Expr& row, const Expr& group)> body) const;

  Grid grid_;
  const gpu::Operand& operand_;
  gpu::OperandLoads loads_;
  gpu::SliceShape shape_;
  Lanes lanes_;
  Expr shared_;
  Expr held_;
};

// In the order of the operands. They all use the memory that `grid` has free.
std::vector<SliceLoader> MakeLoaders(Grid grid, const gpu::Matrices& matrices,
                                     const gpu::ContractionSchedule& schedule);

// What is done with each slice, in this order.
struct SliceSteps {
  using Step = std::function<void(const Expr& slice, const Expr& stage)>;

  Step fetch;  // Calls Fetch on each of the loaders.
  // These two are for a unit that works in the background, and may be empty. One comes before the barrier that hands
  // the slice over, and one before the next slice is fetched.
  std::function<void()> release;
  Step start;
  Step use;
};

// A software pipeline over the slices from `first` to `end`. When it ends, the loaders' memory is free for other uses.
void ForSlices(const Grid& grid, std::span<const SliceLoader> loaders, int64_t stages, const Expr& first,
               const Expr& end, const SliceSteps& steps);

}  // namespace fgc::cuda
