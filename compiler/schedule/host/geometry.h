// The loops that a stage can have on the host, and how its accesses move along them. These are facts and not decisions:
// the scheduler chooses from them, and the emitters find them again, in their own symbols, to follow the schedule.
#pragma once

#include <vector>

#include "compiler/ir/core_types.h"
#include "compiler/schedule/copies.h"
#include "compiler/schedule/kernel.h"

namespace fgc::host {

// The row of a fused kernel that a stage is working on: an index into some axes of its domain. A lone stage has no
// axes.
struct Row {
  Ints axes;
  Index index;

  // The extents of the other axes, which the stage loops over itself.
  Index Rest(const Index& extents) const { return Pick(extents, OtherAxes(std::ssize(extents), axes)); }
  // From an index into those to one into the whole domain.
  Index With(const Index& rest) const { return Interleave(axes, index, rest); }
};

Polynomial CountRows(const Kernel::Part& part, Indexer& indexer);
Row RowAt(const Kernel::Part& part, const Polynomial& number, Indexer& indexer);
inline Row AnyRow(const Kernel::Part& part, Indexer& indexer) {
  return RowAt(part, indexer.Variable(CountRows(part, indexer)), indexer);
}

// A loop that could be the innermost of a nest. It covers the axes from `first_axis` on.
struct InnerLoop {
  size_t first_axis = 0;
  Polynomial extent = 1;
  Polynomial variable;
  bool can_vectorise = false;
  int adjacent = 0;   // Accesses that a vector can make at once.
  int scattered = 0;  // Those that it must make lane by lane.
  bool has_transcendental = false;
};

// The first has no axes, and the second has one. Each later one merges more axes, for as long as every access runs
// straight through them.
using InnerLoops = std::vector<InnerLoop>;

// The outer index, followed by the one that the inner loop's variable stands for.
Index CompleteIndex(Index outer, const Index& extents, const InnerLoop& inner, Indexer& indexer);
// Whether every value that varies with the variable has a type that vectors hold.
bool CanVectorise(const AccessFinder& finder, const Accesses& accesses, const Polynomial& variable);

struct CopyNest {
  CopyNest(const AccessFinder& finder, const ElementCopy& given, const Row& row);

  // For one element, with the store first.
  Accesses AccessesAt(const Index& rest) const;
  bool is_empty() const { return inner_loops.empty(); }

  const AccessFinder& finder;
  const Row& row;
  ElementCopy copy;
  Index extents;
  InnerLoops inner_loops;
};

struct ReductionNest {
  ReductionNest(const AccessFinder& finder, const Row& row);

  bool is_empty() const { return across.empty(); }

  Index summed;
  Index kept;
  InnerLoops across;  // Over `kept`.
  InnerLoops along;   // Over `summed`.
};

// One loop of a contraction's sum. Strides are in elements. A step of the innermost takes a word of each column.
struct SumLoop {
  Polynomial count;
  Polynomial lhs_stride;
  Polynomial rhs_stride;
};

// The first operand's rows may lie evenly spaced only in runs, as the pixels of each line of a padded image do.
struct RowRun {
  int64_t length = 1;  // It is 1 if no such runs are known, or if all the rows are evenly spaced.
  int64_t stride = 0;
};

// A contraction as a batch of matmuls, without the axes that the kernel's own loop covers.
struct Gemm {
  Gemm(const AccessFinder& finder, const Row& row, const MatrixUnit& unit);

  const Polynomial& columns() const { return extents.back(); }
  // The steps of the whole sum, and those of each of its scaled blocks.
  Polynomial depth() const { return Product(finder.Summed()).Split(step_terms).first; }
  int64_t block_steps() const { return *finder.Summed().back().constant() / step_terms; }
  bool is_empty() const { return Product(extents) == 0; }
  // An index into the result.
  Index At(const Polynomial& row, const Polynomial& column) const;
  // Where an operand's first term for that element lies in its storage.
  Polynomial StartOf(int operand, const Index& index) const;
  // Outermost first, with neighbours merged where both operands run straight through them. There are none if some
  // summed axis has no fixed stride, which LowerContractions rules out.
  std::vector<SumLoop> SumLoops() const;
  RowRun FindRowRun() const;
  bool CanVectoriseEpilogue(const Index& index, const Polynomial& column) const;

  const AccessFinder& finder;
  const Op& op;
  int64_t panel_columns;
  int64_t panel_step;  // The elements of a panel that one step reads.
  int64_t step_terms;
  Index extents;  // Of the result.
  LabelRoles roles;
  Ints batch_axes;
  Ints row_axes;
  Polynomial rows;
  Index outer;  // The index on the axes that are the same throughout a block. Its user fills in the batch axes.
};

}  // namespace fgc::host
