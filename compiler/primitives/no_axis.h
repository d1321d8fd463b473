// What the routines behind MindSpore's ShapeCalc share with the operators that use their results.
#pragma once

#include <cstdint>

namespace fgc {

// Fills the gaps in a list of axes whose length only the run could tell, so that it can be a tuple of fixed length.
inline constexpr int64_t kNoAxis = INT32_MAX;

}  // namespace fgc
