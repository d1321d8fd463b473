// Finds which tensors a module's writes may reach, by unifying the values that may be one another (Steensgaard, 1996).
// It errs towards "written", which costs speed and never changes a result.
#pragma once

#include "compiler/ir/writes.h"

namespace fgc {

Writes FindWrites(const Module& module);

// MindSpore writes `i = Tensor(0); i += 1` as a write to a constant. This puts a copy in the constant's place, made
// afresh each time that its graph runs, as in Python. A constant that is changed by a statement such as `c.add_(x)`,
// and is known to other graphs only by its name, gets one copy for the whole call.
void CopyWrittenConstants(Module& module);

}  // namespace fgc
