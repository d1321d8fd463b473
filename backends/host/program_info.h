// What a caller must know about a compiled program, beside its code.
#pragma once

#include <vector>

#include "backends/executable.h"
#include "compiler/base/diagnostic.h"
#include "compiler/ir/module.h"

namespace fgc::host {

struct ProgramInfo {
  std::vector<Type> results;
  Diagnostics faults;  // The entry returns one more than a position here.
  std::vector<KernelTime> kernels;
};

}  // namespace fgc::host
