// Legalization: rewrites the ops that the target cannot run as the core defines them. The host has none, and
// gpu/legalization.h lists a GPU's. It takes any core module.
#pragma once

#include "compiler/ir/module.h"
#include "compiler/schedule/target.h"

namespace fgc {

Module Legalize(const Module& module, const Target& target);

}  // namespace fgc
