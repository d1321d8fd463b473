// A dense row-major array in memory, or a range of a mapped file.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "compiler/base/dtype.h"

namespace fgc {

using Ints = std::vector<int64_t>;

int64_t Product(std::span<const int64_t> extents);

// The number of elements, or nothing if an extent is negative or the shape is past the limits.
std::optional<int64_t> CheckedProduct(std::span<const int64_t> extents);

// The list 0, 1, ..., count - 1.
Ints Axes(int64_t count);

// The most bytes that one allocation may take: the size of the machine's memory.
int64_t MemoryLimit();

// Copies share their elements, which may be unaligned.
class Tensor {
 public:
  Tensor() = default;

  static Tensor Zeros(DType dtype, Ints shape);
  static Tensor Scalar(DType dtype, double value);
  static Tensor IntegerScalar(DType dtype, int64_t value);
  // `owner` keeps `data` alive.
  static Tensor View(DType dtype, Ints shape, const void* data, std::shared_ptr<const void> owner);
  // A type whose elements the source left out.
  static Tensor Elided(DType dtype, Ints shape) { return View(dtype, std::move(shape), nullptr, nullptr); }

  DType dtype() const { return dtype_; }
  const Ints& shape() const { return shape_; }
  int rank() const { return static_cast<int>(shape_.size()); }
  int64_t size() const { return Product(shape_); }
  int64_t byte_size() const { return size() * ByteSize(dtype_); }
  bool elided() const { return data_ == nullptr; }
  const std::byte* data() const { return data_; }
  // Only for the maker of a tensor from Zeros or Clone, before it is shared.
  std::byte* mutable_data() { return const_cast<std::byte*>(data_); }

  Tensor Clone() const;
  Tensor Reshaped(Ints shape) const { return View(dtype_, std::move(shape), data_, owner_); }

  // A complex tensor as reals, with a last axis for the two parts. Any other tensor is itself.
  Tensor AsPairs() const;
  // The inverse of AsPairs, for a tensor of this dtype.
  Tensor FromPairs(DType dtype) const;

  Tensor As(DType dtype) const;
  std::string_view bytes() const { return {reinterpret_cast<const char*>(data_), static_cast<size_t>(byte_size())}; }

  // Elements convert as casts do: floats truncate and saturate, integers wrap, and anything but zero is true. A complex
  // element is read as its real part.
  double Real(int64_t index) const;
  int64_t Integer(int64_t index) const;
  void SetReal(int64_t index, double value);
  void SetInteger(int64_t index, int64_t value);

  // The shortest text that reads back as the same element.
  std::string ElementText(int64_t index) const;
  // Such as `f32[2, 3]`.
  std::string TypeText() const;

  // Small tensors are equal when their bits are. Large ones must be the same memory, so no weight is ever read.
  friend bool operator==(const Tensor& a, const Tensor& b);
  size_t Hash() const;

 private:
  DType dtype_ = DType::kF32;
  Ints shape_;
  const std::byte* data_ = nullptr;
  std::shared_ptr<const void> owner_;
};

struct NamedTensor {
  std::string name;
  Tensor tensor;
};
using NamedTensors = std::vector<NamedTensor>;

}  // namespace fgc
