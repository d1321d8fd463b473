#include "compiler/primitives/windows.h"

#include <algorithm>

namespace fgc {
namespace {

Checked<Ints> ReadAmounts(const Call& call, std::string_view name, int64_t least) {
  const Ints all = call.Has(name) ? FGC_TRY(call.Integers(name)) : Ints{};
  const auto valid = [&](int64_t item) { return item >= least && item <= INT32_MAX; };
  FGC_TRY(call.Expect(std::ranges::all_of(all, valid), name,
                      least > 0 ? "positive integers" : "integers that are not negative"));
  return all;
}

// Releases write one entry, or one for each axis, or the batch and the channels too.
Checked<Ints> ForEachAxis(const Call& call, std::string_view name, const Ints& all, const Ints& otherwise) {
  if (all.size() <= 1) return all.empty() ? otherwise : Ints(otherwise.size(), all[0]);
  FGC_TRY(call.Expect(all.size() >= otherwise.size(), name, "one integer, or one for each axis"));
  return Ints(all.end() - std::ssize(otherwise), all.end());
}

// `pad_list` holds pairs. A gradient may fill in only that.
Checked<> ReadPads(const Call& call, const GeometryNames& names, Geometry& geometry) {
  const std::string_view name = names.pads;
  for (const std::string_view source : {name, std::string_view("pad_list")}) {
    if (source != name && call.Has(source) && std::ranges::count(FGC_TRY(call.Integers(source)), -1) > 0) continue;
    const Ints all = FGC_TRY(ReadAmounts(call, source, 0));
    const bool pairs = (names.has_pairs || source != name) && all.size() == 2 * geometry.taps.size();
    const Ints even = pairs ? Ints{} : FGC_TRY(ForEachAxis(call, source, all, Ints(geometry.rank())));
    for (size_t axis = 0; axis < geometry.taps.size(); ++axis) {
      geometry.before[axis] = std::max(geometry.before[axis], pairs ? all[2 * axis] : even[axis]);
      geometry.after[axis] = std::max(geometry.after[axis], pairs ? all[2 * axis + 1] : even[axis]);
    }
  }
  return {};
}

}  // namespace

Checked<Geometry> ReadGeometry(const Call& call, int rank, const GeometryNames& names, const Ints& taps) {
  constexpr int64_t kLongestReach = 1 << 16;
  const auto read = [&](std::string_view name, const Ints& otherwise) -> Checked<Ints> {
    return ForEachAxis(call, name, FGC_TRY(ReadAmounts(call, name, 1)), otherwise);
  };
  const Ints ones(rank, 1);
  Geometry geometry{
      .taps = taps.empty() ? FGC_TRY(read(names.taps, ones)) : taps, .before = Ints(rank), .after = Ints(rank)};
  geometry.strides = FGC_TRY(read(names.strides, taps.empty() ? geometry.taps : ones));
  geometry.dilations = FGC_TRY(read(names.dilations, ones));
  for (int axis = 0; axis < rank; ++axis) {
    if (geometry.reach(axis) > kLongestReach || geometry.strides[axis] > kLongestReach) {
      return call.Unsupported("so large a window");
    }
  }
  if (call.Has("pad_mode")) {
    geometry.padding = static_cast<Geometry::Padding>(FGC_TRY(call.Enum("pad_mode", {"pad", "same", "valid"})));
  }
  if (geometry.padding != Geometry::kExplicit) return geometry;
  geometry.ceil_mode = call.Has("ceil_mode") && FGC_TRY(call.Flag("ceil_mode"));
  FGC_TRY(ReadPads(call, names, geometry));
  return geometry;
}

// Works out the padding and the count of windows along each axis, and checks that one window fits.
Placement PlaceWindows(const LoweringCall& call, const Geometry& geometry, const Shape& extents) {
  Builder& b = call.builder();
  Placement placement;
  for (int axis = 0; axis < geometry.rank(); ++axis) {
    const Value extent = b.Extent(extents[axis]);
    const Value reach = b.Index(geometry.reach(axis));
    const Value stride = b.Index(geometry.strides[axis]);
    Value before = b.Index(geometry.before[axis]);
    Value added = before + b.Index(geometry.after[axis]);
    if (geometry.padding == Geometry::kSame) {  // An odd element of padding goes at the end.
      added = geometry.strides[axis] == 1 ? reach - 1 : Max(reach - 1 - (extent - 1) % stride, 0);
      before = added / 2;
    }
    const Value padded = extent + added;
    Value covered = padded;
    if (geometry.ceil_mode) {  // A window must still start before the input ends.
      const Value last = Min(CeilDivide(Max(padded - reach, 0), stride), (extent + before - 1) / stride);
      covered = Max(last * stride + reach, padded);
    }
    call.Require(LessEqual(reach, covered), Code::kExtentMismatch, "slides a window of $0 over an extent of only $1",
                 {reach, extent});
    placement.before.push_back(before);
    placement.with_padding.push_back(padded);
    placement.covered.push_back(ToDim(covered));
    placement.counts.push_back(ToDim((covered + (stride - reach)) / stride));
  }
  return placement;
}

Value Covered(Value x, const Placement& placement, double fill) {
  Builder& b = x.builder();
  return b.Pad(x, b.Scalar(x.dtype(), fill), Joined(Joined({b.Index(0)}, placement.before), {b.Index(0)}),
               Joined(Joined({x.dim(0)}, placement.covered), {x.dim(-1)}));
}

Value Windows(Value x, const Geometry& geometry, const Placement& placement, double fill) {
  return x.builder().Window(Covered(x, placement, fill), ToShape(geometry.taps), geometry.strides, geometry.dilations);
}

}  // namespace fgc
