// The fallback: what MindSpore's own message means.
#pragma once

#include "analysis/explain/log.h"

namespace fgc::explain {

// The help, where the message alone does not show what to do.
inline constexpr std::string_view kAskForEvidence =
    "give fgc the source with --source, and rank_0/om/analyze_fail.ir, so that it can trace the cause";

struct Reading {
  Diagnostic diagnostic;  // With no place.
  std::string primitive;  // That the message is about, if it names one.
  // The message says too little to contradict an error that is found another way.
  bool is_vague = false;
};

Reading ReadMessage(const Log& log);

}  // namespace fgc::explain
