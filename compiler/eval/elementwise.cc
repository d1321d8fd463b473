#include "compiler/eval/elementwise.h"

#include <algorithm>
#include <cmath>

namespace fgc {
namespace {

using enum OpKind;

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
    case kEq:
      return a == b ? 1 : 0;
    case kNe:
      return a != b ? 1 : 0;
    case kLt:
      return a < b ? 1 : 0;
    case kLe:
      return a <= b ? 1 : 0;
    case kNot:
    case kAnd:
    case kOr:
    case kXor:
    case kShl:
    case kShr:
    case kCast:
    case kSelect:
    case FGC_OTHER_TENSOR_OPS:
    case FGC_NON_TENSOR_OPS:
      break;
  }
  UnexpectedOp(kind);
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
    case kEq:
      return x == y ? 1 : 0;
    case kNe:
      return x != y ? 1 : 0;
    case kLt:
      return x < y ? 1 : 0;
    case kLe:
      return x <= y ? 1 : 0;
    case kFloor:
    case kSqrt:
    case kExp:
    case kLog:
    case kSin:
    case kCos:
    case kTanh:
    case kErf:
    case kErfc:
    case kPow:
    case kAtan2:
    case kCast:
    case kSelect:
    case FGC_OTHER_TENSOR_OPS:
    case FGC_NON_TENSOR_OPS:
      break;
  }
  UnexpectedOp(kind);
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
