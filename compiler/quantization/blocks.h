// Block quantization, which needs no samples. Each short block along a sum has a scale of its own: a weight's is found
// ahead of time, and an activation's as the model runs.
#pragma once

#include <cstdint>

#include "compiler/ir/builder.h"

namespace fgc::quantization {

struct BlockFormat {
  int64_t terms = 32;
  // Both operands are multiplied by a Hadamard matrix first. That leaves their product as it was, and spreads an
  // outlier over its block, whose other elements it would otherwise round away.
  bool rotates = false;
};

// A matrix of [columns, depth], as the second operand of a block-scaled contraction.
struct BlockMatrix {
  BlockFormat format;
  int bits = 8;  // Or 4.
  Value codes;
  Value scales;
};

BlockMatrix QuantizeBlocks(Value matrix, const BlockFormat& format, int bits);
// From [rows, depth] to [rows, columns], in f32.
Value MultiplyByBlocks(Value x, const BlockMatrix& matrix);
// The rows of an 8-bit matrix that a vector of indices names, in f32.
Value LookUpBlocks(const BlockMatrix& matrix, Value indices, int64_t depth);

}  // namespace fgc::quantization
