// A compiled library, loaded with its weights and ready to call.
#pragma once

#include <memory>
#include <vector>

#include "backends/executable.h"
#include "backends/host/cache.h"
#include "backends/host/program_info.h"

namespace fgc::host {

Checked<std::unique_ptr<Executable>> LoadProgram(const Cache::Entry& library, ProgramInfo info,
                                                 std::vector<Tensor> weights, const RunOptions& options);

}  // namespace fgc::host
