#include "backends/package/installer.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>

#include "compiler/base/overwrite_guard.h"

namespace fgc::package {
namespace {

namespace fs = std::filesystem;

// Holds a folder for each run that is writing a package, or was interrupted as it did.
constexpr std::string_view kUnfinished = ".fgc-unfinished";

bool Exists(const fs::path& path) {
  std::error_code ignored;
  return fs::exists(fs::symlink_status(path, ignored));
}

bool Lists(const Manifest& manifest, const std::string& name) { return std::ranges::count(manifest.files, name) > 0; }

bool IsBinary(const fs::path& name) {
  const std::string extension = name.extension();
  return extension == ".so" || extension == ".a" || extension == ".weights" || extension == ".safetensors";
}

Checked<> Rename(const fs::path& from, const fs::path& to) {
  std::error_code error;
  fs::rename(from, to, error);
  if (!error) return {};
  return Diagnostic{Code::kUnwritableFile, "cannot write here: " + error.message()}.InFile(to).Help(
      "check the folder's permissions");
}

}  // namespace

Checked<> RequireRoomFor(const std::string& folder) {
  std::error_code error;
  if (!fs::is_directory(folder, error) || fs::is_empty(folder, error) || Exists(fs::path(folder) / kUnfinished) ||
      HoldsPackage(folder)) {
    return {};
  }
  return Diagnostic{Code::kWrongUsage, "the folder holds other files than a package, which this could overwrite"}
      .InFile(folder)
      .Help("name a new folder");
}

Installer::~Installer() {
  staging_.reset();
  // Until there is a manifest, this folder is what shows that the files around it are a package's.
  if (Exists(PathOf(kManifest))) rmdir(PathOf(kUnfinished).c_str());
  if (lock_ >= 0) close(lock_);
}

// Locks the destination, and learns which of its files fgc wrote from the manifests of earlier and interrupted runs.
Checked<fs::path> Installer::Begin() {
  const std::string& folder = destination_.folder;
  FGC_TRY(CreateFolder(folder));
  std::error_code error;
  if (destination_.is_in_cache) fs::permissions(folder, fs::perms::owner_all, error);
  // Some network file systems lock nothing. There, what another run has left may still be in use, so it stays.
  lock_ = open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  const bool is_alone = flock(lock_, LOCK_EX) == 0;
  if (Checked<Manifest> earlier = ReadManifest(folder); earlier.ok()) known_.push_back(*std::move(earlier));
  const fs::path unfinished = PathOf(kUnfinished);
  FGC_TRY(CreateFolder(unfinished));
  for (fs::directory_iterator run(unfinished, error), end; !error && run != end; run.increment(error)) {
    if (Checked<Manifest> partial = ReadManifest(run->path()); partial.ok()) known_.push_back(*std::move(partial));
    std::error_code ignored;
    if (is_alone) fs::remove_all(run->path(), ignored);
  }
  staging_ = FGC_TRY(ScratchFolder::Create(unfinished));
  return fs::path(staging_->path());
}

// Renames the staged files into place, and keeps any that the user has changed. The manifest goes last, so after an
// interruption the old one is still in place and the new one is still in the staging folder.
Checked<Installed> Installer::Finish() {
  const Manifest manifest = FGC_TRY(ReadManifest(staging_->path()));
  std::vector<std::string> outputs;
  for (const std::string& name : manifest.files) outputs.push_back(PathOf(name));
  if (Checked<> apart = RequireApart(outputs, destination_.inputs); !apart.ok()) {
    return std::move(apart).failure().Help("name another folder with -o, or move the file");
  }
  RemoveObsolete(manifest);
  known_.push_back(manifest);
  Installed installed{manifest.files};
  for (const std::string& name : manifest.files) {
    const bool is_users = Exists(PathOf(name)) && !IsExpendable(name);
    if (is_users && IsStarter(name)) {
      installed.preserved.push_back({name, name});
      continue;
    }
    std::error_code absent;
    const fs::file_status old = fs::status(PathOf(name), absent);
    if (fs::is_regular_file(old)) fs::permissions(fs::path(staging_->path()) / name, old.permissions(), absent);
    if (is_users) installed.preserved.push_back({name, FGC_TRY(SetAside(name))});
    FGC_TRY(MoveIn(name));
  }
  fsync(lock_);
  return installed;
}

fs::path Installer::PathOf(std::string_view name) const { return fs::path(destination_.folder) / name; }

bool Installer::IsInput(const std::string& name) const {
  return std::ranges::any_of(destination_.inputs, [&](const std::string& input) {
    std::error_code ignored;
    return fs::equivalent(input, PathOf(name), ignored);
  });
}

// Whether the file is as fgc wrote it. Without checksums, that is assumed only of the files that nobody edits.
bool Installer::IsExpendable(const std::string& name) const {
  if (destination_.is_in_cache && !IsStarter(name)) return true;
  Checked<File> file = MappedFile::Open(PathOf(name));
  return file.ok() && std::ranges::any_of(known_, [&](const Manifest& manifest) {
           if (manifest.checksums.empty()) return Lists(manifest, name) && (IsBinary(name) || name == kManifest);
           return manifest.Records(name, (*file)->bytes());
         });
}

void Installer::RemoveObsolete(const Manifest& manifest) const {
  for (const Manifest& earlier : known_) {
    for (const std::string& name : earlier.files) {
      if (!Lists(manifest, name) && !IsInput(name) && IsExpendable(name)) unlink(PathOf(name).c_str());
    }
  }
}

Checked<std::string> Installer::SetAside(const std::string& name) const {
  const fs::path aside = NameAside(PathOf(name));
  FGC_TRY(Rename(PathOf(name), aside));
  return aside.filename().string();
}

Checked<> Installer::MoveIn(const std::string& name) const {
  const fs::path staged = fs::path(staging_->path()) / name;
  std::error_code ignored;
  if (!fs::is_symlink(PathOf(name), ignored)) return Rename(staged, PathOf(name));
  // The link may lead to another file system, which a rename cannot reach.
  const File file = FGC_TRY(MappedFile::Open(staged));
  return WriteFile(PathOf(name), file->bytes());
}

}  // namespace fgc::package
