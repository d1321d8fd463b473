// Sampling an image at a grid of points, and the grid of an affine map, each beside its gradient.
#include <algorithm>

#include "compiler/math/interpolation.h"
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

struct Sampling {
  Value images;  // With the channels last.
  Interpolation points;
  Values slopes;  // Of each axis's position.
};

// A point of the grid lists its coordinates from the last axis to the first.
Checked<Sampling> ReadSampling(const LoweringCall& call) {
  Builder& b = call.builder();
  Value x = call.value("x");
  const int rank = x.rank() - 2;
  Value grid = call.WithDim(call.value("grid"), -1, rank);
  call.MatchDims(x, 0, grid, 0);
  call.Require(Less(0, b.Size(Dims(x, 2))), Code::kExtentMismatch, "is given empty images");
  const bool nearest = FGC_TRY(call.Enum("interpolation_mode", {"bilinear", "nearest"})) == 1;
  const int border = FGC_TRY(call.Enum("padding_mode", {"zeros", "border", "reflection"}));
  const bool align_corners = FGC_TRY(call.Flag("align_corners"));
  Values coordinates;
  Values slopes;
  for (int axis = 0; axis < rank; ++axis) {
    const Position position =
        Unnormalise(Row(grid, rank + 1, b.Index(rank - 1 - axis)), Length(x, 2 + axis), align_corners, border);
    coordinates.push_back(position.at);
    slopes.push_back(position.slope);
  }
  const Value images = ChannelsLast(x);
  return Sampling{images, {images.shape(), Positions(b, coordinates[0].shape(), 0), coordinates, nearest}, slopes};
}

Decomposed GridSample(LoweringCall& call) {
  const Sampling sampling = FGC_TRY(ReadSampling(call));
  return ChannelsFirst(sampling.points.Read(sampling.images));
}

// Of the images and of the grid.
Decomposed GridSampleGrad(LoweringCall& call) {
  const auto [images, points, slopes] = FGC_TRY(ReadSampling(call));
  const Value dy = ChannelsLast(FGC_TRY(call.Shaped("dy", Inserted(slopes[0].shape(), 1, images.dim(-1)))));
  Values pulls = points.CoordinateGradients(images, dy);
  for (size_t axis = 0; axis < pulls.size(); ++axis) pulls[axis] = pulls[axis] * slopes[axis];
  std::ranges::reverse(pulls);
  return Values{ChannelsFirst(points.ImagesGradient(dy)), Stack(pulls, dy.rank() - 1)};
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
      DecompositionInF32("GridSampler3D",
                         "x: float[5], grid: x[5], interpolation_mode=0, padding_mode=0, align_corners=false",
                         GridSample),
      DecompositionInF32(
          "GridSampler3DGrad",
          "dy: float, x: dy[5], grid: dy[5], interpolation_mode=0, padding_mode=0, align_corners=false, *wanted",
          GridSampleGrad),
      DecompositionInF32("AffineGrid", "theta: float[3], size, align_corners=false", AffineGrid),
      DecompositionInF32("AffineGridGrad", "dy: float[4..5], size, align_corners=false", AffineGridGrad),
  };
}

}  // namespace fgc
