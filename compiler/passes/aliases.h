// Alias analysis: finds which tensors a module's writes may reach, by unifying the values that may be one another
// (Steensgaard, 1996).
//
//   %a = Depend($w, %x)
//   %i = AssignAdd(%a, %x, token)
//   %m = Mul(%x, %x)
//
// Here the write reaches $w, %a and %i, so the specializer makes those references. %x and %m stay plain values.
//
// It needs a graph module, and no types. It errs towards "written", which costs speed and never changes a result.
#pragma once

#include "compiler/ir/writes.h"

namespace fgc {

Writes FindWrites(const Module& module);

// MindSpore exports `i = Tensor(0); i += 1` as a write to a constant. This makes the write go to a copy:
//
//   %i = AssignAdd(f32[2](1, 2), %x, token)
// becomes
//   %1 = TensorMove(f32[2](1, 2))
//   %i = AssignAdd(%1, %x, token)
//
// The copy is made afresh each time that its graph runs, as in Python. But if a statement such as `c.add_(x)` changes a
// constant that several graphs use, they must all see the change, so it gets one copy for the whole call.
void CopyWrittenConstants(Module& module);

}  // namespace fgc
