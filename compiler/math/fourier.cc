#include "compiler/math/fourier.h"

#include <cmath>
#include <numbers>

#include "compiler/math/loops.h"
#include "compiler/math/mathematics.h"

namespace fgc {
namespace {

// Up to this length a product with the whole matrix beats two smaller products and the pass between them.
constexpr int64_t kLargestRadix = 64;
// Bluestein's algorithm takes two transforms of two to four times the length, so a matrix wins for longer on primes.
constexpr int64_t kLargestMatrix = 256;

// e^(sign 2 pi i k / n). The integer k is reduced exactly, and the angle is a double.
Complex RootOfUnity(Value k, Value n, int sign, DType dtype) {
  return Cast(Turn(Cast(k % n, DType::kF64) * (sign * 2 * std::numbers::pi) / Cast(n, DType::kF64)), dtype);
}

// The roots for each product of a row's number and a column's.
Complex RootsOfProducts(Builder& b, const Shape& shape, int64_t n, int sign, DType dtype) {
  return RootOfUnity(Positions(b, shape, 0) * Positions(b, shape, 1), b.Index(n), sign, dtype);
}

Complex Resized(const Complex& x, int64_t axis, Dim length) {
  return x.Map([&](Value part) { return PadAxis(part, axis, x.builder().Index(0), length); });
}

Complex Repeated(const Complex& x, const Shape& shape, const Ints& axes) {
  return x.Map([&](Value part) { return x.builder().Broadcast(part, shape, axes); });
}

Complex ByMatrix(const Complex& x, int64_t axis, int64_t n, Dim count, int sign) {
  Builder& b = x.builder();
  const int rank = x.rank();
  const Complex matrix = RootsOfProducts(b, {x.dim(axis), count}, n, sign, x.dtype());
  return Bilinear(x, matrix, [&](Value part, Value roots) {
    return b.Contract(part, Replaced<int64_t>(Axes(rank), axis, rank), roots, {rank, axis}, rank);
  });
}

// The factor of n that best evens out the fewest stages, or 1 if none is small enough.
int64_t ChooseRadix(int64_t n) {
  const double stages = std::ceil(std::log2(n) / std::log2(kLargestRadix));
  const auto miss = [&](int64_t radix) { return std::abs(std::log2(radix) - std::log2(n) / stages); };
  int64_t best = 1;
  for (int64_t radix = 2; radix <= kLargestRadix; ++radix) {
    if (n % radix == 0 && (best == 1 || miss(radix) < miss(best))) best = radix;
  }
  return best;
}

// The axis is read as a matrix of `radix` rows. Its columns are transformed, then its rows, and it is read by columns.
Complex CooleyTukey(Complex x, int64_t axis, int64_t radix, int sign) {
  const int64_t n = x.dim(axis).size;
  const Shape matrix{radix, n / radix};
  x = ByMatrix(x.Map([&](Value part) { return Regroup(part, axis, axis + 1, matrix); }), axis, radix, radix, sign);
  x = x * Repeated(RootsOfProducts(x.builder(), matrix, n, sign, x.dtype()), x.shape(), {axis, axis + 1});
  return Fourier(x, axis + 1, matrix[1], matrix[1], sign).Map([&](Value part) {
    return MergeAxes(MoveAxis(part, axis + 1, axis), axis, axis + 2);
  });
}

Value PowerOfTwo(Value exponent) { return Binary(OpKind::kShl, 1, exponent); }

// Stockham's algorithm, for an axis of 2^bits elements where `bits` is known only at run time. After k steps the tensor
// holds transforms of length 2^k, as [frequency, which transform, everything else].
Complex Stockham(const Complex& x, int64_t axis, Value bits, int sign) {
  Builder& b = x.builder();
  const Complex columns = x.Filled().Map([&](Value part) { return MoveAxis(part, axis, 0); });
  const Value size = b.Size(x.shape());
  const Complex done = For(bits, {columns.Map(Flatten)}, [&](Value step, const Tensors& carried) -> Tensors {
    const Value length = PowerOfTwo(step);
    const Shape halves{ToDim(length), 2, ToDim(size / (2 * length))};
    const auto half = [&](int which) {
      return carried[0].Map([&](Value part) { return Row(Reshape(part, halves), 1, b.Index(which)); });
    };
    const Complex roots = RootOfUnity(b.Iota(DType::kI64, halves[0]), 2 * length, sign, x.dtype());
    const Complex odd = half(1) * Repeated(roots, half(1).shape(), {0});
    return {Concat({half(0) + odd, half(0) - odd}, 0)};
  })[0];
  return done.Map([&](Value part) { return MoveAxis(Reshape(part, columns.shape()), 0, axis); });
}

// Since 2jk = j^2 + k^2 - (k - j)^2, the transform is a convolution with a chirp, between two products with it. The
// convolution is circular, over a power of two that leaves no overlap.
Complex Bluestein(const Complex& x, int64_t axis, Value n, Dim count, int sign) {
  Builder& b = x.builder();
  const Value needed = Cast(Max(2 * n - 1, 1), DType::kF64);
  const Value bits = Cast(Ceil(Log(needed) / std::numbers::ln2), DType::kI64);
  const Dim wide = ToDim(PowerOfTwo(bits));
  const auto transform = [&](const Complex& z, int64_t along, int way) {
    return wide.is_static() ? Fourier(z, along, wide, wide, way) : Stockham(Resized(z, along, wide), along, bits, way);
  };
  const auto chirp = [&](Value k) { return RootOfUnity(Square(k), 2 * n, sign, x.dtype()); };
  const auto scaled = [&](const Complex& z, const Complex& vector) { return z * Repeated(vector, z.shape(), {axis}); };
  const auto chirped = [&](const Complex& z) { return scaled(z, chirp(b.Iota(DType::kI64, z.dim(axis)))); };
  const Value k = b.Iota(DType::kI64, wide);
  const Complex response = transform(Conjugate(chirp(Min(k, b.Extent(wide) - k))), 0, -1);
  const Complex spectrum = scaled(transform(chirped(x), axis, -1), response / Cast(b.Extent(wide), x.dtype()));
  return chirped(Resized(transform(spectrum, axis, 1), axis, count));
}

}  // namespace

Complex Fourier(const Complex& x, int64_t axis, Dim n, Dim count, int sign) {
  Builder& b = x.builder();
  const Complex cut = n == x.dim(axis) ? x : Resized(x, axis, ToDim(Min(Length(x.re, axis), b.Extent(n))));
  if (n == 0) return Resized(x.Filled(), axis, count);
  const int64_t radix = n.is_static() && n.size > kLargestRadix ? ChooseRadix(n.size) : 1;
  if (radix > 1) return Resized(CooleyTukey(Resized(cut, axis, n), axis, radix, sign), axis, count);
  if (n.is_static() && n.size <= kLargestMatrix) return ByMatrix(cut, axis, n.size, count, sign);
  return Bluestein(cut, axis, b.Extent(n), count, sign);
}

}  // namespace fgc
