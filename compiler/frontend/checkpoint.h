// MindSpore's `.ckpt` files.
#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "compiler/base/file.h"
#include "compiler/base/tensor.h"
#include "compiler/frontend/pieces.h"

namespace fgc {

// The slices of each axis of each operand.
using Strategy = std::vector<Ints>;

// MindSpore's way to say the same of one tensor. Each axis names the axes of the matrix that split it, counted from the
// right, or -1. Gives nothing if it names one that is not there.
std::optional<Ints> SlicesOfLayout(const Ints& device_matrix, const std::vector<Ints>& tensor_map);

struct Checkpoint {
  NamedTensors tensors;
  std::map<std::string, Pieces> pieces;  // Of the tensors that are elided, because they were not joined.
  std::vector<std::pair<std::string, std::string>> texts;  // By name, in UTF-8.
  std::vector<std::string> unread;  // The names of hash tables, and of tensors that are quantised.
  // A strategy checkpoint has these and no tensors.
  std::map<std::string, Strategy> strategies;  // By an operator's name and its weight's, as in `MatMul_fc.weight`.
  std::map<std::string, Ints> layouts;         // The slices of each weight.
};

// An entry of fgc's own, which covers the tensors before it. Releases before 2.3 cannot read MindSpore's checksum, and
// that does not show a file that ends between two tensors.
inline constexpr std::string_view kChecksumName = "fgc.checksum";
NamedTensor ChecksumOf(std::span<const NamedTensor> tensors);

struct CheckpointReading {
  bool joins = true;     // A tensor that the file holds in slices is copied into one piece.
  bool verifies = true;  // Either checksum that the file has. For fgc's own, the tensors are joined anyway.
};

// Tensors are ranges of the file, unless they are joined.
Checked<Checkpoint> ReadCheckpoint(const File& file, CheckpointReading how = {});
// With a key, the file is encrypted.
Checked<> WriteCheckpoint(const std::string& path, std::span<const NamedTensor> tensors, std::string_view key = {});

}  // namespace fgc
