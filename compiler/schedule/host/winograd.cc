#include "compiler/schedule/host/winograd.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <vector>

#include "compiler/math/mathematics.h"
#include "compiler/schedule/target.h"

namespace fgc::host {
namespace {

constexpr int kTaps = 3;

using Reals = std::vector<double>;

// Where the polynomials are evaluated, apart from infinity. The roots of 2 lose half as much accuracy as 1 and 2 would.
Reals Points(int tile) {
  constexpr double kRoot = std::numbers::sqrt2;
  return tile == 2 ? Reals{0, 1, -1} : Reals{0, kRoot, -kRoot, 1 / kRoot, -1 / kRoot};
}

// The coefficients, lowest first, of the polynomial whose roots are the points other than number `skipped`.
Reals FromRoots(const Reals& points, int skipped) {
  Reals coefficients(points.size() + 1);
  coefficients[0] = 1;
  for (const int64_t root : OtherAxes(std::ssize(points), {skipped})) {
    for (size_t i = points.size(); i > 0; --i) coefficients[i] = coefficients[i - 1] - points[root] * coefficients[i];
    coefficients[0] *= -points[root];
  }
  return coefficients;
}

Value Matrix(Builder& b, int rows, int columns, absl::FunctionRef<double(int, int)> entry) {
  Tensor matrix = Tensor::Zeros(DType::kF32, {rows, columns});
  for (int i = 0; i < rows * columns; ++i) matrix.SetReal(i, entry(i / columns, i % columns));
  return b.Constant(matrix);
}

// The matrix applied along one axis of x. Axis i of the result is axis `order[i]` of that.
Value Transform(Value x, int64_t axis, Value matrix, const Ints& order) {
  Builder& b = x.builder();
  Shape shape = x.shape();
  shape[axis] = matrix.dim(0);
  shape = Pick(shape, order);
  shape.push_back(matrix.dim(1));
  Ints places = InversePermutation(order);
  const Value coefficients = b.Broadcast(matrix, shape, {places[axis], x.rank()});
  places[axis] = x.rank();
  return b.Reduce(OpKind::kAdd, b.Broadcast(x, shape, places) * coefficients, {x.rank()});
}

Value Transform(Value x, int64_t axis, Value matrix) { return Transform(x, axis, matrix, Axes(x.rank())); }

// Whether the transforms would spoil each tile, as [batch, tile row, tile column]. `padded` is a whole number of tiles,
// and only the windows within `result` count.
Value FindUnsafeTiles(Value padded, const Shape& result, int tile) {
  // This bounds an output's error by about 1e-5 of its own window's largest input, and real feature maps seldom reach
  // it.
  constexpr double kWidestRange = 32;
  constexpr double kLargest = 0x1p100;  // Leaves the transforms and the sums room not to overflow.
  Builder& b = padded.builder();
  const Value pixels = Unsqueeze(Reduce(OpKind::kMax, Abs(padded), {3}), 3);
  const Value windows = Reduce(OpKind::kMax, b.Window(pixels, {kTaps, kTaps}, {1, 1}, {1, 1}), {3, 4, 5});
  const Values origin(3, b.Index(0));
  const Value counted = b.Pad(b.Slice(windows, origin, {result[0], result[1], result[2]}, {1, 1, 1}),
                              b.Scalar(DType::kF32, HUGE_VAL), origin, windows.shape());
  const Shape by_tile{windows.dim(0), windows.dim(1).size / tile, tile, windows.dim(2).size / tile, tile};
  const Value greatest = Reduce(OpKind::kMax, Reshape(windows, by_tile), {2, 4});
  const Value least = Reduce(OpKind::kMin, Reshape(counted, by_tile), {2, 4});
  return !LessEqual(greatest, Min(kWidestRange * least, kLargest));
}

// The direct results of the unsafe tiles, as [batch, tile row, row, tile column, column, output]. The other tiles hold
// anything. Only the unsafe ones are computed or stored, and usually there are none.
Value ConvolveUnsafeTiles(Value tiles, Value unsafe, const Shape& of_tile, absl::FunctionRef<Value(Value)> convolve) {
  Builder& b = tiles.builder();
  const Value flags = Flatten(unsafe);
  const std::vector<Type> types{{DType::kI32, flags.shape()}, {DType::kF32, Inserted(of_tile, 0, Dim())}};
  const Values patches = b.Choose(Reduce(OpKind::kOr, flags, {0}), 2, types, [&](int any) -> Values {
    if (any == 0) return {b.Filler(types[0]), b.Filler({DType::kF32, Inserted(of_tile, 0, Dim(1))})};
    const Value chosen = b.Gather(MergeAxes(tiles, 0, 3), TrueIndices(flags), 0);
    const Value results = Reshape(convolve(chosen), Inserted(of_tile, 0, chosen.dim(0)));
    return {b.Scan(OpKind::kAdd, Cast(flags, DType::kI32)) - 1, results};
  });
  return b.Transpose(b.Gather(patches[1], Reshape(patches[0], unsafe.shape()), 0), {0, 1, 3, 2, 4, 5});
}

}  // namespace

int ChooseWinogradTile(const Ints& input, const Ints& filter, bool is_filter_precomputable, int64_t lanes) {
  constexpr double kTransformCyclesPerVector = 10;  // For both passes of a transform, with their loads and stores.
  constexpr double kStreamedFloatsPerCycle = 1.5;   // The transformed filter is larger, and comes from memory.
  constexpr double kMargin = 0.85;                  // The direct way is more accurate, so it wins a near tie.
  if (input.size() != 4 || filter[0] != kTaps || filter[1] != kTaps) return 0;
  const auto channels = static_cast<double>(filter[2] * RoundUp(filter[3], lanes));
  const auto cycles = [&](int tile) {
    const auto tiles = static_cast<double>(input[0] * CeilDivide(input[1] - 2, tile) * CeilDivide(input[2] - 2, tile));
    const double points = (tile + 2) * (tile + 2);
    const double multiplying =
        points * channels * std::max(tiles / static_cast<double>(2 * lanes), 1 / kStreamedFloatsPerCycle);
    const auto vectors = static_cast<double>(CeilDivide(filter[2], lanes) + CeilDivide(filter[3], lanes));
    const double of_filter = is_filter_precomputable ? 0 : channels / static_cast<double>(lanes);
    return tile == 1 ? kMargin * multiplying
                     : multiplying + (tiles * vectors + of_filter) * points * kTransformCyclesPerVector;
  };
  // A tile of 1 stands for the direct way.
  const int best = std::ranges::min({1, 2, 4}, {}, cycles);
  return best == 1 ? 0 : best;
}

// The three transforms are those of Toom-Cook multiplication: evaluate the filter and the input at the points, and
// interpolate the outputs.
Value WinogradConvolution(Value x, Value filter, int tile, absl::FunctionRef<Value(Value, Value)> multiply,
                          absl::FunctionRef<Value(Value)> convolve) {
  Builder& b = x.builder();
  const Reals points = Points(tile);
  const int side = tile + kTaps - 1;
  const int infinity = side - 1;
  // A point's powers evaluate a polynomial there. At infinity, its value is its highest coefficient.
  const auto power = [&](int point, int exponent, int count) {
    return point == infinity ? static_cast<double>(exponent == count - 1) : std::pow(points[point], exponent);
  };
  const Value of_input = Matrix(b, side, side, [&](int point, int i) { return FromRoots(points, point)[i]; });
  const Value of_output = Matrix(b, tile, side, [&](int i, int point) { return power(point, i, tile); });
  const Value of_filter = Matrix(b, side, kTaps, [&](int point, int i) {
    double scale = 0;
    for (int k = 0; k < side; ++k) scale += FromRoots(points, point)[k] * power(point, k, side);
    return power(point, i, kTaps) / scale;
  });

  const Shape result{x.dim(0), x.dim(1).size - 2, x.dim(2).size - 2, filter.dim(3)};
  const Shape covered{x.dim(0), RoundUp(result[1].size, tile), RoundUp(result[2].size, tile), filter.dim(3)};
  const Values origin(x.rank(), b.Index(0));
  Value padded =
      b.Pad(x, b.Scalar(DType::kF32, 0), origin, {x.dim(0), covered[1].size + 2, covered[2].size + 2, x.dim(3)});
  // Most tiles of a small map touch its border, so a padded copy costs less than testing each read.
  if (padded.MadeBy(OpKind::kPad) != nullptr || padded.MadeBy(OpKind::kTranspose) != nullptr) {
    padded = b.Materialize(padded);
  }
  const Value tiles = b.Window(padded, {side, side}, {tile, tile}, {1, 1});
  const Value unsafe = FindUnsafeTiles(padded, result, tile);
  const Value direct = ConvolveUnsafeTiles(tiles, unsafe, {tile, tile, filter.dim(3)}, convolve);

  const Value weights = Transform(Transform(b.Materialize(filter), 0, of_filter), 1, of_filter);
  const Value products = multiply(Transform(Transform(tiles, 3, of_input), 4, of_input), weights);
  const Value fast = Transform(Transform(products, 3, of_output), 4, of_output, {0, 1, 3, 2, 4, 5});
  const Value outputs = b.Select(b.Broadcast(unsafe, fast.shape(), {0, 1, 3}), direct, fast);
  return b.Slice(b.Reshape(outputs, covered), origin, result, Ints(x.rank(), 1));
}

}  // namespace fgc::host
