// The two transposes of a convolution. Images have their channels last.
#pragma once

#include "compiler/ops/windows.h"

namespace fgc {

// The gradient of an input of these spatial extents, which had `before` cells of padding in front. The filter is
// MindSpore's: [outputs, inputs / groups, taps...].
Value ConvolveTransposed(Value dy, Value filter, Geometry geometry, int64_t groups, const Values& before,
                         const Shape& extents);

// The gradient of the core's filter, [taps..., inputs / groups, outputs], from the windows of the input.
Value CorrelateWindows(Value windows, Value dy, int64_t groups);

}  // namespace fgc
