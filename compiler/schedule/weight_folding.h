// Work that depends on the weights alone, such as folding and packing, is done once and cached.
#pragma once

#include <vector>

#include "compiler/ir/module.h"

namespace fgc {

// By value: whether it is the same on every call, and of a fixed shape.
std::vector<bool> FindFrozen(const Module& module);

struct FoldedModule {
  // Where a weight of `main` gets its elements: from this tensor, or else from the next result of `prepare`.
  std::vector<std::optional<Tensor>> weights;
  // Its weights are the source's weights and tensor constants, and its constants are all scalars. So too in `main`.
  Module prepare;
  Module main;
};

// Neither module's code depends on what the weights hold.
FoldedModule FoldWeights(const Module& module);

}  // namespace fgc
