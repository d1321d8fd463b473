// A convolution with few outputs leaves most of each vector idle. Several neighbouring pixels can fill it instead, with
// a wider filter that holds a shifted copy of the first for each.
#pragma once

#include "absl/functional/function_ref.h"
#include "compiler/ir/builder.h"
#include "compiler/schedule/target.h"

namespace fgc {

// How many pixels along the last spatial axis to compute at once; 1 if more would not pay.
int64_t ChoosePixelsPerVector(const Ints& filter, int64_t stride, int64_t result_width, const Target& target);

// The filter for that many pixels. Its stride is as many times the original's.
Value FilterForPixels(Value filter, int64_t stride, int64_t pixels);

// The zeros in that filter turn a neighbour's infinity or NaN into a NaN outside its window. So if the result holds any
// NaN, those elements are taken from `direct`, which is otherwise not run.
Value RecomputeNans(Value grouped, absl::FunctionRef<Value()> direct);

}  // namespace fgc
