#include "tools/train/array_file.h"

#include <algorithm>
#include <filesystem>
#include <functional>

#include "compiler/base/numpy.h"

namespace fgc::train {
namespace {

namespace fs = std::filesystem;

// An archive is unpacked into memory, and so is an array in another order than the machine's.
bool LiesIn(const Tensor& tensor, const MappedFile& file) {
  const std::string_view bytes = file.bytes();
  const char* start = tensor.bytes().data();
  return !std::less()(start, bytes.data()) && std::less()(start, bytes.data() + bytes.size());
}

Checked<StoredArray> Hold(std::string name, const Tensor& tensor, const File& file) {
  constexpr int64_t kLargestCopied = int64_t{256} << 20;
  if (!LiesIn(tensor, *file)) return StoredArray{std::move(name), tensor};
  if (tensor.byte_size() > std::min(kLargestCopied, MemoryLimit() / 16)) {
    file->Settle();
    return StoredArray{std::move(name), tensor, file};
  }
  Tensor copy = Tensor::Zeros(tensor.dtype(), tensor.shape());
  FGC_TRY(file->Read(tensor.bytes(), copy.mutable_data()));
  FGC_TRY(file->RequireUnchanged());
  return StoredArray{std::move(name), std::move(copy)};
}

}  // namespace

Checked<std::vector<StoredArray>> ReadArrays(const std::string& path,
                                             absl::FunctionRef<bool(std::string_view)> is_wanted) {
  std::vector<StoredArray> arrays;
  // With no name, the arrays have those that the file gives them.
  const auto add = [&](const std::string& source, const std::string& name, NumpyText text) -> Checked<> {
    const File file = FGC_TRY(MappedFile::Open(source));
    for (const NamedTensor& array : FGC_TRY(ReadNumpy(file, text))) {
      const std::string& key = name.empty() ? array.name : name;
      arrays.push_back(is_wanted(key) ? FGC_TRY(Hold(key, array.tensor, file)) : StoredArray{key});
    }
    return {};
  };
  std::error_code error;
  if (!fs::is_directory(path, error)) {
    FGC_TRY(add(path, "", NumpyText::kSkip));
    return arrays;
  }
  for (fs::directory_iterator entry(path, error), end; !error && entry != end; entry.increment(error)) {
    if (entry->path().extension() == ".npy" && !entry->path().filename().string().starts_with('.')) {
      FGC_TRY(add(entry->path(), entry->path().stem(), NumpyText::kRefuse));
    }
  }
  if (error) {
    return Diagnostic{Code::kUnreadableFile, "cannot read the folder: " + error.message()}.InFile(path).Help(
        "check its permissions");
  }
  std::ranges::sort(arrays, {}, &StoredArray::name);
  return arrays;
}

}  // namespace fgc::train
