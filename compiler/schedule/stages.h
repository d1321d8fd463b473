// Fusion, part one: which values are stored. Each of the others is computed where it is used.
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "compiler/ir/module.h"
#include "compiler/schedule/target.h"

namespace fgc {

// One loop nest, which computes one stored value.
struct Stage {
  enum class Kind : uint8_t {
    kScalar,  // Rank 0. Every thread computes it for itself, into a register.
    kMap,
    kReduce,    // Loops over `anchor`, and applies the elementwise ops between it and `root` before storing anything.
    kContract,  // The same.
    kConcat,
    kScan,
    kSort,
    kWrite,  // A scatter or an update. Its root starts as a copy of its first operand, or in its place.
  };

  Kind kind = Kind::kMap;
  ValueId root;
  ValueId anchor;
  std::vector<ValueId> reads;  // Storage, sorted and without repeats.
  std::vector<OpId> ops;       // Last first.
  // The anchor is a sum of float products that nothing else reads, so they need not be rounded before they are added.
  bool is_dot_product = false;

  // The value whose shape the stage loops over.
  ValueId domain() const { return anchor.valid() ? anchor : root; }
  bool Reads(ValueId storage) const { return std::ranges::binary_search(reads, storage); }
};

class Stages {
 public:
  Stages(const Module& module, const Target& target);

  const Module& module() const { return module_; }
  // The stage whose root this is.
  const Stage* Find(ValueId value) const {
    return stage_of_[value.index] >= 0 ? &stages_[stage_of_[value.index]] : nullptr;
  }
  // Whether users find the value in memory or in a register.
  bool IsStored(ValueId value) const { return !inlined_[value.index]; }
  // The value whose memory a stored one is: a reshape has none of its own.
  ValueId Storage(ValueId value) const;
  // Whether the op is a contraction that walks its operands where they lie. A GPU's tiles can compute them instead.
  bool WalksOperands(const Op& op) const;

 private:
  struct Demand;
  class Chooser;

  void FindOpsAndReads(Stage& stage) const;

  const Module& module_;
  bool for_device_;
  std::vector<Stage> stages_;
  std::vector<int> stage_of_;
  std::vector<bool> inlined_;
};

}  // namespace fgc
