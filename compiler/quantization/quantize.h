// Quantization: lowers the precision of a model's matmuls and convolutions with weights. The result is core IR like any
// other, so every engine gives the same answers for it, up to rounding. In bfloat16,
//
//   %y = contract(%x, $w) {lhs = (0, 2), rhs = (1, 2)} : f32[4, 32]
// becomes
//   %1 = cast(%x) : bf16[4, 16]
//   %2 = cast($w) : bf16[32, 16]
//   %y = contract(%1, %2) {accumulator = f32, lhs = (0, 2), rhs = (1, 2)} : f32[4, 32]
//
// Integers are as channels.h has them if samples gave the layer's ranges. Otherwise a matmul is as blocks.h has it, and
// a convolution finds one scale for each image. The work on the weights is left for FoldWeights to move.
//
// The module must not keep its composites. Inputs, results and state keep their dtypes.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "compiler/ir/module.h"
#include "compiler/quantization/channels.h"

namespace fgc::quantization {

// Each is lower than the one before. The first changes nothing, whatever types the model has.
enum class Precision : uint8_t { kF32, kBF16, kInt8, kInt4 };
std::vector<std::string> PrecisionNames();

struct LayerChoice {
  Precision precision = Precision::kF32;
  std::optional<Ranges> ranges;  // Of its features.
};

struct Recipe {
  Precision lowest = Precision::kF32;
  std::vector<std::string> keep_wide;  // Names of layers and of classes of cells; see Origin::IsNamed.
  std::vector<LayerChoice> layers;     // For each of FindLayers.
};

// What can be chosen without samples.
Recipe DefaultRecipe(const Module& module, Precision lowest, std::vector<std::string> keep_wide);

Module Quantize(const Module& module, const Recipe& recipe);
// The same with one more input, which has a bool for each layer. A layer of the entry is lowered only while its bool is
// true, so one compiled model can measure what each layer does to the results.
Module QuantizeSwitchably(const Module& module, const Recipe& recipe);

}  // namespace fgc::quantization
