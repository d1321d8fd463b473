// Makes captures explicit, so that no graph depends on the one that it was written in.
#pragma once

#include "compiler/base/diagnostic.h"
#include "compiler/base/graph_algorithms.h"
#include "compiler/ir/module.h"

namespace fgc {

// The values that a graph captures become its leading parameters, and each use of its name becomes a Partial.
Checked<> ConvertClosures(Module& module);

// For each graph, the graphs that it names.
Digraph GraphReferences(const Module& module);

}  // namespace fgc
