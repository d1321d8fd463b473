// What the commands write: results to standard output, and the rest to standard error.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "compiler/base/diagnostic.h"
#include "nlohmann/json_fwd.hpp"

namespace fgc {

enum class Format : uint8_t { kText, kJson, kShort, kSarif, kGithub };

inline constexpr std::string_view kVersion = "0.1.0";

enum ExitStatus : uint8_t { kDone = 0, kModelIsWrong = 1, kUsageOrFile = 2, kBugInFgc = 70 };

using Json = nlohmann::ordered_json;

// Silences a rank other than the first. It still prints an error, but only after a wait, since the first rank usually
// reports the same one and ends the job in that time.
void LetFirstRankSpeak();

void PrintResult(std::string_view text);
Json ToJson(const Diagnostics& diagnostics);
std::string JsonText(const Json& json);
void PrintJson(const Json& json);
// One line on standard error.
void PrintAside(std::string_view text);
// The same, marked as a note. A note that has been printed before is not repeated.
void PrintNote(const std::string& text);
// One line that the next output replaces. It shows only on a terminal.
void ShowProgress(std::string_view text);

int StatusOf(const Diagnostics& diagnostics);

// Prints the diagnostics as text, short lines or JSON, and gives the exit status that they call for. JSON always goes
// to standard output, and text does if finding errors in the model is the command's job.
int Conclude(const Diagnostics& diagnostics, Format format, bool are_results = false);

// Prints a command's result, as `report` or as `text`, with the notes that come with it.
int Succeed(Json report, const Diagnostics& notes, Format format, const std::string& text);

}  // namespace fgc
