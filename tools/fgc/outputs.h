// The files that a command line asks to have written.
#pragma once

#include <string>
#include <vector>

#include "tools/fgc/command.h"

namespace fgc {

// Where `run` writes the results of a call.
std::string ResultPath(const std::string& folder, size_t call);
// The files of this folder that a run of so many calls does not write, though a longer one would. In order.
std::vector<std::string> ResultsFrom(const std::string& folder, size_t calls);

// Before a command starts: reserves its outputs, and clears away what a killed writer has left of them.
Checked<> PrepareOutputs(const NamedFiles& files);

}  // namespace fgc
