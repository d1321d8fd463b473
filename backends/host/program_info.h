// What a caller must know about a compiled program, beside its code.
#pragma once

#include <vector>

#include "backends/executable.h"
#include "compiler/base/diagnostic.h"
#include "compiler/ir/module.h"

namespace fgc::host {

struct ProgramInfo {
  struct Print {
    std::vector<std::string> texts;
    std::vector<Type> values;
  };

  std::vector<Type> results;  // Without the state.
  std::vector<Print> prints;
  Diagnostics faults;  // The entry returns one more than a position here.
  std::vector<KernelTime> kernels;
};

}  // namespace fgc::host
