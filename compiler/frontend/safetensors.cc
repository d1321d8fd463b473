#include "compiler/frontend/safetensors.h"

#include <zlib.h>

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
    {"BOOL", "I8", "I16", "I32", "I64", "U8", "U16", "U32", "U64", "F16", "BF16", "F32", "F64", "C64"});
constexpr size_t kLengthBytes = sizeof(uint64_t);
constexpr uint64_t kLongestHeader = 100'000'000;

Diagnostic Damaged(std::string_view cause) {
  return Diagnostic{Code::kMalformedFile, absl::StrCat("the safetensors file is cut short or damaged: ", cause)}.Help(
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

struct Entry {
  std::string name;
  std::string type;
  std::string_view bytes;
  std::optional<Tensor> tensor;  // If fgc has its dtype.
};

Checked<Entry> ReadEntry(const std::string& name, const Json& fields, std::string_view data, const File& file) {
  const std::optional<Ints> shape = Naturals(fields, "shape");
  const std::optional<Ints> range = Naturals(fields, "data_offsets");
  if (!shape || !range || range->size() != 2 || !fields.contains("dtype") || !fields["dtype"].is_string()) {
    return Damaged(absl::StrCat("the header's entry for `", name, "` does not read"));
  }
  const auto misfit = [&] {
    return Damaged(absl::StrCat("`", name, "` does not have the bytes that its shape needs"));
  };
  if (range->front() > range->back() || range->back() > std::ssize(data)) return misfit();
  Entry entry{name, fields["dtype"].get<std::string>(), data.substr(range->front(), range->back() - range->front())};
  const auto* type = std::ranges::find(kTypeNames, entry.type);
  if (type == kTypeNames.end()) return entry;
  const auto dtype = static_cast<DType>(type - kTypeNames.begin());
  const std::optional<int64_t> size = CheckedProduct(*shape);
  if (!size || std::ssize(entry.bytes) != *size * ByteSize(dtype)) return misfit();
  entry.tensor = Tensor::View(dtype, *shape, entry.bytes.data(), file);
  return entry;
}

// The CRC-32 of each name and its elements, in the order of the names. MindSpore takes Python's bytes() of each array,
// and of an integer of rank 0, such as `epoch_num`, that is as many zeros as its value.
uint32_t CrcOf(const std::vector<Entry>& entries) {
  uint32_t crc = 0;
  const auto add = [&](std::string_view bytes) {
    crc = crc32_z(crc, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size());
  };
  for (const auto& [name, type, bytes, tensor] : entries) {
    add(name);
    if (tensor && tensor->rank() == 0 && IsInteger(tensor->dtype()) && tensor->Integer(0) >= 0) {
      crc = ~crc32_combine(~crc, 0, tensor->Integer(0));  // Zeros only shift the register, which is kept inverted.
    } else {
      add(bytes);
    }
  }
  return crc;
}

}  // namespace

bool LooksLikeSafetensors(std::string_view bytes) {
  return bytes.size() > kLengthBytes && bytes.substr(4).starts_with(std::string_view("\0\0\0\0{", 5));
}

Checked<NamedTensors> ReadSafetensors(const File& file, std::vector<std::string>* unread) {
  uint64_t length = 0;
  std::memcpy(&length, file->bytes().data(), kLengthBytes);
  const std::string_view rest = file->bytes().substr(kLengthBytes);
  const Json header = length <= std::min<uint64_t>(rest.size(), kLongestHeader)
                          ? Json::parse(rest.substr(0, length), nullptr, false)
                          : Json();
  if (!header.is_object()) return Damaged("its header does not read");
  std::vector<Entry> entries;
  for (const auto& [name, fields] : header.items()) {
    if (name != "__metadata__") entries.push_back(FGC_TRY(ReadEntry(name, fields, rest.substr(length), file)));
  }
  const auto metadata = header.find("__metadata__");
  if (metadata != header.end() && metadata->contains("crc_num") &&
      (*metadata)["crc_num"] != absl::StrCat(CrcOf(entries))) {
    return Damaged("its checksum does not match");
  }
  NamedTensors tensors;
  for (const Entry& entry : entries) {
    if (entry.tensor) {
      tensors.push_back({entry.name, *entry.tensor});
    } else if (unread != nullptr) {
      unread->push_back(entry.name);
    } else {
      return Diagnostic{Code::kUnsupportedFeature,
                        absl::StrCat("`", entry.name, "` is ", entry.type, ", which fgc does not read")}
          .Help("save it as float32, float16 or bfloat16");
    }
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
    if (tensor.dtype() == DType::kC128) {
      return Diagnostic{Code::kUnwritableFile,
                        absl::StrCat("safetensors cannot hold `", name, "`, which is complex128")}
          .InFile(path)
          .Help("save to a .ckpt or an .npz file");
    }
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
