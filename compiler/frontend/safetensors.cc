#include "compiler/frontend/safetensors.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "absl/strings/str_cat.h"
#include "nlohmann/json.hpp"

namespace fgc {
namespace {

using Json = nlohmann::json;

// In the order of DType.
constexpr auto kTypeNames = std::to_array<std::string_view>(
    {"BOOL", "I8", "I16", "I32", "I64", "U8", "U16", "U32", "U64", "F16", "BF16", "F32", "F64"});
constexpr size_t kLengthBytes = sizeof(uint64_t);
constexpr uint64_t kLongestHeader = 100'000'000;

Diagnostic Damaged(std::string_view fault) {
  return Diagnostic{Code::kMalformedFile, absl::StrCat("the safetensors file is cut short or damaged: ", fault)}.Help(
      "copy or save it again");
}

std::optional<Ints> Naturals(const Json& entry, const char* field) {
  const auto found = entry.find(field);
  const auto is_natural = [](const Json& item) {
    return item.is_number_unsigned() && item.get<uint64_t>() <= INT64_MAX;
  };
  if (found == entry.end() || !found->is_array() || !std::ranges::all_of(*found, is_natural)) return std::nullopt;
  return found->get<Ints>();
}

Checked<Tensor> ReadEntry(const std::string& name, const Json& entry, std::string_view data, const File& file) {
  const std::optional<Ints> shape = Naturals(entry, "shape");
  const std::optional<Ints> range = Naturals(entry, "data_offsets");
  if (!shape || !range || range->size() != 2 || !entry.contains("dtype") || !entry["dtype"].is_string()) {
    return Damaged(absl::StrCat("the header's entry for `", name, "` does not read"));
  }
  const auto* type = std::ranges::find(kTypeNames, entry["dtype"].get<std::string>());
  if (type == kTypeNames.end()) {
    return Diagnostic{Code::kUnsupportedFeature,
                      absl::StrCat("`", name, "` is ", entry["dtype"].get<std::string>(), ", which fgc does not read")}
        .Help("save it as float32, float16 or bfloat16");
  }
  const auto dtype = static_cast<DType>(type - kTypeNames.begin());
  const std::optional<int64_t> size = CheckedProduct(*shape);
  if (!size || range->back() > std::ssize(data) || range->back() - range->front() != *size * ByteSize(dtype)) {
    return Damaged(absl::StrCat("`", name, "` does not have the bytes that its shape needs"));
  }
  return Tensor::View(dtype, *shape, data.data() + range->front(), file);
}

}  // namespace

bool LooksLikeSafetensors(std::string_view bytes) {
  return bytes.size() > kLengthBytes && bytes.substr(4).starts_with(std::string_view("\0\0\0\0{", 5));
}

Checked<NamedTensors> ReadSafetensors(const File& file) {
  uint64_t length = 0;
  std::memcpy(&length, file->bytes().data(), kLengthBytes);
  const std::string_view rest = file->bytes().substr(kLengthBytes);
  const Json header = length <= std::min<uint64_t>(rest.size(), kLongestHeader)
                          ? Json::parse(rest.substr(0, length), nullptr, false)
                          : Json();
  if (!header.is_object()) return Damaged("its header does not read");
  NamedTensors tensors;
  for (const auto& [name, entry] : header.items()) {
    if (name != "__metadata__") tensors.push_back({name, FGC_TRY(ReadEntry(name, entry, rest.substr(length), file))});
  }
  return tensors;
}

Checked<> WriteSafetensors(const std::string& path, std::span<const NamedTensor> tensors) {
  // The widest first, so that each is aligned with no gap, which the format forbids.
  NamedTensors sorted(tensors.begin(), tensors.end());
  std::ranges::stable_sort(sorted, std::greater<>(),
                           [](const NamedTensor& item) { return ByteSize(item.tensor.dtype()); });
  // MindSpore wants the entries in the order of their data, and a Json object would sort them by name.
  std::string text = R"({"__metadata__":{"format":"ms"})";
  std::vector<std::string_view> parts(2);
  int64_t offset = 0;
  for (const auto& [name, tensor] : sorted) {
    const Json entry{{"dtype", kTypeNames[static_cast<size_t>(tensor.dtype())]},
                     {"shape", tensor.shape()},
                     {"data_offsets", {offset, offset + tensor.byte_size()}}};
    absl::StrAppend(&text, ",", Json(name).dump(-1, ' ', false, Json::error_handler_t::replace), ":", entry.dump());
    offset += std::ssize(parts.emplace_back(tensor.bytes()));
  }
  text += '}';
  text.append(-text.size() % kLengthBytes, ' ');
  const uint64_t length = text.size();
  parts[0] = {reinterpret_cast<const char*>(&length), kLengthBytes};
  parts[1] = text;
  return WriteFile(path, parts);
}

}  // namespace fgc
