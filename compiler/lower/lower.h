// From the typed graph to the core: first-order functions with structured control flow.
#pragma once

#include "compiler/base/diagnostic.h"
#include "compiler/ir/module.h"
#include "compiler/ir/typed_graph.h"

namespace fgc {

// The entry takes the model's inputs, and gives the tensors and numbers of its result, depth first.
Checked<Module> Lower(const TypedGraph& graph);

}  // namespace fgc
