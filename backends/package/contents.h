// All that a package is made from, before any of it is written.
#pragma once

#include <string>
#include <vector>

#include "backends/native_engine.h"

namespace fgc::package {

inline constexpr int kFormat = 1;  // Of the manifest and of the weights file.
inline constexpr std::string_view kWeightsMark = "fgc weights ";

// The model for one choice of the ranks of its inputs.
struct Signature {
  std::vector<Input> inputs;
  std::vector<int> ranks_of_results;
  Ints weight_offsets;
  std::vector<native::ProgramSource> programs;  // For each target.
};

struct Contents {
  std::string name;
  std::vector<Target> targets;  // The widest first.
  std::vector<Input> inputs;
  std::string structure;  // Of the result, in JSON.
  std::string accuracy;   // What calibration measured, if there were samples.
  Encodings encodings;
  std::vector<Signature> signatures;
  NamedTensors state;
  NamedTensors unwritten;  // As the model had them. With the state, they make a whole checkpoint.
  Ints state_offsets;
  std::string weights_header;
  std::vector<Tensor> weights;  // What follows the header, each padded to a cache line.
  int64_t weights_bytes = 0;
  std::string weights_checksum;  // Of the whole file.

  // One for each of the user's results. Its kind is kUnranked if its rank varies.
  std::vector<Type> results() const;
  std::vector<std::string> libraries() const;
  std::string ProgramPrefix(size_t signature, size_t target) const;
  std::vector<std::string_view> WeightsFile() const;
};

// Adds the signatures, the state and the weights, from a core module for each signature. It needs the name and targets.
// The tuner is an engine for this machine's GPU, or null.
Checked<> AddPrograms(Contents& contents, const std::vector<Module>& cores, NativeEngine& preparer,
                      NativeEngine* tuner);

}  // namespace fgc::package
