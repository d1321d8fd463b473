#include "compiler/base/dtype.h"

#include <algorithm>
#include <array>

namespace fgc {
namespace {

struct Facts {
  std::string_view name;
  int bytes;
};

constexpr auto kFacts = std::to_array<Facts>({{"bool", 1},
                                              {"i8", 1},
                                              {"i16", 2},
                                              {"i32", 4},
                                              {"i64", 8},
                                              {"u8", 1},
                                              {"u16", 2},
                                              {"u32", 4},
                                              {"u64", 8},
                                              {"f16", 2},
                                              {"bf16", 2},
                                              {"f32", 4},
                                              {"f64", 8}});

int Kind(DType dtype) {
  if (dtype == DType::kBool) return 0;
  return IsFloat(dtype) ? 2 : 1;
}

}  // namespace

std::string_view Name(DType dtype) { return kFacts[static_cast<size_t>(dtype)].name; }

int ByteSize(DType dtype) { return kFacts[static_cast<size_t>(dtype)].bytes; }

std::optional<DType> ParseDType(std::string_view name) {
  const auto* found = std::ranges::find(kFacts, name, &Facts::name);
  if (found == kFacts.end()) return std::nullopt;
  return static_cast<DType>(found - kFacts.begin());
}

DType Promote(DType a, DType b) {
  if (a != b && IsHalf(a) && IsHalf(b)) return DType::kF32;
  if (!IsInteger(a) || !IsInteger(b) || IsUnsigned(a) == IsUnsigned(b)) return std::max(a, b);
  // Mixed signs need a signed type that is wider than the unsigned one.
  const auto [with_sign, without] = std::minmax(a, b);
  for (const DType wider : {DType::kI16, DType::kI32}) {
    if (ByteSize(wider) > ByteSize(without)) return std::max(wider, with_sign);
  }
  return DType::kI64;
}

DType PromoteWithNumber(DType tensor, DType number) {
  if (Kind(number) <= Kind(tensor)) return tensor;
  return IsFloat(number) ? DType::kF32 : DType::kI64;
}

}  // namespace fgc
