// A model's weights, taken from and saved to checkpoints, safetensors and NumPy archives.
#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "compiler/frontend/checkpoint.h"
#include "compiler/frontend/opener.h"
#include "compiler/ir/module.h"

namespace fgc {

// By its contents.
bool LooksLikeWeights(const MappedFile& file);
Checked<Checkpoint> ReadWeights(const File& file);

// The weights that parameter servers will read, each only its own rows.
struct WeightsInPieces {
  std::vector<std::string> patterns;
  bool takes_elided = false;  // As well as those that the patterns cover.
  // Those of them that a file held in pieces. The module gets only their types.
  std::map<std::string, Pieces> found;
};

// Gives the module the files' weights in place of its own, matched by name. Returns notes on what was not plain.
Checked<Diagnostics> ReplaceWeights(Module& module, std::span<const File> files, bool allow_missing, Opener& opener,
                                    WeightsInPieces* in_pieces = nullptr);

// The format goes by the path's suffix.
Checked<> RequireWeightsSuffix(const std::string& path);
Checked<> WriteWeights(const std::string& path, std::span<const NamedTensor> weights);

}  // namespace fgc
