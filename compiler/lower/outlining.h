// Decides which instances become functions of the core. The rest are inlined.
#pragma once

#include <set>

#include "compiler/ir/typed_graph.h"

namespace fgc {

// One instance on each cycle of calls, and those that are too large to copy to all their callers.
std::set<BlockId> InstancesToOutline(const TypedGraph& graph);

}  // namespace fgc
