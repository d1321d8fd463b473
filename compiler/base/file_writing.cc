// The half of file.h that writes.
#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <climits>
#include <cstdio>
#include <cstdlib>
#include <ctime>
#include <filesystem>
#include <map>
#include <set>
#include <system_error>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "compiler/base/file.h"
#include "compiler/base/overwrite_guard.h"
#include "re2/re2.h"

namespace fgc {
namespace {

namespace fs = std::filesystem;

constexpr mode_t kUsualMode = DEFFILEMODE;  // Less the user's mask.
constexpr mode_t kPrivateMode = S_IRUSR | S_IWUSR;

Diagnostic Unwritable(const std::string& path, std::string_view cause) {
  return Diagnostic{Code::kUnwritableFile, absl::StrCat("cannot write here: ", cause)}.InFile(path).Help(
      "check that the folder exists, may be written and has room");
}

fs::path FolderOf(const fs::path& path) { return path.has_parent_path() ? path.parent_path() : "."; }

// The descriptor of this process that a path such as /proc/self/fd/1 stands for.
std::optional<int> DescriptorAt(const fs::path& path) {
  int descriptor = 0;
  std::error_code ignored;
  if (absl::SimpleAtoi(path.filename().native(), &descriptor) &&
      fs::equivalent(FolderOf(path), "/proc/self/fd", ignored)) {
    return descriptor;
  }
  return std::nullopt;
}

// What the links lead to need not exist yet. A loop of them gives one of the links.
fs::path FollowLinks(fs::path path) {
  constexpr int kMostLinks = 40;
  for (int links = 0; links < kMostLinks && !DescriptorAt(path); ++links) {
    std::error_code not_a_link;
    const fs::path next = fs::read_symlink(path, not_a_link);
    if (not_a_link) break;
    path = path.parent_path() / next;
  }
  return path;
}

// Containers that share a folder may share process ids too, so the clock is part of the name.
std::string UnfinishedName(const fs::path& target) {
  constexpr size_t kLongestStem = NAME_MAX - 40;
  static std::atomic<int> serial = 0;
  timespec now{};
  clock_gettime(CLOCK_REALTIME, &now);
  return target.parent_path() / absl::StrCat(target.filename().native().substr(0, kLongestStem), ".", getpid(), "-",
                                             now.tv_nsec, "-", serial++, ".tmp");
}

// Only root can give a file away. Rights that were meant for another group are not passed on.
void CopyPermissions(const struct stat& earlier, int descriptor) {
  const bool has_group = fchown(descriptor, earlier.st_uid, earlier.st_gid) == 0 ||
                         fchown(descriptor, static_cast<uid_t>(-1), earlier.st_gid) == 0;
  fchmod(descriptor, earlier.st_mode & (has_group ? ACCESSPERMS : S_IRWXU | S_IRWXO));
}

// A rename is on the disk once its folder is. Not every file system can say when that is.
void SyncFolder(const fs::path& folder) {
  const int descriptor = open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (descriptor < 0) return;
  fsync(descriptor);
  close(descriptor);
}

// A source that has changed is also the likeliest cause of a failure to write it out.
Checked<> Fill(const std::string& path, int descriptor, absl::FunctionRef<std::string(int)> write) {
  const std::string cause = write(descriptor);
  FGC_TRY(RequireWatchedUnchanged());
  if (!cause.empty()) return Unwritable(path, cause);
  return {};
}

// The contents are made in memory first, because `write` may seek.
Checked<> WriteToStream(const std::string& path, absl::FunctionRef<std::string(int)> write) {
  const int staged = memfd_create("fgc", MFD_CLOEXEC);
  if (staged < 0) return Unwritable(path, LastError());
  const absl::Cleanup staged_closer = [&] { close(staged); };
  FGC_TRY(Fill(path, staged, write));
  const File contents = FGC_TRY(MappedFile::Open(absl::StrCat("/proc/self/fd/", staged)));
  const int stream = OpenForAppending(path);
  if (stream < 0) return Unwritable(path, LastError());
  const absl::Cleanup stream_closer = [&] { close(stream); };
  if (const std::string cause = WriteAll(stream, contents->bytes()); !cause.empty()) return Unwritable(path, cause);
  return {};
}

// Its writer holds a lock on it for as long as it lives.
void RemoveIfAbandoned(const fs::path& path) {
  const int descriptor = open(path.c_str(), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
  if (descriptor < 0) return;
  if (flock(descriptor, LOCK_SH | LOCK_NB) == 0) unlink(path.c_str());
  close(descriptor);
}

}  // namespace

bool IsStream(const std::string& path) {
  std::error_code ignored;
  return DescriptorAt(FollowLinks(path)) || fs::is_other(path, ignored);
}

// To open one of the process's own streams anew would lose its position, and fails for a socket.
int OpenForAppending(const std::string& path) {
  if (const std::optional<int> own = DescriptorAt(FollowLinks(path))) return fcntl(*own, F_DUPFD_CLOEXEC, 0);
  return open(path.c_str(), O_WRONLY | O_APPEND | O_CREAT | O_NOCTTY | O_CLOEXEC, kUsualMode);
}

std::string WriteAll(int descriptor, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t count = write(descriptor, bytes.data(), bytes.size());
    if (count < 0 && errno != EINTR) return LastError();
    if (count > 0) bytes.remove_prefix(count);
  }
  return {};
}

Checked<> SendToCaller(int descriptor, std::string_view bytes) {
  const std::string cause = WriteAll(descriptor, bytes);
  if (cause.empty()) return {};
  return Diagnostic{Code::kUnwritableFile, "cannot hand over the compiled model: " + cause}.Help(
      "check that there is memory for its code and weights");
}

Checked<> ReplaceFile(const std::string& path, absl::FunctionRef<std::string(int)> write, std::optional<mode_t> mode) {
  FGC_TRY(AdmitOutput(path));
  if (IsStream(path)) return WriteToStream(path, write);
  struct stat earlier{};
  const bool exists = stat(path.c_str(), &earlier) == 0;
  if (!exists && errno != ENOENT) return Unwritable(path, LastError());
  const fs::path target = FollowLinks(path);
  const Temporary unfinished(UnfinishedName(target));
  const int descriptor = open(unfinished.path().c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
                              mode.value_or(exists ? kPrivateMode : kUsualMode));
  if (descriptor < 0) return Unwritable(path, LastError());
  const absl::Cleanup closer = [&] { close(descriptor); };
  flock(descriptor, LOCK_EX);
  FGC_TRY(Fill(path, descriptor, write));
  if (exists && !mode) CopyPermissions(earlier, descriptor);
  if ((fsync(descriptor) != 0 && errno != EINVAL) || std::rename(unfinished.path().c_str(), target.c_str()) != 0) {
    return Unwritable(path, LastError());
  }
  SyncFolder(FolderOf(target));
  return {};
}

Checked<> WriteFile(const std::string& path, std::span<const std::string_view> parts, std::optional<mode_t> mode) {
  // Whole aligned blocks let the system cache the file in huge pages, from which a model reads its weights faster.
  constexpr size_t kBlockBytes = 2 << 20;
  const auto write = [&](int descriptor) -> std::string {
    std::string block;
    for (std::string_view part : parts) {
      while (block.size() + part.size() >= kBlockBytes) {
        const size_t taken = kBlockBytes - block.size();
        if (std::string cause = WriteAll(descriptor, block.append(part.substr(0, taken))); !cause.empty()) return cause;
        part.remove_prefix(taken);
        block.clear();
      }
      block += part;
    }
    return WriteAll(descriptor, block);
  };
  return ReplaceFile(path, write, mode);
}

Checked<> WriteScratchFile(const std::string& path, std::string_view text) {
  const int descriptor = open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, kUsualMode);
  if (descriptor < 0) return Unwritable(path, LastError());
  const absl::Cleanup closer = [&] { close(descriptor); };
  if (const std::string cause = WriteAll(descriptor, text); !cause.empty()) return Unwritable(path, cause);
  return {};
}

