#include "compiler/base/dtype.h"

#include <algorithm>
#include <utility>

namespace fgc {
namespace {

int Kind(DType dtype) {
  if (dtype == DType::kBool) return 0;
  if (IsComplex(dtype)) return 3;
  return IsFloat(dtype) ? 2 : 1;
}

DType Wider(DType a, DType b) {
  return std::ranges::max(a, b, {}, [](DType dtype) { return std::pair(Kind(dtype), ByteSize(dtype)); });
}

}  // namespace

std::optional<DType> ParseDType(std::string_view name) {
  const auto* found = std::ranges::find(kDTypeTraits, name, &DTypeTraits::name);
  if (found == kDTypeTraits.end()) return std::nullopt;
  return static_cast<DType>(found - kDTypeTraits.begin());
}

DType Promote(DType a, DType b) {
  if (IsComplex(a) || IsComplex(b)) return ComplexType(Promote(PartType(a), PartType(b)));
  if (a != b && IsHalf(a) && IsHalf(b)) return DType::kF32;
  if (!IsInteger(a) || !IsInteger(b) || IsUnsigned(a) == IsUnsigned(b)) return Wider(a, b);
  // Mixed signs need a signed type that is wider than the unsigned one.
  const auto [with_sign, without] = IsUnsigned(a) ? std::pair(b, a) : std::pair(a, b);
  for (const DType wider : {DType::kI16, DType::kI32}) {
    if (ByteSize(wider) > ByteSize(without)) return Wider(wider, with_sign);
  }
  return DType::kI64;
}

DType PromoteWithNumber(DType tensor, DType number) {
  if (Kind(number) <= Kind(tensor)) return tensor;
  return IsFloat(number) ? DType::kF32 : DType::kI64;
}

}  // namespace fgc
