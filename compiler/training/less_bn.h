// The rewrites of a network that boost's `less_bn` makes. They work on graph IR, before types are inferred.
#pragma once

#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "compiler/ir/module.h"

namespace fgc::train {

inline constexpr std::string_view kMultiplier = ".multiplier";  // After the name of a normalised head.

// In each residual block whose main branch is three convolutions with their norms, drops the first two norms. Their
// weights become those of an identity, so the original network computes the same from what is saved. Gives the layers.
std::vector<std::string> DropResidualNorms(Module& graph);

// The Dense layers, in the order of their weights.
std::vector<std::string> DenseLayers(const Module& graph);
// Of those, the last child of each cell.
std::vector<std::string> Heads(const Module& graph);
// Makes a Dense layer `multiplier * normalised(x) * normalised(weight)^T`, without its bias and its activation. It
// leaves alone one that is so already.
void NormaliseHead(Module& graph, const std::string& layer);

// The weights whose gradients MindSpore would centralise.
std::set<std::string> CentralisedWeights(const Module& graph);

}  // namespace fgc::train