std::optional<std::string> TargetOfUnfinished(std::string_view name) {
  if (!name.ends_with(".tmp")) return std::nullopt;
  static const RE2& unfinished = *new RE2(R"((?s)(.+)\.\d+-\d+-\d+\.tmp)", RE2::Latin1);
  std::string target;
  return RE2::FullMatch(name, unfinished, &target) ? std::optional(target) : std::nullopt;
}

void RemoveUnfinished(std::span<const std::string> paths) {
  std::map<fs::path, std::set<std::string>> names_by_folder;
  for (const std::string& path : paths) {
    if (path.empty()) continue;
    const fs::path target = FollowLinks(path);
    names_by_folder[FolderOf(target)].insert(target.filename());
  }
  for (const auto& [folder, names] : names_by_folder) {
    std::error_code error;
    for (fs::directory_iterator entry(folder, error), end; !error && entry != end; entry.increment(error)) {
      const std::optional<std::string> target = TargetOfUnfinished(entry->path().filename().native());
      if (target && names.contains(*target)) RemoveIfAbandoned(entry->path());
    }
  }
}

std::string NameAside(const std::string& path) {
  std::error_code ignored;
  for (int copy = 1;; ++copy) {
    std::string aside = absl::StrCat(path, ".", copy, ".old");
    if (!fs::exists(fs::symlink_status(aside, ignored))) return aside;
  }
}

Checked<> CreateFolder(const std::string& path) {
  std::error_code error;
  const bool is_new = fs::create_directories(path, error);
  if (error) return Unwritable(path, error.message());
  if (is_new) SyncFolder(fs::path(path) / "..");
  return {};
}

Checked<std::unique_ptr<ScratchFolder>> ScratchFolder::Create(const std::string& parent) {
  std::error_code error;
  const std::string home = parent.empty() ? fs::temp_directory_path(error).string() : parent;
  if (error) return Unwritable("TMPDIR", error.message());
  std::string path = home + "/fgc-XXXXXX";
  if (mkdtemp(path.data()) == nullptr) return Unwritable(home, LastError());
  return std::make_unique<ScratchFolder>(std::move(path));
}

}  // namespace fgc
