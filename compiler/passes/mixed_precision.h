// Mixed precision. A primitive that runs in half precision has its operands and results rounded to that type, and its
// products are taken in it. Weights stay float32, and gradients are rounded wherever their values were.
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
  std::optional<bool> keeps_batch_norm;  // In float32. The level decides otherwise.
  // Primitives, classes of cells, or layers. These win over the level, and the second over the first.
  std::vector<std::string> in_half;
  std::vector<std::string> in_float32;

  bool mixes() const { return level != Level::kO0 || !in_half.empty(); }
};

// The module must keep its composites.
Checked<Module> MixPrecision(const Module& module, const PrecisionOptions& options);

}  // namespace fgc
