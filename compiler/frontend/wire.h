// Decodes MindSpore's protocol buffers without copying their tensors, which a generated parser would do.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "proto/mindir.pb.h"

namespace fgc {

// Merges `bytes` into `message`, except for field `number`, each occurrence of which goes to `divert`. Like the
// functions below, it returns false if the bytes are not a whole protocol buffer.
bool MergeExcept(std::string_view bytes, google::protobuf::MessageLite& message, int number,
                 absl::FunctionRef<bool(std::string_view)> divert);

struct DecodedModel {
  mindir::Model model;                                        // Its weights have no `raw_data`.
  std::vector<std::optional<std::string_view>> weight_bytes;  // One for each weight, inside the file.
};
bool MergeModel(std::string_view bytes, DecodedModel& decoded);
// Into the model's entry graph.
bool MergeGraph(std::string_view bytes, DecodedModel& decoded);

}  // namespace fgc
