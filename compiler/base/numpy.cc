#include "compiler/base/numpy.h"

#include <unistd.h>
#include <zip.h>

#include <algorithm>
#include <array>
#include <deque>
#include <memory>
#include <optional>
#include <string_view>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "compiler/base/file.h"

namespace fgc {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";

// In the order of DType. NumPy has no bfloat16.
constexpr auto kTypeCodes = std::to_array<std::string_view>(
    {"b1", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "V2", "f4", "f8", "c8", "c16"});

Diagnostic Malformed(std::string message) {
  return Diagnostic{Code::kMalformedFile, std::move(message)}.Help("save the arrays again with numpy.savez");
}

// The text of the header's dictionary that follows `key`, from after `open` up to `close`.
std::optional<std::string_view> Field(std::string_view header, std::string_view key, char open, char close) {
  const size_t at = header.find(absl::StrCat("'", key, "':"));
  if (at == std::string_view::npos) return std::nullopt;
  const size_t begin = header.find(open, at + key.size() + 2);
  const size_t end = begin == std::string_view::npos ? begin : header.find(close, begin + 1);
  if (end == std::string_view::npos) return std::nullopt;
  return absl::StripAsciiWhitespace(header.substr(begin + 1, end - begin - 1));
}

// The dtype, less its byte order. That of strings is `U` and a length.
std::string_view TypeCode(std::string_view array) {
  const std::string_view header = array.substr(0, array.find('\n', kMagic.size() + 4));
  const std::string_view description = Field(header, "descr", '\'', '\'').value_or("");
  return description.empty() ? description : description.substr(1);
}

Tensor FromColumnMajor(const Tensor& stored) {
  Tensor tensor = Tensor::Zeros(stored.dtype(), stored.shape());
  const int bytes = ByteSize(stored.dtype());
  for (int64_t from = 0, size = stored.size(); from < size; ++from) {
    int64_t to = 0;
    int64_t rest = from;
    for (const int64_t extent : stored.shape()) {
      to = to * extent + rest % extent;
      rest /= extent;
    }
    std::copy_n(stored.data() + from * bytes, bytes, tensor.mutable_data() + to * bytes);
  }
  return tensor;
}

Tensor FromBigEndian(const Tensor& stored) {
  Tensor tensor = stored.Clone();
  const int bytes = ByteSize(PartType(stored.dtype()));
  for (int64_t at = 0, end = stored.byte_size(); at < end; at += bytes) {
    std::reverse(tensor.mutable_data() + at, tensor.mutable_data() + at + bytes);
  }
  return tensor;
}

Checked<Tensor> ParseArray(const std::string& name, std::string_view bytes, std::shared_ptr<const void> owner) {
  const auto malformed = [&](std::string_view error) { return Malformed(absl::StrCat("array `", name, "` ", error)); };
  if (!absl::ConsumePrefix(&bytes, kMagic) || bytes.size() < 6) return malformed("is not in NumPy's format");
  const size_t length_bytes = bytes[0] == 1 ? 2 : 4;
  size_t length = 0;
  for (size_t i = 0; i < length_bytes; ++i) length |= size_t{static_cast<uint8_t>(bytes[2 + i])} << (8 * i);
  bytes.remove_prefix(2 + length_bytes);
  if (length > bytes.size()) return malformed("is cut short");
  const std::string_view header = bytes.substr(0, length);
  bytes.remove_prefix(length);

  const auto description = Field(header, "descr", '\'', '\'');
  const auto order = Field(header, "fortran_order", ':', ',');
  const auto extents = Field(header, "shape", '(', ')');
  if (!description || description->empty() || !order || !extents) return malformed("has a damaged header");
  const auto* code = std::ranges::find(kTypeCodes, description->substr(1));
  if (code == kTypeCodes.end()) {
    return malformed(absl::StrCat("has dtype '", absl::CHexEscape(*description), "', which is not a number"))
        .Help("convert it with astype(numpy.float32); lists of unequal lengths are saved as objects");
  }
  const auto dtype = static_cast<DType>(code - kTypeCodes.begin());
  Ints shape;
  for (const std::string_view extent : absl::StrSplit(*extents, ',', absl::SkipWhitespace())) {
    if (!absl::SimpleAtoi(extent, &shape.emplace_back())) return malformed("has a damaged header");
  }
  const std::optional<int64_t> size = CheckedProduct(shape);
  if (!size || *size * ByteSize(dtype) > std::ssize(bytes)) return malformed("is cut short");

  Tensor tensor = Tensor::View(dtype, std::move(shape), bytes.data(), std::move(owner));
  if (description->front() == '>') tensor = FromBigEndian(tensor);
  if (*order == "True") tensor = FromColumnMajor(tensor);
  return tensor;
}

Checked<> ReadMember(zip_t* archive, size_t archive_size, zip_uint64_t index, NumpyText text, int64_t& budget,
                     NamedTensors& tensors, std::vector<std::string>* unread) {
  constexpr uint64_t kBestDeflation = 1032;
  zip_stat_t facts;
  if (zip_stat_index(archive, index, 0, &facts) != 0) return Malformed(zip_strerror(archive));
  const std::string name(absl::StripSuffix(facts.name, ".npy"));
  if (facts.size / kBestDeflation > archive_size) {
    return Malformed(absl::StrCat("array `", name, "` claims more bytes than the archive can hold"));
  }
  if (facts.size > static_cast<uint64_t>(budget)) {
    return Diagnostic{Code::kLimitExceeded, absl::StrCat("array `", name, "` unpacks to over half of the memory")}.Help(
        "split the data into several archives; each is one call");
  }
  budget -= static_cast<int64_t>(facts.size);
  zip_file_t* member = zip_fopen_index(archive, index, 0);
  if (member == nullptr) return Malformed(absl::StrCat("array `", name, "` is unreadable: ", zip_strerror(archive)));
  const absl::Cleanup closer = [&] { zip_fclose(member); };
  // Left untouched until read into, so a false size costs nothing. The extra byte makes libzip check the checksum.
  const std::shared_ptr<char[]> buffer(new char[facts.size + 1]);  // NOLINT(modernize-avoid-c-arrays)
  if (zip_fread(member, buffer.get(), facts.size + 1) != static_cast<zip_int64_t>(facts.size) ||
      zip_fread(member, buffer.get() + facts.size, 1) != 0) {
    return Malformed(absl::StrCat("array `", name, "` is damaged"));
  }
  const std::string_view bytes(buffer.get(), facts.size);
  const std::string_view code = TypeCode(bytes);
  if (text == NumpyText::kSkip && code.starts_with('U')) return {};
  if (unread != nullptr && !code.empty() && std::ranges::count(kTypeCodes, code) == 0) {
    unread->push_back(name);
    return {};
  }
  tensors.push_back({name, FGC_TRY(ParseArray(name, bytes, buffer))});
  return {};
}

Checked<std::vector<NamedTensor>> ReadArrays(const File& file, NumpyText text, std::vector<std::string>* unread) {
  const std::string_view bytes = file->bytes();
  if (bytes.empty()) return Malformed("the file is empty");
  if (bytes.starts_with(kMagic)) return std::vector<NamedTensor>{{"0", FGC_TRY(ParseArray("0", bytes, file))}};
  if (!bytes.starts_with("PK")) return Malformed("this is not a NumPy archive");
  zip_source_t* source = zip_source_buffer_create(bytes.data(), bytes.size(), 0, nullptr);
  zip_t* archive = zip_open_from_source(source, ZIP_RDONLY, nullptr);
  if (archive == nullptr) {
    zip_source_free(source);
    return Malformed("the archive is cut short or damaged");
  }
  const absl::Cleanup closer = [&] { zip_discard(archive); };
  std::vector<NamedTensor> tensors;
  int64_t budget = MemoryLimit() / 2;
  for (zip_int64_t index = 0; index < zip_get_num_entries(archive, 0); ++index) {
    FGC_TRY(ReadMember(archive, bytes.size(), index, text, budget, tensors, unread));
  }
  return tensors;
}

std::string Header(const Tensor& tensor) {
  constexpr size_t kAlignment = 64;
  std::string text =
      absl::StrCat("{'descr': '", ByteSize(tensor.dtype()) == 1 ? "|" : "<",
                   kTypeCodes[static_cast<size_t>(tensor.dtype())], "', 'fortran_order': False, 'shape': (");
  for (const int64_t extent : tensor.shape()) absl::StrAppend(&text, extent, ",");
  text += "), }";
  text.append(kAlignment - 1 - (kMagic.size() + 4 + text.size()) % kAlignment, ' ');
  text += '\n';
  const std::string version_and_length{1, 0, static_cast<char>(text.size() & 0xFF),
                                       static_cast<char>(text.size() >> 8)};
  return absl::StrCat(kMagic, version_and_length, text);
}

bool AddMember(zip_t* archive, const NamedTensor& named, std::string& header) {
  constexpr zip_uint16_t kFirstDosDate = (1 << 5) | 1;
  std::array<zip_buffer_fragment_t, 2> parts{{
      {reinterpret_cast<zip_uint8_t*>(header.data()), header.size()},
      {reinterpret_cast<zip_uint8_t*>(const_cast<std::byte*>(named.tensor.data())),
       static_cast<zip_uint64_t>(named.tensor.byte_size())},
  }};
  zip_source_t* source = zip_source_buffer_fragment(archive, parts.data(), parts.size(), 0);
  const zip_int64_t index = zip_file_add(archive, (named.name + ".npy").c_str(), source, ZIP_FL_ENC_UTF_8);
  if (index < 0) zip_source_free(source);
  return index >= 0 && zip_set_file_compression(archive, index, ZIP_CM_STORE, 0) == 0 &&
         zip_file_set_dostime(archive, index, 0, kFirstDosDate, 0) == 0;
}

// An empty file that is open already, as a source that libzip can write. Given a path, it would make a temporary file
// of its own.
class ArchiveFile {
 public:
  explicit ArchiveFile(int descriptor) : descriptor_(descriptor) {}

