#include "compiler/eval/elementwise.h"

#include <algorithm>
#include <cmath>

#include "absl/log/check.h"

namespace fgc {
namespace {

using enum OpKind;

template <typename T>
bool Compare(OpKind kind, T a, T b) {
  switch (kind) {
    case kEq:
      return a == b;
    case kNe:
      return a != b;
    case kLt:
      return a < b;
    default:
      CHECK(kind == kLe) << Name(kind);
      return a <= b;
  }
}

void Convert(const Tensor& from, Tensor& to, int64_t index) {
  if (IsFloat(from.dtype()) || IsFloat(to.dtype())) {
    to.SetReal(index, from.Real(index));
  } else {
    to.SetInteger(index, from.Integer(index));
  }
}

}  // namespace

double ApplyToReals(OpKind kind, double a, double b) {
  switch (kind) {
    case kNeg:
      return -a;
    case kAbs:
      return std::fabs(a);
    case kFloor:
      return std::floor(a);
    case kSqrt:
      return std::sqrt(a);
    case kExp:
      return std::exp(a);
    case kLog:
      return std::log(a);
    case kSin:
      return std::sin(a);
    case kCos:
      return std::cos(a);
    case kTanh:
      return std::tanh(a);
    case kErf:
      return std::erf(a);
    case kErfc:
      return std::erfc(a);
    case kAtan2:
      return std::atan2(a, b);
    case kAdd:
      return a + b;
    case kSub:
      return a - b;
    case kMul:
      return a * b;
    case kDiv:
      return a / b;
    case kRem:
      return std::fmod(a, b);
    case kPow:
      return std::pow(a, b);
    case kMax:
      return std::isnan(a) || a > b ? a : b;
    case kMin:
      return std::isnan(a) || a < b ? a : b;
    default:
      return Compare(kind, a, b) ? 1 : 0;
  }
}

int64_t ApplyToIntegers(OpKind kind, DType dtype, int64_t a, int64_t b) {
  // Wide enough that nothing overflows before the result is wrapped, apart from a product.
  const auto widen = [&](int64_t x) { return IsUnsigned(dtype) ? __int128{static_cast<uint64_t>(x)} : __int128{x}; };
  const __int128 x = widen(a);
  const __int128 y = widen(b);
  const int shift = y < 0 || y > 64 ? 64 : static_cast<int>(y);
  switch (kind) {
    case kNeg:
      return static_cast<int64_t>(-x);
    case kAbs:
      return static_cast<int64_t>(x < 0 ? -x : x);
    case kNot:
      return a ^ 1;
    case kAdd:
      return static_cast<int64_t>(x + y);
    case kSub:
      return static_cast<int64_t>(x - y);
    case kMul:
      return static_cast<int64_t>(static_cast<uint64_t>(a) * static_cast<uint64_t>(b));
    case kDiv:
      return y == 0 ? 0 : static_cast<int64_t>(x / y);
    case kRem:
      return y == 0 ? 0 : static_cast<int64_t>(x % y);
    case kMax:
      return x > y ? a : b;
    case kMin:
      return x < y ? a : b;
    case kAnd:
      return a & b;
    case kOr:
      return a | b;
    case kXor:
      return a ^ b;
    case kShl:
      return static_cast<int64_t>(static_cast<unsigned __int128>(x) << shift);
    case kShr:
      return static_cast<int64_t>(x >> shift);
    default:
      return Compare(kind, x, y) ? 1 : 0;
  }
}

Tensor EvaluateElementwise(OpKind kind, std::span<const Tensor> operands, DType dtype) {
  const Tensor& a = operands.front();
  const Tensor& b = operands.back();
  if (kind == kCast) return a.As(dtype);
  Tensor result = Tensor::Zeros(dtype, a.shape());
  for (int64_t i = 0, size = result.size(); i < size; ++i) {
    if (kind == kSelect) {
      Convert(operands[a.Integer(i) != 0 ? 1 : 2], result, i);
    } else if (IsFloat(a.dtype())) {
      result.SetReal(i, ApplyToReals(kind, a.Real(i), b.Real(i)));
    } else {
      result.SetInteger(i, ApplyToIntegers(kind, a.dtype(), a.Integer(i), b.Integer(i)));
    }
  }
  return result;
}

}  // namespace fgc
