#include "backends/package/integrity.h"

#include <filesystem>

namespace fgc::package {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kRemedy = "copy or compile the package again";

Checked<File> OpenPart(const fs::path& path) {
  Checked<File> file = MappedFile::Open(path);
  if (file.ok()) return file;
  return std::move(file).failure().Help(std::string(kRemedy));
}

Checked<> Verify(const fs::path& path, std::string_view contents, const Manifest& manifest) {
  const auto damaged = [&](const char* message) {
    return Diagnostic{Code::kMalformedFile, message}.InFile(path).Help(std::string(kRemedy));
  };
  const std::string name = path.filename();
  if (name == LibraryName(manifest.name) && static_cast<double>(contents.size()) < manifest.library_bytes) {
    return damaged("the package's library is cut short");
  }
  if (manifest.checksums.empty() || manifest.Records(name, contents)) return {};
  return damaged("this file is damaged, or has been changed: it does not match its checksum in the package's manifest");
}

Checked<> VerifyInPlace(const fs::path& path, const Manifest& manifest) {
  const File file = FGC_TRY(OpenPart(path));
  return Verify(path, file->bytes(), manifest);
}

}  // namespace

Checked<File> CopyVerified(const std::string& folder, const Manifest& manifest, const std::string& name) {
  const fs::path path = fs::path(folder) / name;
  const File mapped = FGC_TRY(OpenPart(path));
  const std::string_view bytes = mapped->bytes();
  const File copy = FGC_TRY(MappedFile::InMemory({&bytes, 1}));
  FGC_TRY(Verify(path, copy->bytes(), manifest));
  return copy;
}

Diagnostics FindDamage(const std::string& folder, const Manifest& manifest) {
  Diagnostics damage;
  for (const std::string& name : manifest.files) {
    if (IsStarter(name)) continue;
    const Checked<> verified = VerifyInPlace(fs::path(folder) / name, manifest);
    if (!verified.ok()) damage.push_back(verified.failure());
  }
  return damage;
}

}  // namespace fgc::package
