// The one table of what passes, lints and training know about MindSpore's primitives, beyond their definitions.
//
// Code that treats a class of primitives specially asks for a trait here, and never matches part of a name. Every
// primitive has a row in traits.cc, even if it has no traits, and traits_test.cc fails for one that lacks its row.
// An alias, a view or an in-place form (derived.h) needs none, because it inherits the traits of its original.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

namespace fgc {

enum class PrimitiveTrait : uint8_t {
  // What it is.
  kBuildsTuple,        // It makes a tuple or a list of its operands.
  kPicksItem,          // It takes one item from a tuple or a list.
  kBranches,           // It chooses between values, which are usually graphs to call.
  kConvolution,        // Including transposed convolutions and gradients.
  kPooling,            // Including gradients.
  kBatchNorm,          // The forward step. graph_ops.h has the positions of its operands.
  kBatchNormGradient,  // Of the first or the second order.
  kLayerNorm,          // The forward step.
  kDropout,            // Including its gradient. A model has one only if it was exported in training mode.
  kSoftmax,            // A softmax or its logarithm, along `axis`.
  kSoftmaxLoss,        // A loss that applies a softmax to its first operand.
  kSubtraction,
  kSum,
  kMaximum,
  kSlicing,      // It takes, replaces or splits off rectangular parts, given by positions or sizes.
  kSummary,      // It records a value for MindSpore's summaries.
  kGradient,     // It only appears in a backward pass.
  kOptimizer,    // It takes an optimizer's step.
  kMintInPlace,  // An in-place operator of `mint`, which gradients also use without an effect token.

  // For mixed precision.
  kPrefersHalf,   // MindSpore's white list: it runs in half precision at level O1 and under `auto`.
  kNeedsFloat32,  // It overflows or loses its digits in half precision, so `auto` keeps it in float32.

  // For training on a short batch.
  kScales,  // A constant operand may be a factor or a divisor, such as the batch size. To list too many is safe.

  // For sharding.
  kShardedByResult,  // MindSpore's strategy for it describes its result, and not its operands.

  // For lints and explanations.
  kExpensive,           // It does far more work than an elementwise op, even where it keeps its operand's shape.
  kKeepsValues,         // Its result has its first operand's values, in another shape or dtype.
  kIgnoresValues,       // It reads only the shape and the dtype of its first operand.
  kTamesExponent,       // An exponential of its result is unlikely to overflow.
  kComparesPairs,       // Losses and metrics use it to compare predictions with labels.
  kAddsAxes,            // Users call it to add an axis of extent 1 on purpose.
  kAllowsRepeatedAxes,  // MindSpore lets its `axis` name an axis twice.
};

// A primitive that fgc does not know has no traits.
bool HasTrait(std::string_view primitive, PrimitiveTrait trait);

inline bool IsBatchNormOrGradient(std::string_view primitive) {
  return HasTrait(primitive, PrimitiveTrait::kBatchNorm) || HasTrait(primitive, PrimitiveTrait::kBatchNormGradient);
}

// Sorted by name.
std::vector<std::string_view> PrimitivesWith(PrimitiveTrait trait);

// Every primitive that has a row or inherits one, sorted by name.
std::vector<std::string_view> PrimitivesInTraitTable();

}  // namespace fgc