  zip_source_t* Source() {
    const auto serve = [](void* self, void* data, zip_uint64_t size, zip_source_cmd_t command) {
      return static_cast<ArchiveFile*>(self)->Serve(data, size, command);
    };
    return zip_source_function_create(serve, this, nullptr);
  }
  // Why a write failed, or nothing.
  const std::string& cause() const { return cause_; }

 private:
  zip_int64_t Serve(void* data, zip_uint64_t size, zip_source_cmd_t command) {
    switch (static_cast<int>(command)) {  // libzip has many more commands, which need no answer.
      case ZIP_SOURCE_SUPPORTS:
        return ZIP_SOURCE_SUPPORTS_WRITABLE;
      case ZIP_SOURCE_WRITE:
        if (cause_.empty()) cause_ = WriteAll(descriptor_, {static_cast<const char*>(data), size});
        return cause_.empty() ? static_cast<zip_int64_t>(size) : -1;
      case ZIP_SOURCE_SEEK_WRITE: {
        const auto& seek = *static_cast<const zip_source_args_seek_t*>(data);
        return lseek(descriptor_, seek.offset, seek.whence) < 0 ? -1 : 0;
      }
      case ZIP_SOURCE_TELL_WRITE:
        return lseek(descriptor_, 0, SEEK_CUR);
      case ZIP_SOURCE_ERROR: {
        const zip_error_t error{.zip_err = ZIP_ER_WRITE};
        return zip_error_to_data(&error, data, size);
      }
      default:
        return 0;
    }
  }

