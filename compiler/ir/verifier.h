// Checks a module's structure and, in the core, its types.
#pragma once

#include "compiler/base/diagnostic.h"
#include "compiler/ir/module.h"

namespace fgc {

// Reports the first error. The types of graph ops are left to the specializer.
Checked<> Verify(const Module& module);

}  // namespace fgc
