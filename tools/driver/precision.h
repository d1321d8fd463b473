// Chooses the precision of each layer for --precision. With samples, it calibrates the layers and reports the error.
#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "backends/executable.h"
#include "compiler/quantization/quantize.h"

namespace fgc {

struct PrecisionSettings {
  quantization::Precision lowest = quantization::Precision::kF32;
  std::string calibration;             // The path of the samples, if there are any.
  std::vector<std::string> keep_wide;  // Layers and classes of cells.

  bool lowers() const { return lowest != quantization::Precision::kF32; }
};

Diagnostic AccuracyNote(std::string message);

// The samples count by their contents.
Checked<std::string> CacheKeyOf(const PrecisionSettings& settings);

// How the versions of a model that calibration measures are compiled, and where it shows its progress.
struct Workbench {
  std::function<Checked<Model>(Module)> compile;
  std::function<void(std::string_view)> progress;
};

// With samples, it adds a note on the error.
Checked<quantization::Recipe> ChooseRecipe(const Module& core, const PrecisionSettings& settings,
                                           const Workbench& workbench, Diagnostics& notes);

}  // namespace fgc
