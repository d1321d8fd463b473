// What --profile reports: the time of a call, by kernel and by layer. The simulator's times mean nothing,
// so it reports counts.
#pragma once

#include <vector>

#include "tools/driver/model.h"
#include "tools/fgc/console.h"

namespace fgc {

Checked<> RequireKernels(const ModelOptions& options);
// Adds the fields `kernels` and `layers`, and for the simulator `counts` and `multiprocessors`.
void AddProfile(const std::vector<KernelTime>& kernels, int64_t calls, const ModelOptions& options, Json& report);
void PrintProfile(const Json& report);

}  // namespace fgc
