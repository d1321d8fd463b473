// Runs core ops one at a time. This is the reference for every other engine.
#pragma once

#include <memory>

#include "backends/executable.h"
#include "compiler/ir/module.h"

namespace fgc {

std::unique_ptr<Executable> MakeInterpreter(Module module, const RunOptions& options);

}  // namespace fgc
