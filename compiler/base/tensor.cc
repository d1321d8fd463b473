#include "compiler/base/tensor.h"

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <cmath>
#include <cstring>
#include <limits>
#include <numeric>
#include <string_view>
#include <type_traits>

#include "absl/hash/hash.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "compiler/base/allowance.h"
#include "compiler/base/limits.h"

namespace fgc {
namespace {

constexpr int64_t kComparedBytes = 4096;

// A byte from a file may hold any value, which a C++ bool may not.
struct Boolean {
  uint8_t byte = 0;

  Boolean() = default;
  explicit Boolean(double value) : byte(value != 0 ? 1 : 0) {}
  explicit operator double() const { return byte != 0 ? 1 : 0; }
};

struct BrainFloat {
  uint16_t bits = 0;

  BrainFloat() = default;
  explicit BrainFloat(double value) {
    const auto wide = std::bit_cast<uint32_t>(static_cast<float>(value));
    const uint32_t to_even = 0x7FFF + ((wide >> 16) & 1);
    bits = std::isnan(value) ? 0x7FC0 : static_cast<uint16_t>((wide + to_even) >> 16);
  }
  explicit operator double() const { return std::bit_cast<float>(uint32_t{bits} << 16); }
};

template <typename Part>
struct ComplexNumber {
  Part real = 0;
  Part imaginary = 0;

