// Bessel functions of order 0 and 1. They take and give float64.
#pragma once

#include "compiler/math/arrays.h"

namespace fgc {

Value BesselJ(int order, Value x);
Value BesselY(int order, Value x);
// The modified functions, without their exponential trend: I times e^-|x|, and K times e^x.
Value ScaledBesselI(int order, Value x);
Value ScaledBesselK(int order, Value x);

}  // namespace fgc
