#include "backends/seeded_tensor.h"

#include <cmath>

namespace fgc {

Ints WithDynamicExtents(const Type& pattern, int64_t extent) {
  Ints shape;
  for (const Dim dim : pattern.shape) shape.push_back(dim.is_static() ? dim.size : extent);
  return shape;
}

Tensor SeededTensor(const Type& pattern, std::mt19937& random) {
  Tensor tensor = Tensor::Zeros(pattern.dtype, WithDynamicExtents(pattern, 1)).AsPairs();
  // The standard fixes the generator's output, but not that of its distributions.
  for (int64_t i = 0, size = tensor.size(); i < size; ++i) {
    const auto bits = static_cast<double>(random() >> 8);
    tensor.SetReal(i, IsFloat(tensor.dtype()) ? bits * 0x1p-23 - 1 : std::floor(bits * 0x1p-23));
  }
  return tensor.FromPairs(pattern.dtype);
}

}  // namespace fgc
