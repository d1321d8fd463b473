// Sampling an image at a grid of points, and the grid of an affine map, each beside its gradient.
#include "compiler/math/mathematics.h"
#include "compiler/ops/decomposition.h"
#include "compiler/primitives/families.h"

namespace fgc {
namespace {

enum Border : uint8_t { kZeros, kEdge, kReflection };

struct Position {
  Value at;
  Value slope;  // By the grid's coordinate.
};

// From between -1 and 1 to a position along an axis of this length.
Position Unnormalise(Value at, Value length, bool align_corners, int border) {
  length = Cast(length, at.dtype());
  Value slope = at.builder().Broadcast(0.5 * (align_corners ? length - 1 : length), at.shape(), {});
  at = align_corners ? 0.5 * (at + 1) * (length - 1) : 0.5 * ((at + 1) * length - 1);
  if (border == kZeros) return {at, slope};
  if (border == kReflection) {
    const double edge = align_corners ? 0 : -0.5;
    const Value span = Max(length - 1 - 2 * edge, 1);
    const Value phase = Abs(at - edge) % (2 * span) - span;
    slope = Where(NotEqual(Less(at, edge), Less(phase, 0)), slope, -slope);
    at = edge + span - Abs(phase);
  }
  return {Clamp(at, 0, length - 1), Where(Less(0, at) & Less(at, length - 1), slope, 0)};
}

// One of the pixels that a point is made of.
struct Neighbour {
  Value pixel;  // Counted through the whole batch.
  Value inside;
  Value weight;
  Value by_row;  // The weight's slopes.
  Value by_column;
};

struct Sampling {
  Shape images;  // With the channels last.
  Value pixels;  // [pixels, channels]
  std::vector<Neighbour> neighbours;

