// Convolution and pooling. The core keeps channels last, so each is lowered between two transposes.
#include <algorithm>

#include "absl/strings/str_cat.h"
#include "compiler/ops/lowering.h"
#include "compiler/ops/registry.h"

namespace fgc {
namespace {

constexpr int kSpatialRank = 2;

enum class Padding : uint8_t { kExplicit, kSame, kValid };

struct Geometry {
  Ints taps;
  Ints strides;
  Ints dilations;
  Padding padding = Padding::kValid;
  Ints pads;  // Before and after each axis.

  int64_t reach(int axis) const { return (taps[axis] - 1) * dilations[axis] + 1; }
};

// Releases write two or four entries, of which the last two count.
Checked<Ints> SpatialPair(const Call& call, std::string_view name) {
  const Ints all = FGC_TRY(call.Integers(name));
  const auto valid = [](int64_t item) { return item > 0 && item <= INT32_MAX; };
  if (all.empty() || !std::ranges::all_of(all, valid)) return call.WrongKind(name, "positive integers");
  return all.size() == 1 ? Ints(kSpatialRank, all[0]) : Ints(all.end() - kSpatialRank, all.end());
}

Checked<Padding> ReadPadding(const Call& call) {
  FGC_TRY(call.Choice("format", {"NCHW"}));
  return static_cast<Padding>(FGC_TRY(call.Choice("pad_mode", {"pad", "same", "valid"})));
}

Checked<Extents> SlidShape(const Call& call, const Geometry& geometry, Extent channels) {
  const Abstract& x = call["x"];
  Extents shape{x.dim(0), std::move(channels)};
  for (int axis = 0; axis < kSpatialRank; ++axis) {
    const Extent& extent = x.dim(2 + axis);
    const int64_t stride = geometry.strides[axis];
    const int64_t added = geometry.padding == Padding::kSame
                              ? geometry.reach(axis) - 1
                              : geometry.pads[size_t{2} * axis] + geometry.pads[size_t{2} * axis + 1];
    const Extent room = extent + (added - geometry.reach(axis));
    if (room.constant().value_or(0) < 0) {
      return call
          .Fault(
              Code::kExtentMismatch,
              absl::StrCat("slides a window of ", geometry.reach(axis), " over an extent of only ", call.Text(extent)),
              {extent})
          .Help("feed larger images, pad them, or remove a layer that shrinks them");
    }
    shape.push_back(room.FloorDivide(stride) + 1);
  }
  return shape;
}

// x with its channels last, padded so that every window lies inside it.
Value PaddedInput(const Lowering& call, Value x, const Geometry& geometry, Value fill) {
  Builder& b = call.builder();
  x = b.Transpose(x, {0, 2, 3, 1});
  Values before(x.rank(), b.Index(0));
  Shape shape = x.shape();
  for (int axis = 0; axis < kSpatialRank; ++axis) {
    const Value extent = b.Extent(x.dim(1 + axis));
    const Value reach = b.Index(geometry.reach(axis));
    Value total = b.Index(geometry.pads[size_t{2} * axis] + geometry.pads[size_t{2} * axis + 1]);
    before[1 + axis] = b.Index(geometry.pads[size_t{2} * axis]);
    if (geometry.padding == Padding::kSame) {  // The odd cell goes at the end.
      const Value stride = b.Index(geometry.strides[axis]);
      total = geometry.strides[axis] == 1 ? reach - 1 : Max(reach - 1 - (extent - 1) % stride, 0);
      before[1 + axis] = total / 2;
    }
    const Value padded = extent + total;
    call.Require(LessEqual(reach, padded), Code::kExtentMismatch, "slides a window of $0 over an extent of only $1",
                 {reach, extent});
    shape[1 + axis] = Builder::AsDim(padded);
  }
  return b.Pad(x, fill, before, shape);
}

Value ChannelsFirst(Value x) { return x.builder().Transpose(x, {0, 3, 1, 2}); }

Checked<Geometry> ConvolutionGeometry(const Call& call) {
  Geometry geometry{{},
                    FGC_TRY(SpatialPair(call, "stride")),
                    FGC_TRY(SpatialPair(call, "dilation")),
                    FGC_TRY(ReadPadding(call)),
                    Ints(size_t{2} * kSpatialRank)};
  for (const int axis : {2, 3}) {
    geometry.taps.push_back(call["filter"].dim(axis).constant().value_or(0));
    if (geometry.taps.back() == 0 || geometry.taps.back() > INT32_MAX)
      return call.Unsupported("a filter with no fixed size");
  }
  if (geometry.padding != Padding::kExplicit) return geometry;
  const Ints pads = FGC_TRY(call.Integers("pad"));
  const auto valid = [](int64_t pad) { return pad >= 0 && pad <= INT32_MAX; };
  if ((pads.size() != 1 && pads.size() != geometry.pads.size()) || !std::ranges::all_of(pads, valid)) {
    return call.WrongKind("pad", "one or four integers that are not negative");
  }
  geometry.pads = pads.size() == 1 ? Ints(geometry.pads.size(), pads[0]) : pads;
  return geometry;
}

Checked<Abstract> InferConv2D(Call& call) {
  const Abstract x = FGC_TRY(call.Tensor("x", 4, 4));
  const Abstract filter = FGC_TRY(call.Tensor("filter", 4, 4));
  FGC_TRY(call.RequireFloat("x"));
  FGC_TRY(call.RequireSameDType({"x", "filter"}));
  const Geometry geometry = FGC_TRY(ConvolutionGeometry(call));
  const int64_t groups = FGC_TRY(call.Positive("group"));
  if (!filter.dim(0).constant() || !filter.dim(1).constant()) return call.Unsupported("a filter with no fixed size");
  if (*filter.dim(0).constant() % groups != 0) {
    return call
        .Fault(Code::kExtentMismatch,
               absl::StrCat("cannot split ", call.Text(filter.dim(0)), " output channels into ", groups, " groups"))
        .Help("choose a number of groups that divides them");
  }
  const Extent channels = groups == 1 ? filter.dim(1) : filter.dim(1) * groups;
  if (!call.Unify(x.dim(1), channels)) {
    const bool channels_last = x.dim(3) == channels;
    return call
        .Fault(Code::kContractionMismatch,
               absl::StrCat("takes ", call.Text(channels), " channels but receives ", call.Text(x.dim(1))),
               {x.dim(1), channels})
        .Help(channels_last ? "the input seems to have its channels last; transpose it with (0, 3, 1, 2)"
                            : absl::StrCat("build the layer with in_channels=", call.Text(x.dim(1)),
                                           ", or change what feeds it"));
  }
  return Abstract::Tensor(x.dtype(), FGC_TRY(SlidShape(call, geometry, filter.dim(0))));
}

Values LowerConv2D(Lowering& call) {
  Builder& b = call.builder();
  const Geometry geometry = *ConvolutionGeometry(call);
  const int64_t groups = *call.Positive("group");
  const Value filter = b.Transpose(call.value("filter"), {2, 3, 1, 0});
  const Value x = call.WithDim(call.value("x"), 1, filter.dim(2).size * groups, Code::kContractionMismatch);
  const Value padded = PaddedInput(call, x, geometry, b.Scalar(x.dtype(), 0));
  return {ChannelsFirst(b.Convolution(padded, filter, geometry.strides, geometry.dilations, groups))};
}

Checked<Geometry> PoolGeometry(const Call& call) {
  return Geometry{FGC_TRY(SpatialPair(call, "kernel_size")), FGC_TRY(SpatialPair(call, "strides")),
                  Ints(kSpatialRank, 1), FGC_TRY(ReadPadding(call)), Ints(size_t{2} * kSpatialRank)};
}

Checked<Abstract> InferMaxPool(Call& call) {
  const Abstract x = FGC_TRY(call.Tensor("x", 4, 4));
  if (x.dtype() == DType::kBool) return call.Unsupported("bools");
  const Geometry geometry = FGC_TRY(PoolGeometry(call));
  return Abstract::Tensor(x.dtype(), FGC_TRY(SlidShape(call, geometry, x.dim(1))));
}

Values LowerMaxPool(Lowering& call) {
  Builder& b = call.builder();
  const Geometry geometry = *PoolGeometry(call);
  const Value x = call.value("x");
  const Value padded = PaddedInput(call, x, geometry, b.Scalar(x.dtype(), -std::numeric_limits<double>::infinity()));
  const Value windows = b.Window(padded, ToShape(geometry.taps), geometry.strides, geometry.dilations);
  return {ChannelsFirst(b.Reduce(OpKind::kMax, windows, {3, 4}))};
}

}  // namespace

Operators WindowOperators() {
  return {
      {"Conv2D", R"(x, filter, stride=1, dilation=1, pad_mode="valid", pad=0, group=1, format=0)", InferConv2D,
       LowerConv2D},
      {"MaxPool", R"(x, kernel_size=1, strides=1, pad_mode="valid", format=0)", InferMaxPool, LowerMaxPool},
  };
}

}  // namespace fgc
