// Finiteness checks: add `check` ops that end a call at a NaN or an infinity. They change no result.
//
//   %1 = log(%x) : f32[]
//   return %1
// becomes, by RequireFiniteLoss,
//   %1 = log(%x) : f32[]
//   %2 = abs(%1) : f32[]
//   %3 = lt(%2, f32[](inf)) : bool[]
//   check(%3) {code = "E0303", message = "the loss itself overflowed"}
//   return %1
#pragma once

#include "compiler/ir/module.h"

namespace fgc {

// Checks the entry's first result, which must be a float. The check comes as soon as that is known, so a failure leaves
// the weights as they were.
Module RequireFiniteLoss(const Module& module);

// Checks the results of each primitive, so that the error names the first one that went wrong. An infinity that comes
// from a constant, as in an attention mask, is let through. The module must keep its composites, because only then do
// its origins tell the primitives apart.
Module RequireFiniteLayers(const Module& module);

}  // namespace fgc
