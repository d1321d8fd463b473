#include "compiler/frontend/opener.h"

#include <algorithm>
#include <filesystem>

#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "compiler/base/decoding.h"
#include "compiler/frontend/cipher.h"

namespace fgc {
namespace {

namespace fs = std::filesystem;

bool IsInside(const fs::path& path, const fs::path& folder) {
  return !folder.empty() && std::ranges::mismatch(folder, path).in1 == folder.end();
}

}  // namespace

// A key may be any bytes, so the file is first taken as it is. If its length is wrong, it was probably typed in an
// editor, which may have added a byte order mark and a newline.
Checked<Opener> Opener::Create(const std::string& key_file) {
  Opener opener;
  if (key_file.empty()) return opener;
  const File file = FGC_TRY(MappedFile::Open(key_file));
  const std::string_view typed = absl::StripSuffix(absl::StripSuffix(WithoutByteOrderMark(file->bytes()), "\n"), "\r");
  for (const std::string_view key : {file->bytes(), typed}) {
    opener.key_ = key;
    if (key.size() == 16 || key.size() == 24 || key.size() == 32) return opener;
  }
  return Diagnostic{Code::kWrongKey, absl::StrCat("a key has 16, 24 or 32 bytes, but this has ", typed.size())}
      .InFile(key_file)
      .Help("save the bytes that were given as enc_key, and nothing else");
}

Checked<File> Opener::Open(const std::string& path) {
  if (const auto known = std::ranges::find(opened_, path, &MappedFile::path); known != opened_.end()) return *known;
  const File file = FGC_TRY(MappedFile::Open(path));
  if (!IsEncrypted(file->bytes())) {
    if (std::ssize(file->bytes()) >= bytes_to_copy_) return opened_.emplace_back(KeepWatch(file));
    bytes_to_copy_ -= std::ssize(file->bytes());
    return opened_.emplace_back(FGC_TRY(file->Snapshot()));
  }
  if (key_.empty()) {
    return Diagnostic{Code::kWrongKey, "the file is encrypted"}.InFile(path).Help(
        "put its key in a file, and pass --key-file");
  }
  Checked<std::string> plain = Decrypt(file->bytes(), key_);
  FGC_TRY(file->RequireUnchanged());
  if (!plain.ok()) return std::move(plain).failure().InFile(path);
  has_decrypted_ = true;
  const std::string_view contents = *plain;
  return opened_.emplace_back(FGC_TRY(MappedFile::InMemory({&contents, 1}, path)));
}

Checked<File> Opener::OpenBeside(const std::string& model, const std::string& relative) {
  std::error_code ignored;
  const fs::path folder = fs::path(model).parent_path();
  const fs::path path = folder / relative;
  const fs::path real = fs::weakly_canonical(fs::absolute(path, ignored), ignored);
  // Stores of models link every file into one folder of contents, so that folder counts too.
  if (relative.find('\0') == std::string::npos && (IsInside(real, fs::canonical(folder / ".", ignored)) ||
                                                   IsInside(real, fs::canonical(model, ignored).parent_path()))) {
    Checked<File> file = Open(path.string());
    if (file.ok() || file.failure().code != Code::kUnreadableFile) return file;
    return std::move(file).failure().Help(
        "the model keeps its weights in this file; copy its folder along with the model");
  }
  return Diagnostic{Code::kMalformedFile,
                    absl::StrCat("the model takes weights from `", relative, "`, which is outside its folder")}
      .InFile(model)
      .Help("export it again, or put the files themselves where links to them are");
}

}  // namespace fgc
