// Processors store float16 and bfloat16 but do not compute in them.
#pragma once

#include "compiler/ir/module.h"

namespace fgc {

// Does each op on halves in f32, and rounds its result. Halves are then only moved, and cast to and from f32.
Module WidenHalves(const Module& module);

}  // namespace fgc
