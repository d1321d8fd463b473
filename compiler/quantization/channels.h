// Quantization to 8 bits by channel. Activations are unsigned bytes on a grid that samples have chosen, so the layer
// before can round them in its epilogue. Weights are signed bytes, with a scale for each output channel.
#pragma once

#include <cstdint>
#include <vector>

#include "compiler/ir/builder.h"

namespace fgc::quantization {

// What samples showed of each channel of a tensor.
struct Ranges {
  std::vector<double> least;
  std::vector<double> most;
  std::vector<double> mean;
};

// Code q of channel c stands for `(q - zero) * steps[c]`.
struct Grid {
  Tensor steps;
  Tensor means;
  double zero = 0;
};

// A channel's step is folded into the weights that it meets, so a finer one for a narrow channel costs those weights
// precision. If `meets_bytes`, the two share the difference between channels equally, as in SmoothQuant.
Grid ChooseGrid(const Ranges& ranges, bool meets_bytes);
// For a tensor that has been scaled to fit.
Grid UnitGrid(int64_t channels, bool is_signed);

Value Encode(Value x, int64_t channel_axis, const Grid& grid);
Value Decode(Value codes, int64_t channel_axis, const Grid& grid);

// A filter of [taps..., channels / groups, outputs], for activations on a grid. The layer's result is the sum of the
// products of the codes, times `scales`, plus `bias`.
struct ByteFilter {
  Value codes;
  Value scales;
  Value bias;  // It also takes out the error that rounding the weights makes for the channels' means.
};

ByteFilter QuantizeFilter(Value filter, int64_t groups, const Grid& grid);
// The same without rounding, for a layer that multiplies in float32.
ByteFilter RescaleFilter(Value filter, int64_t groups, const Grid& grid);

// The step at which `largest` is so many steps. It is never zero.
Value StepFor(Value largest, double steps);
// To the nearest i8.
Value RoundToByte(Value x);

}  // namespace fgc::quantization
