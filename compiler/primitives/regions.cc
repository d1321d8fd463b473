// Primitives that resample regions of images, or a convolution's windows, each beside its gradient.
#include "compiler/math/interpolation.h"
#include "compiler/math/mathematics.h"
#include "compiler/ops/decomposition.h"
#include "compiler/primitives/families.h"
#include "compiler/primitives/layouts.h"
#include "compiler/primitives/windows.h"

namespace fgc {
namespace {

using enum OpKind;

// Of one bin along one axis. It bounds the work for a region of absurd size.
constexpr int kMostSamples = 4096;

Value Column(Value table, int64_t which) { return Row(table, 1, table.builder().Index(which)); }

// The samples of a region along one axis of the image, as [regions, bins, samples of a bin].
struct Samples {
  Value at;
  Value weights;
};

// A bin has `given` samples, or with none given about one for each pixel. One that lies more than a pixel outside the
// image counts as zero, and any other is moved inside.
Samples PlaceSamples(Value start, Value size, int64_t bins, int64_t given, Value extent) {
  Builder& b = start.builder();
  const DType dtype = start.dtype();
  const Value bin = size / static_cast<double>(bins);
  extent = Cast(extent, dtype);
  const Value counts = given > 0 ? b.Full(dtype, start.shape(), static_cast<double>(given)) : Ceil(bin);
  const Dim most =
      given > 0 ? Dim(given) : ToDim(Max(Reduce(kMax, Cast(Min(counts, kMostSamples), DType::kI64), {0}), 1));
  const Shape shape{start.dim(0), bins, most};
  const auto each = [&](Value v) { return Along(v, shape, 0); };
  const Value sample = Cast(Positions(b, shape, 2), dtype);
  const Value at =
      each(start) + Cast(Positions(b, shape, 1), dtype) * each(bin) + (sample + 0.5) * each(bin) / each(Max(counts, 1));
  const Value counted = Less(sample, each(counts)) & LessEqual(-1, at) & LessEqual(at, extent);
  return {Clamp(at, 0, extent - 1), Where(counted, 1 / each(counts), 0)};
}

// The points of each region, as [regions, rows, columns, samples down, samples across].
struct Alignment {
  Interpolation points;
  Value weights;
};

// `images` has its channels last. A region is the number of its image and two corners.
Checked<Alignment> ReadAlignment(const LoweringCall& call, const Shape& images) {
  Builder& b = call.builder();
  const Value regions = call.WithDim(call.value("regions"), 1, 5);
  const double scale = FGC_TRY(call.Real("spatial_scale"));
  const int64_t given = FGC_TRY(call.Integer("sample_num"));
  FGC_TRY(call.Expect(given <= kMostSamples, "sample_num", "smaller"));
  const double end_mode = FGC_TRY(call.Flag("roi_end_mode")) ? 1 : 0;
  const auto along = [&](int first, int64_t bins, Dim extent) {
    const Value start = Column(regions, first) * scale;
    const Value size = (Column(regions, first + 2) + end_mode) * scale - start;
    return PlaceSamples(start, end_mode == 0 ? Max(size, 1) : size, bins, given, b.Extent(extent));
  };
  const Samples down = along(2, FGC_TRY(call.Positive("pooled_height")), images[1]);
  const Samples across = along(1, FGC_TRY(call.Positive("pooled_width")), images[2]);
  const Shape shape{regions.dim(0), down.at.dim(1), across.at.dim(1), down.at.dim(2), across.at.dim(2)};
  const auto by_row = [&](Value v) { return b.Broadcast(v, shape, {0, 1, 3}); };
  const auto by_column = [&](Value v) { return b.Broadcast(v, shape, {0, 2, 4}); };
  const Value image = call.CheckedIndices(Cast(Column(regions, 0), DType::kI64), images[0], false);
  return Alignment{{images, Along(image, shape, 0), {by_row(down.at), by_column(across.at)}},
                   by_row(down.weights) * by_column(across.weights)};
}

Decomposed RoiAlign(LoweringCall& call) {
  const Value images = ChannelsLast(call.value("x"));
  const auto [points, weights] = FGC_TRY(ReadAlignment(call, images.shape()));
  const Value samples = points.Read(images);
  return ChannelsFirst(Sum(samples * Spread(weights, samples.shape(), {5}), {3, 4}));
}

Decomposed RoiAlignGrad(LoweringCall& call) {
  const Shape shape = FGC_TRY(call.ReadShape("xdiff_shape"));
  FGC_TRY(call.Expect(shape.size() == 4, "xdiff_shape", "that of a batch of images"));
  const auto [points, weights] = FGC_TRY(ReadAlignment(call, Pick(shape, {0, 2, 3, 1})));
  const Value dy = ChannelsLast(FGC_TRY(call.Shaped("dy", Inserted(Dims(weights, 0, 3), 1, shape[1]))));
  const Shape samples = Joined(weights.shape(), {shape[1]});
  return ChannelsFirst(points.ImagesGradient(Spread(dy, samples, {3, 4}) * Spread(weights, samples, {5})));
}

// The points of each crop, as [boxes, rows, columns]. A box is the top, left, bottom and right, as shares of the image.
struct Crops {
  Interpolation points;
  Value is_inside;
  Values shares;  // How far each point lies along its box, down and across.
};

Checked<Crops> ReadCrops(const LoweringCall& call, const Shape& images, const Shape& size) {
  Builder& b = call.builder();
  const Value boxes = call.WithDim(call.value("boxes", DType::kF32), 1, 4);
  const bool is_nearest = FGC_TRY(call.Enum("method", {"bilinear", "nearest"})) == 1;
  const Shape shape = Inserted(size, 0, boxes.dim(0));
  Value is_inside = b.Full(DType::kBool, shape, 1);
  Values coordinates;
  Values shares;
  for (const int axis : {0, 1}) {
    const Value steps = Cast(b.Extent(size[axis]) - 1, DType::kF32);
    const Value last = Cast(b.Extent(images[1 + axis]) - 1, DType::kF32);
    const Value step = Where(Less(0, steps), Cast(Positions(b, shape, 1 + axis), DType::kF32), 0.5);
    const Value start = Along(Column(boxes, axis), shape, 0);
    const Value at = start * last + step * ((Along(Column(boxes, 2 + axis), shape, 0) - start) * last / Max(steps, 1));
    is_inside = is_inside & LessEqual(0, at) & LessEqual(at, last);
    coordinates.push_back(is_nearest ? Floor(at + 0.5) : at);
    shares.push_back(step / Max(steps, 1));
  }
  const Value image = call.CheckedIndices(FGC_TRY(call.Shaped("box_indices", {shape[0]})), images[0], false);
  return Crops{{images, Along(image, shape, 0), coordinates, is_nearest}, is_inside, shares};
}

Value InsideOnly(const Crops& crops, Value channels, double otherwise) {
  return Where(Spread(crops.is_inside, channels.shape(), {3}), channels, otherwise);
}

Decomposed CropAndResize(LoweringCall& call) {
  const Value images = call.value("x", DType::kF32);
  const Shape size = FGC_TRY(call.ReadShape("size"));
  FGC_TRY(call.Expect(size.size() == 2, "size", "a height and a width"));
  const Crops crops = FGC_TRY(ReadCrops(call, images.shape(), size));
  return InsideOnly(crops, crops.points.Read(images), FGC_TRY(call.Real("extrapolation_value")));
}

// The gradient of the crops, with zeros where they were extrapolated.
Checked<Value> ReadCropsGradient(const LoweringCall& call, const Crops& crops, Dim channels) {
  return InsideOnly(crops, Cast(FGC_TRY(call.Shaped("dy", Joined(crops.is_inside.shape(), {channels}))), DType::kF32),
                    0);
}

Decomposed CropsImagesGrad(LoweringCall& call) {
  const Shape images = FGC_TRY(call.ReadShape("shape"));
  FGC_TRY(call.Expect(images.size() == 4, "shape", "that of a batch of images"));
  const Crops crops = FGC_TRY(ReadCrops(call, images, Dims(call.value("dy"), 1, 3)));
  return Cast(crops.points.ImagesGradient(FGC_TRY(ReadCropsGradient(call, crops, images[3]))),
              FGC_TRY(call.ElementType("T")));
}

Decomposed CropsBoxesGrad(LoweringCall& call) {
  const Value images = call.value("x", DType::kF32);
  const Crops crops = FGC_TRY(ReadCrops(call, images.shape(), Dims(call.value("dy"), 1, 3)));
  const Values pulls = crops.points.CoordinateGradients(images, FGC_TRY(ReadCropsGradient(call, crops, images.dim(3))));
  Values edges(4);
  for (const int axis : {0, 1}) {
    const Value pull = pulls[axis] * Cast(Length(images, 1 + axis) - 1, DType::kF32);
    edges[axis] = Sum(pull * (1 - crops.shares[axis]), {1, 2});
    edges[2 + axis] = Sum(pull * crops.shares[axis], {1, 2});
  }
  return Stack(edges, 1);
}

// The taps of a deformable convolution, as [batch, groups, rows, taps down, columns, taps across]. Each group of
// channels of each image is an image of its own.
struct Deformation {
  Value images;
  Interpolation points;
  Value modulation;
};

// From the taps' order to that of the offsets' channels and pixels, [batch, groups, down, across, rows, columns], and
// back.
Value AsOffsets(Value taps) { return taps.builder().Transpose(taps, {0, 1, 3, 5, 2, 4}); }
Value AsTaps(Value offsets) { return offsets.builder().Transpose(offsets, {0, 1, 4, 2, 5, 3}); }

Checked<Deformation> ReadDeformation(const LoweringCall& call) {
  Builder& b = call.builder();
  if (FGC_TRY(IsChannelsLast(call))) return call.Unsupported("channels last");
  const Geometry geometry = FGC_TRY(ReadGeometry(call, 2, {"ksize", "strides", "dilations", "pads", true}));
  const Value x = call.value("x");
  const Shape counts = PlaceWindows(call, geometry, Dims(x, 2)).counts;
  const int64_t groups = FGC_TRY(call.Positive("deformable_groups"));
  const Value grouped =
      call.CheckedReshape(x, {x.dim(0), groups, ToDim(Length(x, 1) / b.Index(groups)), x.dim(2), x.dim(3)});
  const Value images = ChannelsLast(MergeAxes(grouped, 0, 2));
  const Value offsets =
      call.CheckedReshape(call.value("offsets"), Joined(Joined({x.dim(0), 3, groups}, ToShape(geometry.taps)), counts));
  const auto part = [&](int which) { return AsTaps(Column(offsets, which)); };
  const Shape shape = part(0).shape();
  Values coordinates;
  for (const int axis : {0, 1}) {
    const Value plain = Positions(b, shape, 2 + 2 * axis) * b.Index(geometry.strides[axis]) +
                        Positions(b, shape, 3 + 2 * axis) * b.Index(geometry.dilations[axis]) -
                        b.Index(geometry.before[axis]);
    coordinates.push_back(Cast(plain, x.dtype()) + part(1 - axis));
  }
  const Value image = Positions(b, shape, 0) * b.Index(groups) + Positions(b, shape, 1);
  return Deformation{images, {images.shape(), image, coordinates}, part(2)};
}

// Lays each window's taps side by side, for a convolution whose stride is its size.
Decomposed DeformedWindows(LoweringCall& call) {
  const Deformation d = FGC_TRY(ReadDeformation(call));
  const Value taps = d.points.Read(d.images);
  const Value modulated = MoveAxis(taps * Spread(d.modulation, taps.shape(), {6}), 6, 2);
  return Reshape(MergeAxes(MergeAxes(MergeAxes(modulated, 5, 7), 3, 5), 1, 3),
                 Joined(Dims(call.value("x"), 0, 2),
                        {ToDim(call.builder().Size(Dims(taps, 2, 4))), ToDim(call.builder().Size(Dims(taps, 4, 6)))}));
}

// Of the images and of the offsets.
Decomposed DeformedWindowsGrad(LoweringCall& call) {
  const Deformation d = FGC_TRY(ReadDeformation(call));
  const Value dy =
      MoveAxis(call.CheckedReshape(call.value("dy"), Inserted(d.modulation.shape(), 2, d.images.dim(3))), 2, 6);
  const Value by_taps = dy * Spread(d.modulation, dy.shape(), {6});
  const Values pulls = d.points.CoordinateGradients(d.images, by_taps);
  const Value by_offsets =
      Stack({AsOffsets(pulls[1]), AsOffsets(pulls[0]), AsOffsets(Sum(dy * d.points.Read(d.images), {6}))}, 1);
  return Values{Reshape(ChannelsFirst(d.points.ImagesGradient(by_taps)), call.value("x").shape()),
                Reshape(by_offsets, call.value("offsets").shape())};
}

}  // namespace

Operators RegionOperators() {
  return {
      DecompositionInF32(
          "ROIAlign",
          "x: float[4], regions: x[2], pooled_height, pooled_width, spatial_scale, sample_num=2, roi_end_mode=1",
          RoiAlign),
      DecompositionInF32(
          "ROIAlignGrad",
          "dy: float[4], regions: dy[2], xdiff_shape, pooled_height, pooled_width, spatial_scale, sample_num=2, "
          "roi_end_mode=1",
          RoiAlignGrad),
      Decomposition(
          "CropAndResize",
          R"(x: numeric[4], boxes: float[2], box_indices: int[1], size, method="bilinear", extrapolation_value=0.0)",
          CropAndResize),
      Decomposition("CropAndResizeGradImage",
                    R"(dy: float[4], boxes: float[2], box_indices: int[1], shape, method="bilinear", T=f32)",
                    CropsImagesGrad),
      Decomposition("CropAndResizeGradBoxes",
                    R"(dy: float[4], x: numeric[4], boxes: float[2], box_indices: int[1], method="bilinear")",
                    CropsBoxesGrad),
      DecompositionInF32("DeformableOffsets",
                         "x: float[4], offsets: x[4], ksize, strides, pads, dilations=1, deformable_groups=1, format=0",
                         DeformedWindows),
      DecompositionInF32(
          "DeformableOffsetsGrad",
          "dy: float[4], x: dy[4], offsets: dy[4], ksize, strides, pads, dilations=1, deformable_groups=1, format=0",
          DeformedWindowsGrad),
  };
}

}  // namespace fgc
