// Checks that end a call at a NaN or an infinity.
#pragma once

#include "compiler/ir/module.h"

namespace fgc {

// The entry's first result is checked as soon as it is known, so before any update that follows it.
Module RequireFiniteLoss(const Module& module);

// Each primitive's results are checked, so the fault names the first one that went wrong. An infinity that comes from a
// constant, as in an attention mask, is let through. The module must keep its composites.
Module RequireFiniteLayers(const Module& module);

}  // namespace fgc