  int descriptor_;
  std::string cause_;
};

}  // namespace

Checked<NamedTensors> ReadNumpy(const File& file, NumpyText text, std::vector<std::string>* unread) {
  Checked<NamedTensors> tensors = ReadArrays(file, text, unread);
  FGC_TRY(file->RequireUnchanged());
  if (!tensors.ok()) return std::move(tensors).failure().InFile(file->path());
  return tensors;
}

Checked<> WriteNumpy(const std::string& path, std::span<const NamedTensor> tensors) {
  // libzip writes no file for an archive without members, which is its closing record alone.
  if (tensors.empty()) return WriteFile(path, "PK\5\6" + std::string(18, '\0'));
  return ReplaceFile(path, [&](int descriptor) -> std::string {
    ArchiveFile file(descriptor);
    zip_source_t* source = file.Source();
    zip_t* archive = zip_open_from_source(source, ZIP_TRUNCATE, nullptr);
    if (archive == nullptr) {
      zip_source_free(source);
      return "the archive could not be created";
    }
    std::deque<std::string> headers;  // Read when the archive closes.
    const bool added = std::ranges::all_of(tensors, [&](const NamedTensor& named) {
      return AddMember(archive, named, headers.emplace_back(Header(named.tensor)));
    });
    if (added && zip_close(archive) == 0) return {};
    std::string cause = file.cause().empty() ? zip_strerror(archive) : file.cause();
    zip_discard(archive);
    return cause;
  });
}

}  // namespace fgc
