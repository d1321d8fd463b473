// The blocks of threads that share a stage, and the few ways in which every kind of stage uses them.
#pragma once

#include <cstdint>

#include "backends/cuda/support/status.h"
#include "backends/loops/elements.h"
#include "compiler/schedule/gpu/geometry.h"

namespace fgc::cuda {

using gpu::Box;
using gpu::kBlockThreads;
using gpu::kVectorLanes;
using gpu::kWarpLanes;
using gpu::kWarps;
using loops::Elements;
using loops::Expr;

static_assert(kBlockThreads == FGC_BLOCK_THREADS);

// A thread's neighbouring elements. Four that are adjacent and aligned in memory move as one.
struct Lanes {
  int64_t count = 1;
  Polynomial variable;
};

// What a kernel needs in order to be launched.
struct LaunchNeeds {
  Expr blocks = 1;  // It is right with any number, and has work for this many.
  int64_t shared_bytes = 0;
};

class Grid {
 public:
  // It starts as one block on its own.
  Grid(Elements& elements, LaunchNeeds& needs) : elements_(elements), needs_(needs) {}
  // From now on it has `blocks` blocks, of which the one that runs the code is number `block`.
  void Spread(Expr block, Expr blocks);
  // The stage's sum has so many parts, which meet in the workspace. The launch that adds them up is finishing.
  void Split(int64_t parts, Expr workspace, bool is_finishing);
  // For the work on one piece.
  Grid OneBlock() const;

  Elements& elements() const { return elements_; }
  Indexer& indexer() const { return elements_.indexer(); }
  loops::Writer& writer() const { return elements_.writer(); }
  const Module& module() const { return elements_.stages().module(); }
  int64_t parts() const { return parts_; }
  bool is_finishing() const { return is_finishing_; }
  Expr Workspace(DType dtype) const { return loops::PointerTo(workspace_, dtype); }
  // Of the present stage.
  ValueId root() const { return elements_.finder().stage().root; }

  // The indexer orders the terms of an address by when it first met their symbols. These have it meet the dynamic
  // extents and the band's position before any of the stage's loop variables, so the terms that a block shares stay
  // together.
  void MeetSharedSymbols(const gpu::BoxedCopy& boxed) const { gpu::ReadsOfCopy(elements_.finder(), boxed); }
  void MeetSharedSymbols(int operand, const Box& box) const { gpu::ReadsOfOperand(elements_.finder(), operand, box); }

  static Expr Thread() { return loops::Call("fgc_thread", {}, {}); }
  void Barrier() const { writer().Do("__syncthreads", {}); }
  // An array in shared memory. Arrays that a copy of the grid makes do not count against the original, so later ones
  // reuse their memory.
  Expr Shared(DType dtype, int64_t count);

  // Each block takes pieces in turn, so all its threads go round equally often.
  void ForPieces(const Expr& count, absl::FunctionRef<void(const Expr& piece)> body) const;
  void Unrolled(int64_t count, absl::FunctionRef<void(const Expr&)> body) const;
  void ForParts(absl::FunctionRef<void(const Expr& part)> body) const;
  // The first and the end of one part's share of so many steps.
  std::pair<Expr, Expr> RangeOfPart(const Expr& part, const Expr& steps) const;
  // The quotient and the remainder of an index.
  std::pair<Expr, Expr> Divide(const Expr& index, const Expr& extent) const;
  // The row and the column that this thread takes in one turn, when the block goes through a matrix of this width.
  std::pair<Expr, Expr> Deal(const Expr& turn, int64_t width) const;
  // An array in registers.
  Expr Zeros(DType dtype, int64_t count, std::string_view hint) const;

  Lanes NewLanes(int64_t count) const { return {count, indexer().Variable(count)}; }
  // The positions below `extent` of the lanes in a group.
  Polynomial Positions(const Polynomial& extent, const Lanes& lanes, const Expr& group) const;
  // Whether a group is below the extent. That needs no test if it is part of a tile that divides the extent.
  Expr IsInside(const Expr& group, const Lanes& lanes, const Polynomial& extent, int64_t tile) const;
  // The position, or the last one if it lies beyond the extent, so that a read needs no branch.
  Polynomial Clamped(const Expr& position, const Polynomial& extent) const;
  void ForLanes(const Lanes& lanes, absl::FunctionRef<void(const Expr& lane)> body) const;
  // Calls `body` for each lane, once the reads that it will make of an element of `value` have been made for all of
  // them.
  void ForElements(ValueId value, const Index& index, const Lanes& lanes,
                   absl::FunctionRef<void(const Expr& lane)> body) const;

  // `held` has an element for each lane.
  void StoreLanes(ValueId storage, const Polynomial& offset, const Lanes& lanes, const Expr& held) const;

 private:
  // Moves the lanes by a function such as `fgc_load_quad`, if they are adjacent and aligned.
  bool MoveQuad(std::string function, ValueId storage, const Polynomial& offset, const Lanes& lanes,
                absl::FunctionRef<Expr()> held) const;

  Elements& elements_;

  LaunchNeeds& needs_;
  Expr block_ = 0;
  Expr blocks_ = 1;
  int64_t shared_used_ = 0;
  int64_t parts_ = 1;
  Expr workspace_;
  bool is_finishing_ = false;
};

inline Expr At(const Expr& array, const Expr& position) { return loops::Load(loops::Address(array, position)); }

}  // namespace fgc::cuda
