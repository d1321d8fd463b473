// Translates a MindIR file into graph ops.
#pragma once

#include <memory>

#include "compiler/base/file.h"
#include "compiler/ir/module.h"

namespace fgc {

// The module's weights are ranges of the file, which they keep mapped.
Checked<Module> ReadMindir(const std::shared_ptr<const MappedFile>& file);

}  // namespace fgc
