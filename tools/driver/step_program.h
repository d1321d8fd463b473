// Compiles a training step, an evaluation or an update: a module whose state the caller keeps, and gives to each call.
#pragma once

#include <memory>

#include "tools/driver/model.h"

namespace fgc {

// The module may still have composites.
Checked<std::unique_ptr<Executable>> CompileStep(const Module& module, const ModelOptions& options);

// The options for a small program beside the model's own. It runs on the host, on one thread, whatever runs the model.
ModelOptions OnOneCore(const ModelOptions& model);

}  // namespace fgc
