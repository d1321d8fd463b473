// Constant folding of weights: work that depends on the weights alone, such as folding a batch norm or packing a
// matrix, moves to a module of its own, `prepare`. That is compiled like any other and run once, and its results are
// cached as the weights of `main`.
//
//   func @main(%x: f32[64]) : f32[64] {
//     %scale = sqrt($variance) : f32[64]
//     %y = div(%x, %scale) : f32[64]
//     return %y
//   }
// becomes
//   func @prepare() : f32[64] {
//     %scale = sqrt($variance) : f32[64]
//     return %scale
//   }
// and
//   func @main(%x: f32[64]) : f32[64] {
//     %y = div(%x, $scale) : f32[64]
//     return %y
//   }
//
// It takes any core module, and runs last so that it finds the packing that LowerContractions adds. Afterwards every
// constant in both modules is a scalar, so neither one's code depends on what the weights hold.
#pragma once

#include <optional>
#include <vector>

#include "compiler/ir/module.h"

namespace fgc {

// By value: whether it depends on weights and constants alone, and has a static shape.
std::vector<bool> FindPrecomputable(const Module& module);

struct FoldedModule {
  // Where a weight of `main` gets its elements: from this tensor, or else from the next result of `prepare`.
  std::vector<std::optional<Tensor>> weights;
  Module prepare;  // Its weights are the source's weights and tensor constants.
  Module main;
};

FoldedModule FoldWeights(const Module& module);

}  // namespace fgc
