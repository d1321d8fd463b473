// What a stage touches for one point of its loops.
#pragma once

#include <vector>

#include "compiler/schedule/indexer.h"
#include "compiler/schedule/stages.h"

namespace fgc {

struct Access {
  ValueId storage;
  Polynomial offset;
  bool guarded = false;  // It is under a pad, so the offset may be out of range when it is not made.
};

struct Accesses {
  std::vector<Access> memory;
  Index margins;  // Of the pads; see Indexer::Margins.
  // The values that are read or computed on the way, each with its index.
  std::vector<std::pair<ValueId, Index>> values;
  bool has_transcendental = false;
};

// One stage, seen through symbolic indices.
class AccessFinder {
 public:
  AccessFinder(const Stages& stages, const Stage& stage, Indexer& indexer)
      : module_(stages.module()), stages_(stages), stage_(stage), indexer_(indexer) {}

  const Module& module() const { return module_; }
  const Stages& stages() const { return stages_; }
  const Stage& stage() const { return stage_; }
  Indexer& indexer() const { return indexer_; }

  // For one element of a value of the stage, stopping at its anchor.
  Accesses OfElement(ValueId value, const Index& index) const;
  // For one element of a map, a reduction or a contraction, with the store first. The index is into its domain, and
  // `summed` has one entry for each of Summed().
  Accesses OfPoint(const Index& index, const Index& summed) const;
  // For one element of an operand of the anchor.
  Accesses OfOperand(int operand, const Index& index, const Index& summed) const;

  // The extents of the anchor's summed axes.
  Index Summed() const;
  // From an index into the domain to one into the root.
  Index RootIndex(const Index& index) const;
  // The index into an operand of the anchor.
  Index OperandIndex(int operand, const Index& index, const Index& summed) const;

 private:
  void Visit(ValueId value, const Index& index, bool guarded, Accesses& found) const;

  const Module& module_;
  const Stages& stages_;
  const Stage& stage_;
  Indexer& indexer_;
};

// Where one element of a gather reads its two operands. The caller fills in `table` at the gather's axis, with what
// the second operand holds at `indices`.
struct GatherParts {
  Index table;
  Index indices;
};

GatherParts SplitGatherIndex(const Module& module, const Op& gather, const Index& index);

}  // namespace fgc
