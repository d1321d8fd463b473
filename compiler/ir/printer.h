// Writes the text form, `.fg`. docs/ir.md has the grammar.
#pragma once

#include <cstdint>
#include <limits>
#include <string>

#include "compiler/ir/module.h"

namespace fgc {

inline constexpr int kTextFormatVersion = 1;

struct PrintOptions {
  // Larger tensors are written as `...`. Such text can be read and checked, but not run.
  int64_t most_elements = std::numeric_limits<int64_t>::max();
};

std::string Print(const Module& module, const PrintOptions& options = {});

}  // namespace fgc
