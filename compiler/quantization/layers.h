// The layers of a model whose precision can be lowered: its matmuls and convolutions that have a weight on one side.
#pragma once

#include <cstdint>
#include <vector>

#include "compiler/ir/module.h"

namespace fgc::quantization {

struct Layer {
  enum class Kind : uint8_t {
    kMatmul,
    kConvolution,
    kDepthwise,  // Or any other convolution whose groups are too narrow for dot products.
  };

  Kind kind = Kind::kMatmul;
  OpId op;
  ValueId input;
  ValueId weight;
  // The tensor that `input` is made from by `moves`, which are pads, transposes and reshapes, last first. That is what
  // is stored narrow, so its producer can narrow it, and several layers can share it.
  ValueId features;
  std::vector<OpId> moves;
  int64_t channel_axis = 0;   // Of `features`. The layer sums along it.
  bool is_outermost = false;  // It is in no branch, loop or callee, so samples can show the range of its features.
  bool is_tied = false;       // The model also looks rows up in its weight.
  int64_t weights = 0;        // Elements.
  int64_t depth = 0;          // The terms of each sum.
  double work = 0;            // Multiplications, with each dynamic extent taken as 1.
};

// In the order of their ops. Those with a few weights or a short sum are left out, since they have nothing to gain.
std::vector<Layer> FindLayers(const Module& module);

// Whether the op looks up rows of an embedding table that is worth storing narrow.
bool IsEmbedding(const Module& module, const Op& op, const std::vector<Layer>& layers);

}  // namespace fgc::quantization
