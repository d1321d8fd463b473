// What the commands write: results to standard output, and the rest to standard error.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "compiler/base/diagnostic.h"
#include "nlohmann/json_fwd.hpp"

namespace fgc {

enum class Format : uint8_t { kText, kJson, kShort };

enum ExitStatus : uint8_t { kDone = 0, kModelIsWrong = 1, kUsageOrFile = 2, kBugInFgc = 70 };

using Json = nlohmann::ordered_json;

void PrintResult(std::string_view text);
void PrintJson(const Json& json);
// One line on standard error.
void PrintAside(std::string_view text);

Json ToJson(const Diagnostic& diagnostic);
// One line that the next output replaces. It shows only on a terminal.
void ShowProgress(std::string_view text);

// Prints the diagnostics, and gives the exit status that they call for. JSON always goes to standard output, and
// text does if finding faults in the model is the command's job.
int Conclude(const Diagnostics& diagnostics, Format format, bool are_results = false);

}  // namespace fgc
