// The parts of its stages that a GPU's blocks cover, and the shared memory that they need. These are facts and not
// decisions: the scheduler chooses from them, and the emitters find them again, in their own symbols.
#pragma once

#include <functional>
#include <vector>

#include "compiler/schedule/copies.h"
#include "compiler/schedule/gpu/kernel_schedule.h"
#include "compiler/schedule/kernel.h"

namespace fgc::gpu {

// The part of a stage's domain that some blocks cover together. It has the same axes.
struct Box {
  Index extents;
  // From an index into the box to one into the domain.
  std::function<Index(const Index&)> place = [](const Index& index) { return index; };
};

// A fused kernel's rows, in runs that no band crosses. If the kernel has contractions, a run is one matrix of their
// batch, so that the rows of a band share their second operand. Otherwise there is one run.
struct RowRuns {
  Polynomial count = 1;
  Polynomial length;
  bool has_contraction = false;
  bool are_aligned = true;  // All the contractions' matrices have that many rows. If not, a band is one row.
  Index row_points;         // For each stage, the iterations of its loops in one row.
};

RowRuns FindRowRuns(const Stages& stages, const Kernel& kernel, Indexer& indexer);

// Any one band, in new variables.
struct Band {
  Band(const RowRuns& runs, int64_t most_rows, Indexer& indexer);

  Box BoxOf(const Kernel::Part& part) const;

  Indexer& indexer;
  Polynomial run_length;
  Polynomial run;
  Polynomial number;  // In its run.
  Polynomial top;     // Its first row there.
  Polynomial height;  // A variable only if the last band of a run may be lower.
};

struct BoxedCopy {
  ElementCopy copy;
  Box box;

  bool is_empty() const { return Product(box.extents) == 0; }
};

// The part of a copy that lies in the box of its stage. Only a map is ever cut into bands.
BoxedCopy PlaceInBox(const AccessFinder& finder, const ElementCopy& copy, const Box& box);

// What is read for any one point of a box, in new variables.
struct PointReads {
  Index kept;
  Index summed;
  std::vector<Access> memory;
};

PointReads ReadsOfCopy(const AccessFinder& finder, const BoxedCopy& boxed);
PointReads ReadsOfOperand(const AccessFinder& finder, int operand, const Box& box);

// The last part of an index that is not always 0, or else 0.
Polynomial Innermost(const Index& variables);

// How many reads move by exactly one element, and how many by more, with each step of a variable.
struct Strides {
  int adjacent = 0;
  int scattered = 0;
};

Strides StridesAlong(const Indexer& indexer, const std::vector<Access>& reads, const Polynomial& variable);
// Several lanes, if they are wanted and divide the extent.
int64_t LanesFor(const Polynomial& extent, bool wanted);

// Only integers give the same sum in any order, and CUDA has atomic additions for two sizes of them.
bool CanScatterAtomically(const Module& module, const Op& scatter);

inline constexpr int64_t kSharedAlignment = 16;  // Of each array in shared memory, for vectors.

// Of one operand of a tile, in elements.
struct SliceShape {
  int64_t lines;
  int64_t depth;
  int64_t stages;
};

std::vector<SliceShape> SliceShapes(const ContractionSchedule& schedule);
// The groups' sums meet where the slices were.
int64_t TileBytes(const ContractionSchedule& schedule);
// The most that one block of the kernel uses.
int64_t SharedBytes(const Module& module, const Kernel& kernel, const KernelSchedule& schedule);
// For the sums of so many parts of a lone stage. Those of attention are followed by a base and a total for each query.
Polynomial WorkspaceBytes(const Stages& stages, const Stage& stage, int64_t parts, Indexer& indexer);

}  // namespace fgc::gpu
