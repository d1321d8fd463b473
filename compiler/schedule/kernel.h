// Loop fusion: stages that go over the same rows share one outer loop, and pass each row on in local scratch. That is
// what makes softmax or a norm one kernel, however the model spelled it.
//
//   %top = reduce(%x) {axes = (1), with = "max"} : f32[64]
//   %1 = broadcast(%top) {axes = (0)} : f32[64, 1000]
//   %y = sub(%x, %1) : f32[64, 1000]
// is two stages, and becomes the one kernel
//   for row in 0..64:
//     top = max(x[row, :])
//     y[row, :] = x[row, :] - top
//
// A stage joins only if each of its rows reads no more than the same row of the earlier stages' results.
//
// Rows are made of whole axes: an axis is never tiled, and a reduction carries no state from one row to the next.
// Scratch must also have a static size, within the policy's limit. So attention keeps its scores in scratch only if the
// sequence is short and static. Otherwise they are stored whole, unless StreamAttention has marked them.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "compiler/schedule/indexer.h"
#include "compiler/schedule/policy.h"
#include "compiler/schedule/stages.h"

namespace fgc {

struct Kernel {
  struct Part {
    const Stage* stage;
    Ints row_axes;  // The axes of the stage's domain that the shared loop covers. A lone stage has none.
  };

  std::vector<Part> parts;
  std::map<ValueId, int64_t> locals;  // Roots that no other kernel reads, each with the elements in one row.
  double cycles = 0;                  // A rough estimate, for one core or multiprocessor.
  // Roots, each with storage whose memory it may take, since each element is read for the last time as it is replaced.
  // Bufferization keeps the pairs that it does so for.
  std::vector<std::pair<ValueId, ValueId>> overwritable;
  size_t id = 0;  // Its position among the kernels of the plan.

  bool is_fused() const { return parts.size() > 1; }
  bool multiplies() const;  // Some stage is a contraction or attention.
  std::vector<ValueId> Reads() const;
  std::vector<ValueId> Writes() const;
};

// Grows one kernel from stages in program order.
class KernelGrower {
 public:
  KernelGrower(const Stages& stages, const Stage& first, const Policy& policy);

  // Whether any other stage could join.
  bool IsOpen() const { return !partitions_.empty(); }
  // Whether the stage reads a result of the kernel so far.
  bool Feeds(const Stage& stage) const;
  // Whether the stage has far less work than the kernel so far.
  bool Dwarfs(const Stage& stage) const;
  // Adds the stage if it gains from joining and some partition into rows suits it.
  bool TryAdd(const Stage& stage);
  // `readers` counts, by storage, the stages and other ops that read it.
  Kernel Finish(const std::vector<int>& readers);

 private:
  // One way to cut every stage so far into the same rows.
  struct RowPartition {
    Polynomial rows;
    std::vector<Kernel::Part> parts;
    std::map<ValueId, Polynomial> row_sizes;     // Of the roots whose rows are contiguous.
    std::map<ValueId, Polynomial> read_strides;  // From one row to the next, or 0 if reads of that storage differ.
    int64_t reread_bytes = 0;                    // Of the operands that every row reads whole.
  };

  std::vector<std::pair<Polynomial, Ints>> RowCandidates(const Stage& stage);
  int64_t RereadBytes(const Stage& stage, const Ints& row_axes) const;
  // The test of whether a stage can be fused. The stage's `row_axes` must have as many rows as the partition has. It
  // can join if:
  //  - whatever it reads of an earlier stage's result lies in the row that it is itself working on, which is what makes
  //    it legal to run all the stages on one row before the next;
  //  - the operands that every row reads whole still fit the policy's limit;
  //  - each row leaves it something to vectorise.
  // If so, this adds it to the partition and gives true. If not, the partition is left in no useful state.
  bool Extend(RowPartition& partition, const Stage& stage, const Ints& row_axes);

  bool SharesReads(const Stage& stage) const;
  void FindOverwritable(Kernel& kernel);

  const Stages& stages_;
  const Policy& policy_;
  Indexer indexer_;
  std::vector<const Stage*> members_;
  std::vector<RowPartition> partitions_;  // The one with the most rows comes last.
};

// The pairs of dynamic extents that meet in the kernel's broadcasts. They are nearly always equal, and then the loops
// can use whole vectors. So if there are any, the kernel has two versions: one that assumes that, and a "stretched" one
// for when an extent of 1 is broadcast to a larger one.
std::vector<std::pair<Polynomial, Polynomial>> DynamicBroadcasts(const Module& module, const Kernel& kernel,
                                                                 Indexer& indexer);
// The multiplications and additions of its contractions, apart from those with dynamic shapes.
int64_t Flops(const Module& module, const Kernel& kernel);
// Such as "contract+add+max f32[49, 512]".
std::string Describe(const Module& module, const Kernel& kernel);
// The op that a user would name the kernel after.
const Op& PrincipalOp(const Module& module, const Kernel& kernel);

}  // namespace fgc
