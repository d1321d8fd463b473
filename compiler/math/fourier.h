// The discrete Fourier transform, in O(n log n) at any length.
//
// A static length is split by Cooley and Tukey's algorithm into small transforms, which are matrix products and so run
// on the target's fastest kernels. A large prime, or a dynamic length, becomes a convolution by Bluestein's algorithm.
#pragma once

#include "compiler/math/complex.h"

namespace fgc {

// The first `count` coefficients of the transform of length n along the axis, without any scaling. x is cut to n
// elements or filled up with zeros. `sign` is that of the exponent: -1 for the forward transform, and 1 for the
// inverse.
Complex Fourier(const Complex& x, int64_t axis, Dim n, Dim count, int sign);

}  // namespace fgc
