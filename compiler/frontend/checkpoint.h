// MindSpore's `.ckpt` files.
#pragma once

#include <span>
#include <string>
#include <utility>
#include <vector>

#include "compiler/base/file.h"
#include "compiler/base/tensor.h"

namespace fgc {

struct Checkpoint {
  NamedTensors tensors;
  std::vector<std::pair<std::string, std::string>> texts;  // By name, in UTF-8.
  // A strategy checkpoint has these and no tensors.
  int64_t strategies = 0;
  int64_t layouts = 0;
};

// Tensors are ranges of the file, unless it holds them in slices.
Checked<Checkpoint> ReadCheckpoint(const File& file);
Checked<> WriteCheckpoint(const std::string& path, std::span<const NamedTensor> tensors);

}  // namespace fgc
