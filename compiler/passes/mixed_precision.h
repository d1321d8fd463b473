// Automatic mixed precision. A primitive that runs in half precision has its operands and results rounded to that type,
// and its contractions and convolutions take halves. At level O1, a MatMul and an Exp
//
//   %1 = contract(%x, $w) {accumulator = f32, lhs = (0, 2), rhs = (2, 1)} : f32[4, 2]
//   %2 = exp(%1) : f32[4, 2]
// become
//   %1 = cast(%x) : f16[4, 8]
//   %2 = cast($w) : f16[8, 2]
//   %3 = contract(%1, %2) {accumulator = f32, lhs = (0, 2), rhs = (2, 1)} : f16[4, 2]
//   %4 = cast(%3) : f32[4, 2]
//   %5 = exp(%4) : f32[4, 2]
//
// The module must keep its composites, because only then do its origins tell the primitives apart. Weights, inputs and
// results keep their dtypes. It runs before Differentiate, so gradients are rounded wherever their values were.
#pragma once

#include <string>
#include <vector>

#include "compiler/base/diagnostic.h"
#include "compiler/ir/module.h"

namespace fgc {

struct PrecisionOptions {
  enum class Level : uint8_t { kO0, kO1, kO2, kO3, kAuto };

  Level level = Level::kO0;
  DType half = DType::kF16;
  std::optional<bool> keeps_batch_norm;  // Whether batch norms stay in float32. By default the level decides.
  // Names of primitives, of classes of cells, or of layers. Both lists override the level, and `in_float32` overrides
  // `in_half`.
  std::vector<std::string> in_half;
  std::vector<std::string> in_float32;

  bool mixes() const { return level != Level::kO0 || !in_half.empty(); }
};

// Fails if the options name something that the model does not have.
Checked<Module> MixPrecision(const Module& module, const PrecisionOptions& options);

}  // namespace fgc
