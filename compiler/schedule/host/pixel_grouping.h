// Pixel grouping: a convolution with few outputs leaves most of each vector idle. Several neighbouring pixels can fill
// it instead, with a wider filter that holds a shifted copy of the first for each.
//
//   %y = convolution(%x, $w) {dilations = (1, 1), groups = 1, strides = (1, 1)} : f32[1, 8, 8, 4]
// becomes, for an f32[3, 3, 8, 4] filter and 16 lanes, the equivalent of
//   %wide = concat(%w0, %w1, %w2, %w3) {axis = 3} : f32[3, 6, 8, 16]
//   %1 = convolution(%x, %wide) {dilations = (1, 1), groups = 1, strides = (1, 4)} : f32[1, 8, 2, 16]
//   %y = reshape(%1) : f32[1, 8, 8, 4]
// where each %wN is $w padded with zeros, N taps along.
//
// It needs one group, a static filter and width, and no dilation along the width.
#pragma once

#include "absl/functional/function_ref.h"
#include "compiler/ir/builder.h"

namespace fgc::host {

// How many pixels along the last spatial axis to compute at once; 1 if more would not pay.
int64_t ChoosePixelsPerVector(const Ints& filter, int64_t stride, int64_t result_width, int64_t lanes);

// The filter for that many pixels. Its stride is as many times the original's.
Value FilterForPixels(Value filter, int64_t stride, int64_t pixels);

// The zeros in that filter turn a neighbour's infinity or NaN into a NaN outside its window. So if the result holds any
// NaN, those elements are taken from `direct`, which is otherwise not run.
Value RecomputeNans(Value grouped, absl::FunctionRef<Value()> direct);

}  // namespace fgc::host