  ComplexNumber() = default;
  explicit ComplexNumber(double value) : real(static_cast<Part>(value)) {}
  explicit operator double() const { return real; }
};

// Calls `visit` with a value of the C++ type that stores `dtype`.
template <typename Visitor>
auto WithStorage(DType dtype, Visitor visit) {
  switch (dtype) {
    case DType::kBool:
      return visit(Boolean{});
    case DType::kI8:
      return visit(int8_t{});
    case DType::kI16:
      return visit(int16_t{});
    case DType::kI32:
      return visit(int32_t{});
    case DType::kI64:
      return visit(int64_t{});
    case DType::kU8:
      return visit(uint8_t{});
    case DType::kU16:
      return visit(uint16_t{});
    case DType::kU32:
      return visit(uint32_t{});
    case DType::kU64:
      return visit(uint64_t{});
    case DType::kF16:
      return visit(_Float16{});
    case DType::kBF16:
      return visit(BrainFloat{});
    case DType::kF32:
      return visit(float{});
    case DType::kC64:
      return visit(ComplexNumber<float>{});
    case DType::kC128:
      return visit(ComplexNumber<double>{});
    case DType::kF64:
      break;
  }
  return visit(double{});
}

template <typename To, typename From>
To Convert(From value) {
  if constexpr (std::is_integral_v<To> && std::is_integral_v<From>) {
    return static_cast<To>(value);
  } else if constexpr (std::is_integral_v<To>) {
    using Range = std::numeric_limits<To>;
    const auto real = static_cast<double>(value);
    if (std::isnan(real)) return 0;
    if (real <= static_cast<double>(Range::min())) return Range::min();
    return real >= static_cast<double>(Range::max()) ? Range::max() : static_cast<To>(real);
  } else if constexpr (std::is_integral_v<From> && !std::is_same_v<To, double>) {
    return static_cast<To>(static_cast<float>(value));  // By way of a double, 64 bits would be rounded twice.
  } else {
    return static_cast<To>(static_cast<double>(value));
  }
}

template <typename To>
To Read(DType dtype, const std::byte* data, int64_t index) {
  return WithStorage(dtype, [&](auto element) {
    std::memcpy(&element, data + index * sizeof element, sizeof element);
    return Convert<To>(element);
  });
}

template <typename From>
void Write(DType dtype, std::byte* data, int64_t index, From value) {
  WithStorage(dtype, [&](auto element) {
    element = Convert<decltype(element)>(value);
    std::memcpy(data + index * sizeof element, &element, sizeof element);
  });
}

bool ComparedByValue(const Tensor& tensor) { return !tensor.elided() && tensor.byte_size() <= kComparedBytes; }

}  // namespace

int64_t Product(std::span<const int64_t> extents) {
  return std::accumulate(extents.begin(), extents.end(), int64_t{1}, std::multiplies<>());
}

std::optional<int64_t> CheckedProduct(std::span<const int64_t> extents) {
  if (extents.size() > limits::kRank) return std::nullopt;
  int64_t bound = 1;  // Leaves zeros out, so that no partial product overflows either.
  for (const int64_t extent : extents) {
    if (extent < 0 || extent > limits::kElements / bound) return std::nullopt;
    bound *= std::max<int64_t>(extent, 1);
  }
  return Product(extents);
}

Ints Axes(int64_t count) {
  Ints axes(count);
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

int64_t MemoryLimit() {
  static const int64_t bytes = fgc_allowed_bytes("");
  return bytes;
}

Tensor Tensor::Zeros(DType dtype, Ints shape) {
  constexpr size_t kCacheLine = 64;  // Kernels read inputs and state where they lie.
  const size_t bytes = std::max<int64_t>(1, Product(shape) * ByteSize(dtype));
  const size_t alignment = bytes < kCacheLine ? 1 : kCacheLine;
  size_t room = bytes + alignment - 1;
  auto storage = std::make_shared<std::vector<std::byte>>(room);
  void* data = storage->data();
  std::align(alignment, bytes, data, room);
  return View(dtype, std::move(shape), data, std::move(storage));
}

Tensor Tensor::Scalar(DType dtype, double value) {
  Tensor tensor = Zeros(dtype, {});
  tensor.SetReal(0, value);
  return tensor;
}

Tensor Tensor::IntegerScalar(DType dtype, int64_t value) {
  Tensor tensor = Zeros(dtype, {});
  tensor.SetInteger(0, value);
  return tensor;
}

Tensor Tensor::View(DType dtype, Ints shape, const void* data, std::shared_ptr<const void> owner) {
  Tensor tensor;
  tensor.dtype_ = dtype;
  tensor.shape_ = std::move(shape);
  tensor.data_ = static_cast<const std::byte*>(data);
  tensor.owner_ = std::move(owner);
  return tensor;
}

Tensor Tensor::Clone() const {
  Tensor copy = Zeros(dtype_, shape_);
  std::copy_n(data_, byte_size(), copy.mutable_data());
  return copy;
}

Tensor Tensor::AsPairs() const {
  if (!IsComplex(dtype_)) return *this;
  Ints shape = shape_;
  shape.push_back(2);
  return View(PartType(dtype_), std::move(shape), data_, owner_);
}

Tensor Tensor::FromPairs(DType dtype) const {
  return IsComplex(dtype) ? View(dtype, {shape_.begin(), shape_.end() - 1}, data_, owner_) : *this;
}

Tensor Tensor::As(DType dtype) const {
  if (dtype == dtype_) return *this;
  if (IsComplex(dtype) && IsComplex(dtype_)) return AsPairs().As(PartType(dtype)).FromPairs(dtype);
  Tensor converted = Zeros(dtype, shape_);
  WithStorage(dtype_, [&](auto element) {
    for (int64_t i = 0, count = size(); i < count; ++i) {
      std::memcpy(&element, data_ + i * sizeof element, sizeof element);
      Write(dtype, converted.mutable_data(), i, element);
    }
  });
  return converted;
}

double Tensor::Real(int64_t index) const { return Read<double>(dtype_, data_, index); }
int64_t Tensor::Integer(int64_t index) const { return Read<int64_t>(dtype_, data_, index); }
void Tensor::SetReal(int64_t index, double value) { Write(dtype_, mutable_data(), index, value); }
void Tensor::SetInteger(int64_t index, int64_t value) { Write(dtype_, mutable_data(), index, value); }

std::string Tensor::ElementText(int64_t index) const {
  if (dtype_ == DType::kBool) return Integer(index) != 0 ? "true" : "false";
  if (dtype_ == DType::kU64) return absl::StrCat(static_cast<uint64_t>(Integer(index)));
  if (IsInteger(dtype_)) return absl::StrCat(Integer(index));
  if (IsComplex(dtype_)) {
    const std::string imaginary = AsPairs().ElementText(2 * index + 1);
    return absl::StrCat(AsPairs().ElementText(2 * index), imaginary.starts_with('-') ? "" : "+", imaginary, "j");
  }
  const double value = Real(index);
  if (std::isnan(value)) return "nan";
  std::array<char, 32> text{};
  const auto written = dtype_ == DType::kF64 ? std::to_chars(text.begin(), text.end(), value)
                                             : std::to_chars(text.begin(), text.end(), static_cast<float>(value));
  return {text.data(), written.ptr};
}

std::string Tensor::TypeText() const { return absl::StrCat(Name(dtype_), "[", absl::StrJoin(shape_, ", "), "]"); }

bool operator==(const Tensor& a, const Tensor& b) {
  if (a.dtype_ != b.dtype_ || a.shape_ != b.shape_) return false;
  return ComparedByValue(a) && ComparedByValue(b) ? a.bytes() == b.bytes() : a.data_ == b.data_;
}

size_t Tensor::Hash() const {
  return ComparedByValue(*this) ? absl::HashOf(dtype_, shape_, bytes()) : absl::HashOf(data_);
}

}  // namespace fgc
