// What the routines behind MindSpore's ShapeCalc share with the reductions that use their results.
#pragma once

#include <cstdint>

namespace fgc {

// Pads a list of axes whose length would be known only at run time, so that it can be a tuple of fixed length.
inline constexpr int64_t kNoAxis = INT32_MAX;

}  // namespace fgc
