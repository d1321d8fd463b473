// Element types, and the rule of type promotion.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>

namespace fgc {

// Only graphs and files have the complex types. The core holds their real and imaginary parts.
enum class DType : uint8_t {
  kBool,
  kI8,
  kI16,
  kI32,
  kI64,
  kU8,
  kU16,
  kU32,
  kU64,
  kF16,
  kBF16,
  kF32,
  kF64,
  kC64,
  kC128
};

struct DTypeTraits {
  enum Category : uint8_t { kBoolean, kSigned, kUnsigned, kFloating, kComplex };

  std::string_view name;
  std::string_view numpy_name;  // As NumPy and MindSpore spell it.
  int bytes;
  Category category;
};

// In the order of DType.
inline constexpr auto kDTypeTraits = std::to_array<DTypeTraits>({
    {"bool", "bool_", 1, DTypeTraits::kBoolean},
    {"i8", "int8", 1, DTypeTraits::kSigned},
    {"i16", "int16", 2, DTypeTraits::kSigned},
    {"i32", "int32", 4, DTypeTraits::kSigned},
    {"i64", "int64", 8, DTypeTraits::kSigned},
    {"u8", "uint8", 1, DTypeTraits::kUnsigned},
    {"u16", "uint16", 2, DTypeTraits::kUnsigned},
    {"u32", "uint32", 4, DTypeTraits::kUnsigned},
    {"u64", "uint64", 8, DTypeTraits::kUnsigned},
    {"f16", "float16", 2, DTypeTraits::kFloating},
    {"bf16", "bfloat16", 2, DTypeTraits::kFloating},
    {"f32", "float32", 4, DTypeTraits::kFloating},
    {"f64", "float64", 8, DTypeTraits::kFloating},
    {"c64", "complex64", 8, DTypeTraits::kComplex},
    {"c128", "complex128", 16, DTypeTraits::kComplex},
});

constexpr const DTypeTraits& TraitsOf(DType dtype) { return kDTypeTraits[static_cast<size_t>(dtype)]; }

inline std::string_view Name(DType dtype) { return TraitsOf(dtype).name; }
inline std::string_view NumpyName(DType dtype) { return TraitsOf(dtype).numpy_name; }
std::optional<DType> ParseDType(std::string_view name);
constexpr int ByteSize(DType dtype) { return TraitsOf(dtype).bytes; }

constexpr bool IsFloat(DType dtype) { return TraitsOf(dtype).category == DTypeTraits::kFloating; }
constexpr bool IsHalf(DType dtype) { return IsFloat(dtype) && ByteSize(dtype) == 2; }
constexpr bool IsUnsigned(DType dtype) { return TraitsOf(dtype).category == DTypeTraits::kUnsigned; }
constexpr bool IsInteger(DType dtype) { return IsUnsigned(dtype) || TraitsOf(dtype).category == DTypeTraits::kSigned; }

constexpr bool IsComplex(DType dtype) { return TraitsOf(dtype).category == DTypeTraits::kComplex; }

// The type of each part of a complex number. Any other type is its own.
constexpr DType PartType(DType dtype) {
  if (!IsComplex(dtype)) return dtype;
  return dtype == DType::kC64 ? DType::kF32 : DType::kF64;
}
// The narrowest complex type for numbers of this type.
constexpr DType ComplexType(DType dtype) { return PartType(dtype) == DType::kF64 ? DType::kC128 : DType::kC64; }

// The type in which two tensors are combined: complex beats real, a float beats any integer, and the wider of a kind
// wins.
DType Promote(DType a, DType b);

// The same for a tensor and a Python number, which decides only if it is of a higher kind.
DType PromoteWithNumber(DType tensor, DType number);

}  // namespace fgc
