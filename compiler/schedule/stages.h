// Producer-consumer fusion: decides which values are stored. Each stored value is the root of a stage, which is one
// loop nest. Every other value is inlined, which means that it is computed where it is used. Views become index
// arithmetic, and the elementwise ops after a contraction or a reduction become its epilogue.
//
//   %1 = contract(%x, %w) {lhs = (0, 2), panels = (2), rhs = (2, 1)} : f32[49, 512]
//   %2 = broadcast($bias) {axes = (1)} : f32[49, 512]
//   %3 = add(%1, %2) : f32[49, 512]
//   %4 = tanh(%3) : f32[49, 512]
// is one stage, of the kind kContract. Its anchor is %1, its root is %4, and only %4 is stored.
//
// It takes any core module, and does not change it. An inlined value may be computed by several stages, so it must come
// out as the same bits in each: the C compiler is not allowed to fuse a multiplication with an addition by itself.
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "compiler/ir/module.h"

namespace fgc {

// One loop nest, which computes one stored value.
struct Stage {
  enum class Kind : uint8_t {
    kScalar,  // Rank 0. Every thread computes it for itself, into a register.
    kMap,
    kReduce,    // Loops over `anchor`, and applies the elementwise ops between it and `root` before storing anything.
    kContract,  // Likewise.
    kConcat,
    kScan,
    kSort,
    kWrite,      // A scatter or an update. Its root starts as a copy of its first operand, or in its place.
    kAttention,  // Its anchor is a contraction with a softmax, whose first operand is computed from `product`.
  };

  Kind kind = Kind::kMap;
  ValueId root;
  ValueId anchor;
  ValueId product;             // Of attention: the streamed contraction of the queries with the keys.
  std::vector<ValueId> reads;  // Storage, sorted and without repeats.
  std::vector<OpId> ops;       // Last first.
  // The anchor is a sum of float multiplications that nothing else reads, so they need not be rounded before they are
  // added.
  bool is_dot_product = false;

  // The value whose shape the stage loops over.
  ValueId domain() const { return anchor.valid() ? anchor : root; }
  bool Reads(ValueId storage) const { return std::ranges::binary_search(reads, storage); }
};

// The ways in which targets differ over what is worth storing. The target's policy sets them.
struct InliningRules {
  bool tiles_compute_operands = false;  // So a contraction's operands need not be in memory.
  bool repeats_pads = false;            // A pad is inlined into any number of stages.
  bool repeats_widening = false;        // So is a cast from a half.
};

// The type in which a scan keeps its running total. In f32, a long one would lose its last terms.
inline DType ScanAccumulator(DType dtype) { return IsFloat(dtype) ? DType::kF64 : dtype; }

class Stages {
 public:
  Stages(const Module& module, const InliningRules& rules);

  const Module& module() const { return module_; }
  // The stage whose root this is.
  const Stage* Find(ValueId value) const {
    return stage_of_[value.index] >= 0 ? &stages_[stage_of_[value.index]] : nullptr;
  }
  // Whether users find the value in memory or in a register.
  bool IsStored(ValueId value) const { return !inlined_[value.index]; }
  // The value whose memory a stored one is: a reshape has none of its own.
  ValueId Storage(ValueId value) const;
  // Whether the op is a contraction that reads its operands from memory, through their views, and cannot compute them.
  bool WalksOperands(const Op& op) const;

 private:
  struct Demand;
  class Chooser;

  void FindOpsAndReads(Stage& stage) const;

  const Module& module_;
  InliningRules rules_;
  std::vector<Stage> stages_;
  std::vector<int> stage_of_;
  std::vector<bool> inlined_;
};

}  // namespace fgc
