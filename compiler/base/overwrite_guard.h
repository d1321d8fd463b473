// No output of a command may overwrite one of its inputs.
//
// A command reserves its outputs before it reads anything. Inputs that it names are compared with them at once, and
// those that it only finds later, such as a split model's weights, as they are opened. Files are compared by identity,
// so links and other spellings make no difference. Pipes and devices hold nothing that could be lost, and are exempt.
#pragma once

#include <span>
#include <string>

#include "compiler/base/diagnostic.h"

namespace fgc {

// No output may be an input, or another output. Empty paths are ignored.
Checked<> RequireApart(std::span<const std::string> outputs, std::span<const std::string> inputs);
// For the rest of the process.
void ReserveOutputs(std::span<const std::string> outputs, std::span<const std::string> inputs);

// Refuses a reserved output.
Checked<> AdmitInput(const std::string& path);
// Refuses a file that was refused as an input, since not every reader gives up at that.
Checked<> AdmitOutput(const std::string& path);
// Whether the command named this file as an input.
bool IsNamedInput(const std::string& path);

}  // namespace fgc
