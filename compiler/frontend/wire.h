// Decodes a MindIR file without copying its weights, which a generated parser would do.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "proto/mindir.pb.h"

namespace fgc {

struct DecodedModel {
  mindir::Model model;                                        // Its weights have no `raw_data`.
  std::vector<std::optional<std::string_view>> weight_bytes;  // One for each weight, inside the file.
};

// Nothing if the bytes are not a whole protocol buffer.
std::optional<DecodedModel> DecodeModel(std::string_view bytes);

}  // namespace fgc
