#include "compiler/frontend/checkpoint.h"

#include <unicode/utf8.h>
#include <zlib.h>

#include <algorithm>
#include <array>
#include <deque>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "compiler/base/hash.h"
#include "compiler/frontend/cipher.h"
#include "compiler/frontend/wire.h"
#include "google/protobuf/io/coded_stream.h"
#include "proto/checkpoint.pb.h"

namespace fgc {
namespace {

using google::protobuf::io::CodedInputStream;
using google::protobuf::io::CodedOutputStream;

// In the order of DType. Old releases differ in case.
constexpr auto kTypeNames =
    std::to_array<std::string_view>({"Bool", "Int8", "Int16", "Int32", "Int64", "UInt8", "UInt16", "UInt32", "UInt64",
                                     "Float16", "BFloat16", "Float32", "Float64", "Complex64", "Complex128"});
constexpr size_t kLongestHeader = 11;  // Of a field: its tag and its length.

Diagnostic Damaged(std::string_view cause) {
  return Diagnostic{Code::kMalformedFile, absl::StrCat("the checkpoint is cut short or damaged: ", cause)}.Help(
      "copy or save it again");
}

// MindSpore writes 0 for a checksum that it has not taken.
Checked<std::string_view> WithoutTrailer(std::string_view bytes, bool verifies) {
  const std::string_view trailer = CrcTrailer(bytes);
  if (trailer.empty()) return bytes;
  uint32_t stated = 0;
  for (const char byte : bytes.substr(bytes.size() - sizeof stated)) stated = stated << 8 | static_cast<uint8_t>(byte);
  bytes.remove_suffix(trailer.size());
  if (verifies && stated != 0 && stated != crc32_z(0, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size())) {
    return Damaged("its checksum does not match");
  }
  return bytes;
}

struct Entry {
  checkpoint::Entry fields;
  std::vector<std::string_view> slices;
};

// Decodes the first entry and removes it from `bytes`. A checkpoint may be over protobuf's limit of 2 GiB, so it is
// never parsed as one message.
Checked<Entry> TakeEntry(std::string_view& bytes) {
  CodedInputStream header(reinterpret_cast<const uint8_t*>(bytes.data()),
                          static_cast<int>(std::min(bytes.size(), kLongestHeader)));
  uint64_t length = 0;
  Entry entry;
  const auto keep = [&](std::string_view slice) {
    entry.slices.push_back(slice);
    return true;
  };
  const auto read_tensor = [&](std::string_view tensor) {
    return MergeExcept(tensor, *entry.fields.mutable_tensor(), checkpoint::Tensor::kContentFieldNumber, keep);
  };
  if (header.ReadTag() != '\x0A' || !header.ReadVarint64(&length) || length > bytes.size() - header.CurrentPosition() ||
      !MergeExcept(bytes.substr(header.CurrentPosition(), length), entry.fields, checkpoint::Entry::kTensorFieldNumber,
                   read_tensor) ||
      (entry.slices.empty() && !entry.fields.has_map_tensor())) {
    return Damaged(absl::StrCat("its last ", bytes.size(), " bytes do not decode"));
  }
  bytes.remove_prefix(header.CurrentPosition() + length);
  return entry;
}

std::string FromUtf32(const Tensor& points) {
  std::string text;
  for (int64_t i = 0; i < points.size(); ++i) {
    std::array<uint8_t, U8_MAX_LENGTH> bytes{};
    size_t length = 0;
    U8_APPEND_UNSAFE(bytes, length, points.Integer(i));
    text.append(bytes.begin(), bytes.begin() + length);
  }
  return text;
}

// Adds an entry as a tensor or a string, or lists it as unread.
Checked<> Add(const Entry& entry, const File& owner, bool joins, Checkpoint& read) {
  const std::string& name = entry.fields.name();
  const checkpoint::Tensor& tensor = entry.fields.tensor();
  const auto* type = std::ranges::find_if(
      kTypeNames, [&](std::string_view known) { return absl::EqualsIgnoreCase(known, tensor.type()); });
  if (entry.fields.has_map_tensor() || (type == kTypeNames.end() && tensor.type() != "str")) {
    read.unread.push_back(name);
    return {};
  }
  Pieces pieces{DType::kU8, {0}};
  for (const std::string_view slice : entry.slices) {
    pieces.parts.push_back(Tensor::View(DType::kU8, {std::ssize(slice)}, slice.data(), owner));
    pieces.shape[0] += std::ssize(slice);
  }
  const int64_t bytes = pieces.shape[0];
  if (type == kTypeNames.end()) {
    read.texts.emplace_back(name, FromUtf32(FGC_TRY(Pieces{DType::kU32, {bytes / 4}, pieces.parts}.Join())));
    return {};
  }
  pieces.dtype = static_cast<DType>(type - kTypeNames.begin());
  pieces.shape.assign(tensor.dims().begin(), tensor.dims().end());
  if (pieces.shape == Ints{0} && bytes > 0) pieces.shape = {};  // Rank 0, up to release 2.2.
  if (CheckedProduct(pieces.shape).value_or(-1) * ByteSize(pieces.dtype) != bytes) {
    return Damaged(absl::StrCat("`", name, "` has ", bytes, " bytes, which is not what its shape needs"));
  }
  if (joins || pieces.parts.size() == 1) {
    read.tensors.push_back({name, FGC_TRY(pieces.Join())});
  } else {
    read.tensors.push_back({name, Tensor::Elided(pieces.dtype, pieces.shape)});
    read.pieces[name] = std::move(pieces);
  }
  return {};
}

Checked<> VerifyChecksum(const NamedTensors& tensors) {
  const auto stated = std::ranges::find(tensors, kChecksumName, &NamedTensor::name);
  if (stated == tensors.end() || stated->tensor.bytes() == ChecksumOf({tensors.begin(), stated}).tensor.bytes()) {
    return {};
  }
  return Damaged("its checksum does not match")
      .Help(absl::StrCat("copy it again; or, if it was changed on purpose, save it without `", kChecksumName, "`"));
}

std::string FieldHeader(int number, size_t length) {
  std::array<uint8_t, kLongestHeader> header{static_cast<uint8_t>(number << 3 | 2)};
  return {header.data(), CodedOutputStream::WriteVarint64ToArray(length, &header[1])};
}

std::vector<Ints> ListsOf(const google::protobuf::RepeatedPtrField<checkpoint::Counts>& messages) {
  std::vector<Ints> lists;
  for (const checkpoint::Counts& counts : messages) lists.emplace_back(counts.items().begin(), counts.items().end());
  return lists;
}

// Reads the strategy checkpoint that MindSpore saves for a sharded model.
Checked<Checkpoint> ReadStrategies(std::string_view bytes) {
  checkpoint::Strategies plan;
  if (!plan.ParseFromString(bytes)) return Damaged("its strategies do not decode");
  Checkpoint read;
  for (const checkpoint::OperatorStrategy& item : plan.operators()) {
    read.strategies[item.name()] = ListsOf(item.operands().slices());
  }
  for (const checkpoint::WeightLayout& item : plan.layouts()) {
    const std::vector<Ints> matrix = ListsOf(item.grid().device_matrix());
    std::vector<Ints> map = ListsOf(item.grid().tensor_map());
    // One list has an entry for each axis. Several are a list for each, and maybe an empty one as filler.
    if (map.size() == 1) {
      const Ints entries = std::exchange(map, {})[0];
      for (const int64_t entry : entries) map.push_back({entry});
    }
    std::erase(map, Ints{});
    const std::optional<Ints> slices = SlicesOfLayout(matrix.empty() ? Ints{} : matrix[0], map);
    if (!slices) return Damaged("a layout does not fit its device matrix");
    read.layouts[item.name()] = *slices;
  }
  return read;
}

}  // namespace

std::optional<Ints> SlicesOfLayout(const Ints& device_matrix, const std::vector<Ints>& tensor_map) {
  Ints slices;
  for (const Ints& named : tensor_map) {
    Ints counts;
    for (const int64_t axis : named) {
      if (axis < -1 || axis >= std::ssize(device_matrix)) return std::nullopt;
      if (axis >= 0) counts.push_back(device_matrix.rbegin()[axis]);
    }
    if (!CheckedProduct(counts)) return std::nullopt;
    slices.push_back(Product(counts));
  }
  return slices;
}

NamedTensor ChecksumOf(std::span<const NamedTensor> tensors) {
  std::string sum;
  for (const auto& [name, tensor] : tensors) sum = ContentHash({sum, name, tensor.TypeText(), tensor.bytes()});
  return {std::string(kChecksumName), Tensor::View(DType::kU8, {std::ssize(sum)}, sum.data(), nullptr).Clone()};
}

Checked<Checkpoint> ReadCheckpoint(const File& file, CheckpointReading how) {
  if (file->bytes().starts_with('\x08')) return ReadStrategies(file->bytes());
  std::vector<Entry> entries;
  for (std::string_view bytes = FGC_TRY(WithoutTrailer(file->bytes(), how.verifies)); !bytes.empty();) {
    Entry entry = FGC_TRY(TakeEntry(bytes));
    how.joins |= how.verifies && entry.fields.name() == kChecksumName;
    if (entries.empty() || entries.back().fields.name() != entry.fields.name()) {
      entries.push_back(std::move(entry));
    } else {
      std::ranges::copy(entry.slices, std::back_inserter(entries.back().slices));
    }
  }
  Checkpoint read;
  for (const Entry& entry : entries) FGC_TRY(Add(entry, file, how.joins, read));
  if (how.verifies) FGC_TRY(VerifyChecksum(read.tensors));
  return read;
}

// The fields' headers are written by hand, so that the elements go to the file without being copied into a message.
Checked<> WriteCheckpoint(const std::string& path, std::span<const NamedTensor> tensors, std::string_view key) {
  constexpr size_t kLargestSlice = size_t{512} << 20;
  std::deque<std::string> headers;
  std::vector<std::string_view> parts;
  for (const auto& [name, tensor] : tensors) {
    checkpoint::Tensor fields;
    fields.mutable_dims()->Assign(tensor.shape().begin(), tensor.shape().end());
    fields.set_type(kTypeNames[static_cast<size_t>(tensor.dtype())]);
    for (size_t start = 0; start == 0 || start < tensor.bytes().size(); start += kLargestSlice) {
      const std::string_view slice = tensor.bytes().substr(start, kLargestSlice);
      const std::string inner =
          fields.SerializeAsString() + FieldHeader(checkpoint::Tensor::kContentFieldNumber, slice.size());
      const std::string entry =
          absl::StrCat(FieldHeader(checkpoint::Entry::kNameFieldNumber, name.size()), name,
                       FieldHeader(checkpoint::Entry::kTensorFieldNumber, inner.size() + slice.size()), inner);
      parts.insert(parts.end(), {headers.emplace_back(FieldHeader(1, entry.size() + slice.size()) + entry), slice});
    }
  }
  if (key.empty()) return WriteFile(path, parts);
  if (const std::optional<std::string> encrypted = Encrypt(absl::StrJoin(parts, ""), key)) {
    return WriteFile(path, *encrypted);
  }
  return Diagnostic{Code::kUnwritableFile, "cannot encrypt the checkpoint"}.InFile(path).Help(
      "check that OpenSSL's configuration allows AES-GCM");
}

}  // namespace fgc
