// What `fgc -v` tells of its work, on standard error. Only log.cc includes spdlog, which is slow to compile.
#pragma once

#include <string_view>

namespace fgc {

// Until this is called with `verbose`, LogDetail says nothing.
void StartLogging(bool verbose);
bool IsVerbose();

void LogDetail(std::string_view message);
void LogWarning(std::string_view message);
void LogError(std::string_view message);

}  // namespace fgc
