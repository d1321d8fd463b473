// A model's weights, taken from and saved to checkpoints, safetensors and NumPy archives.
#pragma once

#include <span>
#include <string>

#include "compiler/frontend/checkpoint.h"
#include "compiler/ir/module.h"

namespace fgc {

// By its contents.
bool LooksLikeWeights(const MappedFile& file);
Checked<Checkpoint> ReadWeights(const File& file);

// Gives the module the files' weights in place of its own, matched by name. Returns notes on what was not plain.
Checked<Diagnostics> ReplaceWeights(Module& module, std::span<const File> files, bool allow_missing);

// The format goes by the path's suffix.
Checked<> RequireWeightsSuffix(const std::string& path);
Checked<> WriteWeights(const std::string& path, std::span<const NamedTensor> weights);

}  // namespace fgc
