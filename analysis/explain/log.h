// What a failed run printed: its exception, and the user's frames.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "compiler/base/diagnostic.h"

namespace fgc::explain {

struct Log {
  std::string exception;  // Its type.
  std::string message;    // With the sections and earlier lines that give its reason.
  // Only the user's, outermost first.
  std::vector<Location> python_frames;
  std::vector<Location> compiled_frames;
  bool names_dump = false;  // Or shows in another way that the run wrote one.

  bool failed() const { return !exception.empty() || !message.empty(); }
};

// The text is what DecodeLog gives, or the head of a failure dump. Of several ranks, the first that fails is read.
Log ReadLog(std::string_view text);

// Whether a rank seems to have died only because another went silent.
bool IsBystander(const Log& log);

}  // namespace fgc::explain
