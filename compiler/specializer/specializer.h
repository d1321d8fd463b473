// The abstract interpreter: infers a type for every node in every context, through calls, closures and recursion.
#pragma once

#include <cstdint>
#include <optional>

#include "compiler/base/diagnostic.h"
#include "compiler/ir/typed_graph.h"

namespace fgc {

struct SpecializeOptions {
  // Compare the inferred types with those that the file states.
  bool cross_check = true;
  // Take work in a random order, which must not change the result.
  std::optional<uint32_t> shuffle_seed;
};

struct Specialized {
  TypedGraph graph;  // Fit to lower only if there is no error.
  Diagnostics diagnostics;
};

// Converts the module's closures first. The result points to the module.
Specialized Specialize(Module& module, const SpecializeOptions& options = {});

}  // namespace fgc