  // Each point's term for a neighbour. One that lies outside adds nothing, whatever its weight.
  static Value Weighted(const Neighbour& neighbour, Value x, Value weight) {
    return Where(Spread(neighbour.inside, x.shape(), {3}), x * Spread(weight, x.shape(), {3}), 0);
  }
};

// Finds the pixels around each point of the grid, with their weights.
Checked<Sampling> ReadSampling(const LoweringCall& call) {
  Builder& b = call.builder();
  Value x = call.value("x");
  Value grid = call.WithDim(call.value("grid"), 3, 2);
  call.MatchDims(x, 0, grid, 0);
  call.Require(Less(0, b.Size(Dims(x, 2))), Code::kExtentMismatch, "is given empty images");
  const bool nearest = FGC_TRY(call.Enum("interpolation_mode", {"bilinear", "nearest"})) == 1;
  const int border = FGC_TRY(call.Enum("padding_mode", {"zeros", "border", "reflection"}));
  const bool align_corners = FGC_TRY(call.Flag("align_corners"));
  const Position column = Unnormalise(Row(grid, 3, b.Index(0)), Length(x, 3), align_corners, border);
  const Position row = Unnormalise(Row(grid, 3, b.Index(1)), Length(x, 2), align_corners, border);
  Sampling sampling{ChannelsLast(x).shape(), MergeAxes(ChannelsLast(x), 0, 3)};
  const auto add = [&](Value down, Value across, Value weight, Value by_row, Value by_column) {
    const Value y = Cast(down, DType::kI64);
    const Value z = Cast(across, DType::kI64);
    sampling.neighbours.push_back({(Positions(b, y.shape(), 0) * Length(x, 2) + y) * Length(x, 3) + z,
                                   LessEqual(0, y) & Less(y, Length(x, 2)) & LessEqual(0, z) & Less(z, Length(x, 3)),
                                   weight, by_row, by_column});
  };
  if (nearest) {
    const Value flat = b.Full(x.dtype(), row.at.shape(), 0);
    add(Round(row.at), Round(column.at), b.Full(x.dtype(), row.at.shape(), 1), flat, flat);
    return sampling;
  }
  for (const int below : {0, 1}) {
    for (const int right : {0, 1}) {
      const Value down = Floor(row.at) + below;
      const Value across = Floor(column.at) + right;
      const Value height = 1 - Abs(row.at - down);
      const Value width = 1 - Abs(column.at - across);
      add(down, across, height * width, (2 * below - 1) * row.slope * width, (2 * right - 1) * column.slope * height);
    }
  }
  return sampling;
}

Decomposed GridSample(LoweringCall& call) {
  const Sampling sampling = FGC_TRY(ReadSampling(call));
  Value sum;
  for (const Neighbour& neighbour : sampling.neighbours) {
    const Value term =
        Sampling::Weighted(neighbour, call.builder().Gather(sampling.pixels, neighbour.pixel, 0), neighbour.weight);
    sum = sum.valid() ? sum + term : term;
  }
  return ChannelsFirst(sum);
}

// Of the images and of the grid.
Decomposed GridSampleGrad(LoweringCall& call) {
  Builder& b = call.builder();
  const Sampling sampling = FGC_TRY(ReadSampling(call));
  const Shape points = sampling.neighbours[0].pixel.shape();
  const Value dy = ChannelsLast(FGC_TRY(call.Shaped("dy", Inserted(points, 1, sampling.images[3]))));
  Value dx = b.Full(dy.dtype(), sampling.pixels.shape(), 0);
  Value by_row = b.Full(dy.dtype(), points, 0);
  Value by_column = by_row;
  for (const Neighbour& neighbour : sampling.neighbours) {
    dx = ScatterAxis(dx, neighbour.pixel, Sampling::Weighted(neighbour, dy, neighbour.weight), 0, OpKind::kAdd);
    const Value pull = Sum(dy * b.Gather(sampling.pixels, neighbour.pixel, 0), {3});
    by_row = by_row + Where(neighbour.inside, pull * neighbour.by_row, 0);
    by_column = by_column + Where(neighbour.inside, pull * neighbour.by_column, 0);
  }
  return Values{ChannelsFirst(Reshape(dx, sampling.images)),
                b.Concat({Unsqueeze(by_column, 3), Unsqueeze(by_row, 3)}, 3)};
}

// Each pixel's coordinates between -1 and 1, from the last axis to the first, and then a 1.
Checked<Value> PixelCentres(const LoweringCall& call, DType dtype) {
  Builder& b = call.builder();
  const Shape shape = FGC_TRY(call.ReadShape("size"));
  FGC_TRY(call.Expect(shape.size() == 4 || shape.size() == 5, "size", "the shape of a batch of images or volumes"));
  const Shape extents = Joined(Shape(shape.begin() + 2, shape.end()), {1});
  const int64_t rank = std::ssize(extents) - 1;
  const bool align_corners = FGC_TRY(call.Flag("align_corners"));
  Values coordinates;
  for (int64_t axis = rank - 1; axis >= 0; --axis) {
    const Value length = Cast(b.Extent(extents[axis]), dtype);
    coordinates.push_back((2 * Cast(Positions(b, extents, axis), dtype) + 1 - length) /
                          (align_corners ? Max(length - 1, 1) : length));
  }
  coordinates.push_back(b.Full(dtype, extents, 1));
  return b.Concat(coordinates, rank);
}

Decomposed AffineGrid(LoweringCall& call) {
  const Value centres = FGC_TRY(PixelCentres(call, call.value("theta").dtype()));
  const int rank = centres.rank() - 1;
  const Value theta = FGC_TRY(call.Shaped("theta", {call.value("theta").dim(0), rank, rank + 1}));
  return call.builder().Contract(centres, Joined(AxisRange(1, rank + 1), {rank + 2}), theta, {0, rank + 1, rank + 2},
                                 rank + 2);
}

Decomposed AffineGridGrad(LoweringCall& call) {
  const Value centres = FGC_TRY(PixelCentres(call, call.value("dy").dtype()));
  const int rank = centres.rank() - 1;
  const Value dy =
      FGC_TRY(call.Shaped("dy", Joined(Joined({call.value("dy").dim(0)}, Dims(centres, 0, rank)), {rank})));
  return call.builder().Contract(MergeAxes(dy, 1, rank + 1), {0, 3, 1}, MergeAxes(centres, 0, rank), {3, 2}, 3);
}

}  // namespace

Operators GridSamplingOperators() {
  return {
      DecompositionInF32("GridSampler2D",
                         "x: float[4], grid: x[4], interpolation_mode=0, padding_mode=0, align_corners=false",
                         GridSample),
      DecompositionInF32(
          "GridSampler2DGrad",
          "dy: float, x: dy[4], grid: dy[4], interpolation_mode=0, padding_mode=0, align_corners=false, *wanted",
          GridSampleGrad),
      DecompositionInF32("AffineGrid", "theta: float[3], size, align_corners=false", AffineGrid),
      DecompositionInF32("AffineGridGrad", "dy: float[4..5], size, align_corners=false", AffineGridGrad),
  };
}

}  // namespace fgc
