// Type promotion of float16 and bfloat16, which processors store but do not compute in. Each op on halves is done in
// f32, and its result is rounded. A contraction's operands are widened to its accumulator.
//
//   %y = add(%a, %b) : f16[64]
// becomes
//   %1 = cast(%a) : f32[64]
//   %2 = cast(%b) : f32[64]
//   %3 = add(%1, %2) : f32[64]
//   %y = cast(%3) : f16[64]
//
// It takes any core module. Afterwards halves are only moved, and cast to and from f32.
#pragma once

#include "compiler/ir/module.h"

namespace fgc {

Module WidenHalves(const Module& module);

}  // namespace fgc
