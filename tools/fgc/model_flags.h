// The flags that several commands share, for reading a model, compiling it and calling it.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "tools/fgc/command.h"

namespace fgc {

// Declared here and not included, so that a command which compiles nothing need not parse the backends' headers.
struct ModelOptions;
struct SourceOptions;

void AddModelArgument(Command& command, std::string& path);
void AddSourceFlags(Command& command, SourceOptions& source);
// Also has the engine show its progress on the terminal.
void AddEngineFlags(Command& command, ModelOptions& model);
// For a command that only prints code. The present value of `cpu` is the default, and TargetNamed reads it.
void AddCpuFlag(Command& command, std::string& cpu);
void AddPrecisionFlags(Command& command, ModelOptions& model);
void AddCompilerFlag(Command& command, ModelOptions& model);
void AddValueFlag(Command& command, std::vector<std::string>& values);
// For a command that runs the model: the source, engine and compiler flags, the limits of a call, and --format.
void AddExecutionFlags(Command& command, ModelOptions& model, uint64_t& seed);

}  // namespace fgc
