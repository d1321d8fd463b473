// Lists a typed graph for people and tests to read.
#pragma once

#include <string>

#include "compiler/ir/typed_graph.h"

namespace fgc {

// Each live version of each graph, with the type of every node. The text does not depend on the order of the work.
std::string Print(const TypedGraph& graph);

}  // namespace fgc
