// A tensor whose bytes lie in several places, such as the slices of a large checkpoint. Whoever needs only a part of it
// reads that part, and never holds the whole.
#pragma once

#include <vector>

#include "compiler/base/diagnostic.h"
#include "compiler/base/tensor.h"

namespace fgc {

struct Pieces {
  DType dtype = DType::kF32;
  Ints shape;
  std::vector<Tensor> parts;  // Their bytes, end to end, are the tensor's.

  static Pieces Of(const Tensor& whole) { return {whole.dtype(), whole.shape(), {whole}}; }

  // A copy of some rows along the first axis.
  Tensor Rows(int64_t first, int64_t count) const;
  Checked<Tensor> Join() const;
};

}  // namespace fgc
