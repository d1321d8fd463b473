// The geometry of a sliding window, and the transposes of `window` and `convolution`. Images have their channels last.
#pragma once

#include "compiler/math/arrays.h"

namespace fgc {

struct Geometry {
  enum Padding : uint8_t { kExplicit, kSame, kValid };

  Ints taps;
  Ints strides;
  Ints dilations;
  Padding padding = kExplicit;
  Ints before;
  Ints after;
  bool ceil_mode = false;  // A last window may hang over the end.

  int rank() const { return static_cast<int>(taps.size()); }
  int64_t reach(int axis) const { return (taps[axis] - 1) * dilations[axis] + 1; }
};

Shape SpatialDims(Value x);

// The transpose of the `window` op: sums what lies at each position of an input of these extents.
Value SumWindows(Value windows, const Geometry& geometry, const Values& before, const Shape& extents);

// The gradient of an input of these spatial extents, which had `before` elements of padding in front. The filter is
// MindSpore's: [outputs, inputs / groups, taps...].
Value ConvolveTransposed(Value dy, Value filter, Geometry geometry, int64_t groups, const Values& before,
                         const Shape& extents);

// The gradient of the core's filter, [taps..., inputs / groups, outputs], from the windows of the input.
Value CorrelateWindows(Value windows, Value dy, int64_t groups);

}  // namespace fgc
