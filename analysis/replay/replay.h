// Replays a script over types, as often as it takes to tell errors from their consequences and to check their fixes.
#pragma once

#include "analysis/replay/interpreter.h"

namespace fgc::replay {

Observations Replay(Sources& sources, const SourceFile& script, Options options);

// The finding, with the user's calls that lead to it.
Diagnostic WithCalls(const Finding& finding);

}  // namespace fgc::replay
