#include "compiler/frontend/server_slices.h"

#include <algorithm>
#include <filesystem>

#include "absl/strings/str_cat.h"

namespace fgc {
namespace {

std::string PathOfSlice(const std::string& checkpoint, int64_t server) {
  return absl::StrCat(FolderOfSlices(checkpoint), "/server-", server, ".ckpt");
}

// An entry is named by its tensor and its first row among the server's, as in `table#0`.
Checked<> AddSlice(const Checkpoint& slice, std::string_view checksum, std::map<std::string, Pieces>& joined) {
  const auto misfit = [](std::string message) -> Diagnostic { return {Code::kMalformedFile, std::move(message)}; };
  if (slice.tensors.empty() || slice.tensors.back().name != kChecksumName ||
      slice.tensors.back().tensor.bytes() != checksum) {
    return misfit("it is cut short, or belongs to another checkpoint");
  }
  for (const auto& [entry, rows] : std::span(slice.tensors).first(slice.tensors.size() - 1)) {
    if (rows.rank() == 0) return misfit(absl::StrCat("`", entry, "` has no rows"));
    const auto [found, is_first] = joined.try_emplace(entry.substr(0, entry.rfind('#')), Pieces::Of(rows));
    Pieces& whole = found->second;
    if (is_first) continue;
    if (rows.dtype() != whole.dtype ||
        !std::ranges::equal(std::span(rows.shape()).subspan(1), std::span(whole.shape).subspan(1))) {
      return misfit(absl::StrCat("the rows of `", entry, "` differ in type from those before"));
    }
    whole.shape[0] += rows.shape()[0];
    whole.parts.push_back(rows);
  }
  return {};
}

}  // namespace

std::string FolderOfSlices(const std::string& checkpoint) {
  return std::filesystem::path(checkpoint).replace_extension(kSlicesSuffix);
}

// Each entry stays below the size at which a checkpoint cuts a tensor, so that a reader has nothing to join.
Checked<std::string> WriteSlice(const std::string& checkpoint, int64_t server, std::span<const NamedTensor> rows,
                                std::string_view key) {
  constexpr int64_t kLargestEntry = int64_t{1} << 28;
  NamedTensors entries;
  for (const auto& [name, tensor] : rows) {
    Ints shape = tensor.shape();
    const int64_t count = shape[0];
    const int64_t row_bytes = Product(std::span(shape).subspan(1)) * ByteSize(tensor.dtype());
    const int64_t most = std::max<int64_t>(1, kLargestEntry / row_bytes);
    for (int64_t first = 0; first < count; first += most) {
      shape[0] = std::min(most, count - first);
      entries.push_back({absl::StrCat(name, "#", first),
                         Tensor::View(tensor.dtype(), shape, tensor.data() + first * row_bytes, nullptr)});
    }
  }
  entries.push_back(ChecksumOf(entries));
  FGC_TRY(WriteCheckpoint(PathOfSlice(checkpoint, server), entries, key));
  return std::string(entries.back().tensor.bytes());
}

NamedTensor ListSlices(std::string_view checksums) {
  return {std::string(kSlicesName),
          Tensor::View(DType::kU8, {std::ssize(checksums)}, checksums.data(), nullptr).Clone()};
}

Checked<Checkpoint> ReadWithSlices(const File& file, Opener& opener, bool verifies) {
  Checkpoint read = FGC_TRY(ReadCheckpoint(file, {.joins = false, .verifies = verifies}));
  const auto listed = std::ranges::find(read.tensors, kSlicesName, &NamedTensor::name);
  if (listed == read.tensors.end()) return read;
  const Tensor checksums = listed->tensor.elided() ? Tensor::Zeros(DType::kU8, {1}) : listed->tensor;
  read.tensors.erase(listed);
  std::map<std::string, Pieces> joined;
  for (int64_t server = 0; server * kSliceChecksumBytes < checksums.byte_size(); ++server) {
    const std::string path = PathOfSlice(file->path(), server);
    Checked<> added = [&]() -> Checked<> {
      const Checkpoint slice = FGC_TRY(ReadCheckpoint(FGC_TRY(opener.Open(path)), {.verifies = verifies}));
      return AddSlice(slice, checksums.bytes().substr(server * kSliceChecksumBytes, kSliceChecksumBytes), joined);
    }();
    if (added.ok()) continue;
    return Diagnostic{added.failure().code, absl::StrCat("a part of it is in ", path, ": ", added.failure().message)}
        .Help("parameter servers wrote this checkpoint, so copy or rename its .slices folder along with it");
  }
  for (const auto& [name, whole] : joined) {
    read.tensors.insert(read.tensors.begin(), {name, Tensor::Elided(whole.dtype, whole.shape)});
  }
  read.pieces.merge(joined);
  return read;
}

}  // namespace fgc
