// Translates a MindIR file into graph ops.
#pragma once

#include <memory>

#include "compiler/frontend/opener.h"
#include "compiler/ir/module.h"

namespace fgc {

// The module's weights are ranges of the file, or of those beside it, which they keep mapped.
Checked<Module> ReadMindir(const File& file, Opener& opener);

}  // namespace fgc
