// Weighs the evidence of one failure: a log, a dump and the user's source, any of which may be missing.
#pragma once

#include <optional>
#include <string>

#include "analysis/explain/log.h"
#include "analysis/replay/sources.h"
#include "compiler/frontend/dump.h"

namespace fgc::explain {

struct Evidence {
  Log log;
  std::string log_path;
  std::optional<Dump> dump;
  Log dump_log;  // The dump's own record of the exception.
};

// The root cause first, then any independent errors.
Diagnostics Explain(Evidence evidence, replay::Sources& sources);

// With no failure to go by, only the errors that are certain. `networks` is how many calls of one it followed.
Diagnostics CheckScript(const replay::SourceFile& script, replay::Sources& sources, int& networks);

}  // namespace fgc::explain
