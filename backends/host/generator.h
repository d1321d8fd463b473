// From a core module to C, in the steps that `fgc show --ir` can print.
#pragma once

#include <string>
#include <vector>

#include "backends/host/program_info.h"
#include "backends/host/unit.h"
#include "compiler/schedule/frozen.h"
#include "compiler/schedule/target.h"

namespace fgc::host {

// Arranges the products for the target, and separates the work on the weights.
Split Schedule(const Module& core, const Target& target);

struct Program {
  std::vector<Unit> units;  // Together they define `fgc_program`.
  ProgramInfo info;
};

struct GenerateOptions {
  bool profile = false;
  bool single_unit = false;
  bool runs_once = false;  // So it is optimised only if that takes less time than it saves.
};

// For either module of a Split.
Program Generate(const Module& module, const Target& target, const GenerateOptions& options = {});

}  // namespace fgc::host
