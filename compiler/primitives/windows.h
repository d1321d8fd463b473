// Windows that slide over the spatial axes of a tensor. The core keeps channels last, and so does everything here.
#pragma once

#include <string_view>

#include "compiler/math/convolution.h"
#include "compiler/ops/lowering_call.h"

namespace fgc {

// The names that a primitive gives the parts of its geometry. One that it lacks, or that is None, has its default.
struct GeometryNames {
  std::string_view taps;
  std::string_view strides;
  std::string_view dilations;
  std::string_view pads;
  bool has_pairs = false;  // Whether `pads` may hold two amounts for each axis.
};
// `taps` is for a primitive that takes them from its filter.
Checked<Geometry> ReadGeometry(const Call& call, int rank, const GeometryNames& names, const Ints& taps = {});

// Where the windows lie on an input of some extents.
struct Placement {
  Values before;
  Values with_padding;  // Without the overhang of `ceil_mode`.
  Shape covered;        // With it.
  Shape counts;
};
Placement PlaceWindows(const LoweringCall& call, const Geometry& geometry, const Shape& extents);

// x, padded so that every window lies inside it.
Value Covered(Value x, const Placement& placement, double fill);
// As [batch, windows..., taps..., channels].
Value Windows(Value x, const Geometry& geometry, const Placement& placement, double fill);

}  // namespace fgc
