// Fusion, part two: stages that go over the same rows share one outer loop, and pass each row on in local scratch.
// That is what makes softmax, a norm or a head of attention one kernel, however the model spelled it.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "compiler/schedule/indexer.h"
#include "compiler/schedule/stages.h"
#include "compiler/schedule/target.h"

namespace fgc {

struct Kernel {
  struct Part {
    const Stage* stage;
    Ints row_axes;  // The axes of the stage's domain that the shared loop covers. A lone stage has none.
  };

  std::vector<Part> parts;
  std::map<ValueId, int64_t> locals;  // Roots that no other kernel reads, each with the elements in one row.
  bool parallel = false;              // Otherwise the first thread runs it alone.

  std::vector<ValueId> Reads() const;
  std::vector<ValueId> Writes() const;
};

// Grows one kernel from stages in program order.
class KernelGrower {
 public:
  KernelGrower(const Stages& stages, const Stage& first);

  // Whether any other stage could join.
  bool IsOpen() const { return !choices_.empty(); }
  bool Feeds(const Stage& stage) const;
  bool TryAdd(const Stage& stage);
  // `readers` counts, by storage, the stages and other ops that read it.
  Kernel Finish(const std::vector<int>& readers, const Target& target);

 private:
  // One way to cut every stage so far into the same rows.
  struct Choice {
    Polynomial rows;
    std::vector<Kernel::Part> parts;
    std::map<ValueId, Polynomial> row_sizes;  // Of the roots whose rows are contiguous.
  };

  std::vector<std::pair<Polynomial, Ints>> RowCuts(const Stage& stage);
  bool Extend(Choice& choice, const Stage& stage, const Ints& row_axes);

  const Stages& stages_;
  Indexer indexer_;
  std::vector<const Stage*> members_;
  std::vector<Choice> choices_;  // Finest last.
};

// Multiplications and additions in products; nothing where extents are open.
int64_t Flops(const Module& module, const Kernel& kernel);
// Such as "contract+add+max f32[49, 512]".
std::string Describe(const Module& module, const Kernel& kernel);
// The op that a user would name the kernel after.
const Op& PrincipalOp(const Module& module, const Kernel& kernel);

}  // namespace fgc
