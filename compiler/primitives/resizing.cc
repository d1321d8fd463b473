// Primitives that resample images: resizing and adaptive pooling. Most work one axis at a time.
#include <cmath>

#include "compiler/math/mathematics.h"
#include "compiler/ops/decomposition.h"
#include "compiler/primitives/families.h"

namespace fgc {
namespace {

using enum OpKind;

// One axis to be resampled.
struct Scaling {
  Value from;
  Value to;
  bool align_corners = false;
  bool half_pixel = false;
  std::optional<double> factor;  // The user's own, which may differ from `to / from`.

  Builder& builder() const { return from.builder(); }

  // The source position of each result's centre, measured from the first source's centre or else from its edge.
  Value Positions(DType dtype, double shift) const {
    const Value at = Cast(builder().Iota(DType::kI64, ToDim(to)), dtype);
    if (align_corners) return at * (Cast(from - 1, dtype) / Cast(Max(to - 1, 1), dtype));
    const Value step = factor ? builder().Scalar(dtype, 1 / *factor) : Cast(from, dtype) / Cast(to, dtype);
    return half_pixel ? (at + 0.5) * step - shift : at * step;
  }
};

// Each result is a weighted sum of sources. Both are [results, taps]; with no weights, there is one source.
struct Taps {
  Value sources;
  Value weights;
};
using Method = Taps (*)(const Scaling&, DType);

// In float32, so that a position which is a whole number rounds as it does in MindSpore and PyTorch.
Taps Nearest(const Scaling& scaling, DType) {
  const Value at = scaling.Positions(DType::kF32, 0);
  return {Min(Cast(Floor(scaling.align_corners ? at + 0.5 : at), DType::kI64), scaling.from - 1)};
}

// The `count` sources round each position, with their distances from it as the weights.
Taps Neighbours(Value at, int64_t count) {
  const Shape shape{at.dim(0), count};
  const Value first = Cast(Floor(at), DType::kI64) - at.builder().Index(count / 2 - 1);
  const Value sources = Along(first, shape, 0) + Positions(at.builder(), shape, 1);
  return {sources, Abs(Cast(sources, at.dtype()) - Along(at, shape, 0))};
}

Taps Linear(const Scaling& scaling, DType dtype) {
  const Taps near = Neighbours(Max(scaling.Positions(dtype, 0.5), 0), 2);
  return {Min(near.sources, scaling.from - 1), 1 - near.weights};
}

// Keys's kernel.
Value CubicWeights(Value gap, double a) {
  return Where(LessEqual(gap, 1), ((a + 2) * gap - (a + 3)) * Square(gap) + 1,
               ((a * gap - 5 * a) * gap + 8 * a) * gap - 4 * a);
}

// As `mint` has it: the border is repeated.
Taps ExactCubic(const Scaling& scaling, DType dtype) {
  const auto [sources, gap] = Neighbours(scaling.Positions(dtype, 0.5), 4);
  return {Clamp(sources, 0, scaling.from - 1), CubicWeights(gap, -0.75)};
}

// MindSpore reads its weights from a table of 1024 steps. With half-pixel centres it leaves out what lies beyond the
// border.
Taps Cubic(const Scaling& scaling, DType dtype) {
  constexpr double kSteps = 1024;
  const Value at = scaling.Positions(DType::kF32, 0.5);
  const auto [sources, gap] = Neighbours(Cast(Floor(at) + Round((at - Floor(at)) * kSteps) / kSteps, dtype), 4);
  Value weights = CubicWeights(gap, scaling.half_pixel ? -0.5 : -0.75);
  const Value inside = Clamp(sources, 0, scaling.from - 1);
  if (!scaling.half_pixel) return {inside, weights};
  weights = Where(Equal(inside, sources), weights, 0);
  return {inside, weights / Spread(Sum(weights, {1}), weights.shape(), {1})};
}

// Window i is [floor(i n / m), ceil((i + 1) n / m)). Taps past its end repeat its last source, with no weight.
Taps Area(const Scaling& scaling, DType dtype) {
  const Value most =
      Where(Equal(scaling.from % scaling.to, 0), scaling.from / scaling.to, CeilDivide(scaling.from, scaling.to) + 1);
  const Shape shape{ToDim(scaling.to), ToDim(most)};
  const Value window = Positions(scaling.builder(), shape, 0);
  const Value first = window * scaling.from / scaling.to;
  const Value end = CeilDivide((window + 1) * scaling.from, scaling.to);
  const Value sources = first + Positions(scaling.builder(), shape, 1);
  return {Min(sources, end - 1), Cast(Less(sources, end), dtype) / Cast(end - first, dtype)};
}

// Each source counts by the share of the result's width that it covers.
Taps Overlap(const Scaling& scaling, DType dtype) {
  Builder& b = scaling.builder();
  const Value is_aligned = Less(scaling.align_corners ? 1 : HUGE_VAL, scaling.to);
  const Value width = Where(is_aligned, Cast(scaling.from - 1, dtype) / Cast(scaling.to - 1, dtype),
                            Cast(scaling.from, dtype) / Cast(scaling.to, dtype));
  const Shape shape{ToDim(scaling.to), ToDim(Cast(Ceil(width), DType::kI64) + 1)};
  const Value start = Cast(Positions(b, shape, 0), dtype) * width;
  const Value source = Floor(start) + Cast(Positions(b, shape, 1), dtype);
  return {Min(Cast(source, DType::kI64), scaling.from - 1),
          Max(Min(source + 1, start + width) - Max(source, start), 0) / width};
}

Value Weighted(Value x, Value weights, int64_t axis) {
  weights = x.builder().Broadcast(weights, x.shape(), {axis, axis + 1});
  return Where(Equal(weights, 0), 0, weights * x);
}

Value Resample(Value x, int64_t axis, const Taps& taps) {
  x = x.builder().Gather(x, taps.sources, axis);
  return taps.weights.valid() ? Sum(Weighted(x, taps.weights, axis), {axis + 1}) : x;
}

Value ResampleTransposed(Value dy, int64_t axis, const Taps& taps, Dim length) {
  const Value zeros = dy.builder().Full(dy.dtype(), Replaced(dy.shape(), axis, length), 0);
  if (taps.weights.valid()) {
    dy = Weighted(Spread(dy, Inserted(dy.shape(), axis + 1, taps.sources.dim(1)), {axis + 1}), taps.weights, axis);
  }
  return ScatterAxis(zeros, taps.sources, dy, axis, kAdd);
}

Checked<> ReadFactors(const Call& call, std::vector<Scaling>& scalings) {
  FGC_TRY(call.Expect(call.Has("scales") && call["scales"].items().size() == scalings.size(), "size",
                      "given, or else a scale for each spatial axis"));
  for (size_t axis = 0; axis < scalings.size(); ++axis) {
    const Abstract& scale = call["scales"].items()[axis];
    FGC_TRY(call.Expect(scale.is(Abstract::Kind::kNumber) && scale.literal() != nullptr, "scales", "constant numbers"));
    const auto* real = scale.Constant<Tensor>();
    scalings[axis].factor =
        real != nullptr ? real->Real(0) : static_cast<double>(scale.integer().constant().value_or(0));
  }
  return {};
}

// The last `rank` axes of x, or for a gradient those that x came from. A size of None or -1 keeps the extent.
Checked<Values> ReadOtherExtents(const LoweringCall& call, int rank, std::vector<Scaling>& scalings) {
  const Value x = call.value("x");
  Values extents;
  for (int axis = x.rank() - rank; axis < x.rank(); ++axis) extents.push_back(Length(x, axis));
  if (!call.Has("original") && !call.Has("size")) FGC_TRY(ReadFactors(call, scalings));
  if (call.Has("original")) {
    for (int axis = 0; axis < rank; ++axis) extents[axis] = Length(call.value("original"), axis - rank);
  } else if (const std::string_view name = call.Has("input_size") ? "input_size" : "size"; call.Has(name)) {
    Values sizes = FGC_TRY(call.ReadSizes(name));
    if (sizes.size() == 1) sizes.resize(rank, sizes[0]);
    FGC_TRY(call.Expect(std::ssize(sizes) >= rank, name, "an extent for each spatial axis"));
    for (int axis = 0; axis < rank; ++axis) {
      extents[axis] = sizes.end()[axis - rank].splat() == -1.0 ? extents[axis] : sizes.end()[axis - rank];
    }
  } else {
    for (int axis = 0; axis < rank; ++axis) {
      extents[axis] = Cast(Cast(extents[axis], DType::kF64) * scalings[axis].factor.value_or(1), DType::kI64);
    }
  }
  return extents;
}

enum class Direction : uint8_t { kForward, kBackward };

// One scaling for each of the last `rank` axes, always in the direction of the forward pass.
Checked<std::vector<Scaling>> ReadScalings(const LoweringCall& call, int rank, Direction direction) {
  Scaling style{.align_corners = call.Has("align_corners") && FGC_TRY(call.Flag("align_corners"))};
  if (call.Has("coordinate_transformation_mode")) {
    const int mode =
        FGC_TRY(call.Enum("coordinate_transformation_mode", {"asymmetric", "align_corners", "half_pixel"}));
    style = {.align_corners = mode == 1, .half_pixel = mode == 2};
  }
  style.half_pixel |= call.Has("half_pixel_centers") && FGC_TRY(call.Flag("half_pixel_centers"));
  std::vector<Scaling> scalings(rank, style);
  const Values others = FGC_TRY(ReadOtherExtents(call, rank, scalings));
  call.CheckedShape(others);
  for (int axis = 0; axis < rank; ++axis) {
    Scaling& scaling = scalings[axis];
    scaling.from = Length(call.value("x"), axis - rank);
    scaling.to = others[axis];
    if (direction == Direction::kBackward) std::swap(scaling.from, scaling.to);
    call.Require(Less(0, scaling.from) & Less(0, scaling.to), Code::kExtentMismatch,
                 "cannot resize an extent of $0 to $1", {scaling.from, scaling.to});
  }
  return scalings;
}

// The channels go last, where they are read a vector at a time.
Operator Resizing(std::string_view name, const char* signature, int rank, Method method,
                  Direction direction = Direction::kForward) {
  return DecompositionInF32(name, signature, [=](LoweringCall& call) -> Decomposed {
    const int first = call["x"].rank() - rank - 1;
    Value x = MoveAxis(call.value("x"), first, first + rank);
    int axis = first;
    for (const Scaling& scaling : FGC_TRY(ReadScalings(call, rank, direction))) {
      if (direction == Direction::kBackward) {
        x = ResampleTransposed(x, axis, method(scaling, x.dtype()), ToDim(scaling.from));
      } else if (method == Area && (scaling.from % scaling.to).splat() == 0.0) {
        x = Mean(Regroup(x, axis, axis + 1, {ToDim(scaling.to), ToDim(scaling.from / scaling.to)}), {axis + 1});
      } else {
        x = Resample(x, axis, method(scaling, x.dtype()));
      }
      ++axis;
    }
    return MoveAxis(x, first + rank, first);
  });
}

// Its images have their channels last, and its result is float32.
Decomposed ResizeByArea(LoweringCall& call) {
  const Shape size = FGC_TRY(call.ReadShape("size"));
  FGC_TRY(call.Expect(size.size() == 2, "size", "a height and a width"));
  Value x = call.value("x", DType::kF32);
  for (const int axis : {1, 2}) {
    const Scaling scaling{Length(x, axis), call.builder().Extent(size[axis - 1]), FGC_TRY(call.Flag("align_corners"))};
    call.Require(Less(0, scaling.from) & Less(0, scaling.to), Code::kExtentMismatch,
                 "cannot resize an extent of $0 to $1", {scaling.from, scaling.to});
    x = Resample(x, axis, Overlap(scaling, x.dtype()));
  }
  return x;
}

// Gives the maxima over the last `rank` axes, and their positions within their channels.
DecompositionRule AdaptiveMaxPool(int rank, DType index_type) {
  return [=](LoweringCall& call) -> Decomposed {
    Builder& b = call.builder();
    const Value x = call.value("x");
    const int first = x.rank() - rank;
    Value flat = b.Index(0);
    Ints taps;
    for (const Scaling& scaling : FGC_TRY(ReadScalings(call, rank, Direction::kForward))) {
      const Value sources = Area(scaling, DType::kF32).sources;
      const Shape grid = Joined(flat.shape(), sources.shape());
      const Ints added{flat.rank(), flat.rank() + 1};
      flat = Spread(flat, grid, added) * scaling.from + b.Broadcast(sources, grid, added);
      taps.push_back(first + added[1]);
    }
    const Value windows = b.Gather(MergeAxes(x, first, x.rank()), flat, first);
    const Value positions = LabelOfExtreme(kMax, windows, Spread(flat, windows.shape(), Axes(first)), taps);
    return Values{Reduce(kMax, windows, taps), Cast(positions, index_type)};
  };
}

}  // namespace

Operators ResizingOperators() {
  using enum Direction;
  constexpr const char* kOfAnyType = "x: tensor[4], size, align_corners=false, half_pixel_centers=false";
  constexpr const char* kOfFloats = "x: float[4], size, align_corners=false, half_pixel_centers=false";
  constexpr const char* kOfOriginal = "x: float[4], original: float[4], align_corners=false, half_pixel_centers=false";
  return {
      Resizing("ResizeNearestNeighbor", kOfAnyType, 2, Nearest),
      Resizing("ResizeNearestNeighborV2", kOfAnyType, 2, Nearest),
      Resizing("ResizeNearestNeighborGrad", kOfFloats, 2, Nearest, kBackward),
      Resizing("ResizeNearestNeighborV2Grad", kOfFloats, 2, Nearest, kBackward),
      Resizing("UpsampleNearest1D", "x: tensor[3], size=none, scales=none", 1, Nearest),
      Resizing("UpsampleNearest2D", "x: tensor[4], size=none, scales=none", 2, Nearest),
      Resizing("UpsampleNearest3D", "x: tensor[5], size=none, scales=none", 3, Nearest),
      Resizing("UpsampleNearest1DGrad", "x: float[3], input_size, size=none, scales=none", 1, Nearest, kBackward),
      Resizing("UpsampleNearest2DGrad", "x: float[4], input_size, size=none, scales=none", 2, Nearest, kBackward),
      Resizing("UpsampleNearest3DGrad", "x: float[5], input_size, size=none, scales=none", 3, Nearest, kBackward),
      Resizing("ResizeLinear1D", "x: float[3], size, coordinate_transformation_mode=1", 1, Linear),
      Resizing("ResizeLinear1DGrad", "x: float[3], original: float[3], coordinate_transformation_mode=1", 1, Linear,
               kBackward),
      Resizing("ResizeBilinearV2", kOfFloats, 2, Linear),
      Resizing("ResizeBilinearGrad", kOfOriginal, 2, Linear, kBackward),
      Resizing("UpsampleBilinear2D",
               "x: float[4], size=none, scales=none, align_corners=false, half_pixel_centers=true", 2, Linear),
      Resizing("UpsampleTrilinear3D",
               "x: float[5], size=none, scales=none, align_corners=false, half_pixel_centers=true", 3, Linear),
      Resizing("UpsampleBilinear2DGrad",
               "x: float[4], input_size, size=none, scales=none, align_corners=false, half_pixel_centers=true", 2,
               Linear, kBackward),
      Resizing("UpsampleTrilinear3DGrad",
               "x: float[5], input_size, size=none, scales=none, align_corners=false, half_pixel_centers=true", 3,
               Linear, kBackward),
      Resizing("ResizeBicubic", kOfFloats, 2, Cubic),
      Resizing("ResizeBicubicGrad", kOfOriginal, 2, Cubic, kBackward),
      Resizing("AdaptiveAvgPool2D", "x: float[3..4], size", 2, Area),
      Resizing("AdaptiveAvgPool3D", "x: float[4..5], size", 3, Area),
      Resizing("AdaptiveAvgPool2DGrad", "x: float[3..4], size", 2, Area, kBackward),
      Resizing("AdaptiveAvgPool2DGradExt", "x: float[3..4], original: float[3..4]", 2, Area, kBackward),
      Resizing("AdaptiveAvgPool3DGrad", "x: float[4..5], size", 3, Area, kBackward),
      Decomposition("AdaptiveMaxPool2D", "x: numeric[3..4], size", AdaptiveMaxPool(2, DType::kI64)),
      Decomposition("AdaptiveMaxPool1D", "x: numeric[2..3], size", AdaptiveMaxPool(1, DType::kI64)),
      Decomposition("AdaptiveMaxPool3D", "x: numeric[4..5], size", AdaptiveMaxPool(3, DType::kI32)),
      Resizing("AdaptiveAvgPool1D", "x: float[2..3], size", 1, Area),
      Resizing("AdaptiveAvgPool3DGradExt", "x: float[4..5], original: float[4..5]", 3, Area, kBackward),
      Resizing("UpsampleLinear1D", "x: float[3], size=none, scales=none, align_corners=false, half_pixel_centers=true",
               1, Linear),
      Resizing("UpsampleLinear1DGrad",
               "x: float[3], input_size, size=none, scales=none, align_corners=false, half_pixel_centers=true", 1,
               Linear, kBackward),
      Resizing("UpsampleBicubic2D", "x: float[4], size=none, scales=none, align_corners=false, half_pixel_centers=true",
               2, ExactCubic),
      Resizing("UpsampleBicubic2DGrad",
               "x: float[4], input_size, size=none, scales=none, align_corners=false, half_pixel_centers=true", 2,
               ExactCubic, kBackward),
      Decomposition("ResizeArea", "x: numeric[4], size, align_corners=false", ResizeByArea),
  };
}

}  // namespace fgc
