#include "compiler/base/file.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sanitizer/asan_interface.h>
#include <sys/mman.h>
#include <sys/statfs.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <ctime>
#include <mutex>
#include <system_error>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "compiler/base/overwrite_guard.h"

namespace fgc {
namespace {

Diagnostic Unreadable(const std::string& path, std::string_view cause, std::string help) {
  return Diagnostic{Code::kUnreadableFile, absl::StrCat("cannot read the file: ", cause)}.InFile(path).Help(
      std::move(help));
}

Diagnostic Changed(const std::string& path) {
  return Diagnostic{Code::kUnreadableFile, "the file was changed while it was in use"}.InFile(path).Help(
      "run the command again; to replace a file that is in use, write another and rename that");
}

std::string Identity(const struct stat& facts) {
  constexpr time_t kCoarsestStampSeconds = 2;
  if (std::time(nullptr) - facts.st_ctim.tv_sec <= kCoarsestStampSeconds) return {};
  return absl::StrCat(facts.st_dev, ":", facts.st_ino, ":", facts.st_size, ":", facts.st_mtim.tv_sec, ".",
                      facts.st_mtim.tv_nsec, ":", facts.st_ctim.tv_sec, ".", facts.st_ctim.tv_nsec);
}

// The bytes of a mapping's last page that lie past the file's end. They can be read without a crash, so they are
// poisoned for AddressSanitizer to catch that.
size_t Slack(std::string_view bytes) { return -bytes.size() % getpagesize(); }

struct WatchList {
  std::mutex mutex;
  std::vector<std::weak_ptr<const MappedFile>> files;
};

WatchList& Watching() {
  static WatchList& list = *new WatchList();
  return list;
}

}  // namespace

std::string LastError() { return std::generic_category().message(errno); }

Checked<File> MappedFile::Open(const std::string& path) {
  // Without O_NONBLOCK, opening a pipe that has no writer would wait for ever.
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (descriptor < 0) return Unreadable(path, LastError(), "check the path and its permissions");
  absl::Cleanup closer = [&] { close(descriptor); };
  struct stat facts{};
  if (fstat(descriptor, &facts) != 0) return Unreadable(path, LastError(), "check the path and its permissions");
  if (S_ISDIR(facts.st_mode)) return Unreadable(path, "it is a folder", "name the file inside it");
  if (!S_ISREG(facts.st_mode)) return Unreadable(path, "it is a pipe or a device", "save the data to a file first");
  FGC_TRY(AdmitInput(path));
  std::string_view bytes;
  if (facts.st_size > 0) {
    const void* start = mmap(nullptr, facts.st_size, PROT_READ, MAP_PRIVATE, descriptor, 0);
    if (start == MAP_FAILED) return Unreadable(path, LastError(), "copy it to a local disk");
    bytes = {static_cast<const char*>(start), static_cast<size_t>(facts.st_size)};
  }
  std::move(closer).Cancel();
  return std::make_shared<const MappedFile>(path, bytes, descriptor, facts);
}

Checked<File> MappedFile::InMemory(std::span<const std::string_view> parts, std::string name) {
  size_t size = 0;
  for (const std::string_view part : parts) size += part.size();
  const int descriptor = memfd_create("fgc", MFD_CLOEXEC);
  const bool sized = descriptor >= 0 && ftruncate(descriptor, static_cast<off_t>(size)) == 0;
  void* start = sized && size > 0 ? mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0) : nullptr;
  if (!sized || start == MAP_FAILED) {
    Diagnostic error{Code::kUnwritableFile, "cannot hold a file in memory: " + LastError()};
    if (descriptor >= 0) close(descriptor);
    return std::move(error).Help("check the limits on memory and on the size of files");
  }
  char* next = static_cast<char*>(start);
  for (const std::string_view part : parts) next = std::ranges::copy(part, next).out;
  if (name.empty()) name = absl::StrCat("/proc/self/fd/", descriptor);
  return std::make_shared<const MappedFile>(std::move(name), std::string_view(static_cast<char*>(start), size),
                                            descriptor);
}

MappedFile::MappedFile(std::string path, std::string_view bytes, int descriptor, std::optional<struct stat> opened)
    : path_(std::move(path)),
      bytes_(bytes),
      descriptor_(descriptor),
      opened_(opened),
      identity_(opened ? Identity(*opened) : "") {
  ASAN_POISON_MEMORY_REGION(bytes_.data() + bytes_.size(), Slack(bytes_));
}

MappedFile::~MappedFile() {
  ASAN_UNPOISON_MEMORY_REGION(bytes_.data() + bytes_.size(), Slack(bytes_));
  if (descriptor_ >= 0) close(descriptor_);
  if (!bytes_.empty()) munmap(const_cast<char*>(bytes_.data()), bytes_.size());
}

// The kernel stamps a write through a mapping only if the page was clean, and tmpfs never cleans one. A file system
// that cannot be synchronised cannot be written either.
bool MappedFile::Settle() const {
  struct statfs system{};
  if (fstatfs(descriptor_, &system) != 0 || system.f_type == TMPFS_MAGIC) return false;
  return fdatasync(descriptor_) == 0 || errno == EINVAL || errno == EROFS;
}

Checked<> MappedFile::RequireUnchanged() const {
  struct stat now{};
  if (!opened_ || (fstat(descriptor_, &now) == 0 && now.st_size == opened_->st_size &&
                   now.st_mtim.tv_sec == opened_->st_mtim.tv_sec && now.st_mtim.tv_nsec == opened_->st_mtim.tv_nsec)) {
    return {};
  }
  return Changed(path_);
}

// Not through the mapping, where the end of a file that has been cut short is a fatal signal.
Checked<> MappedFile::Read(std::string_view part, std::byte* to) const {
  while (!part.empty()) {
    const ssize_t count = pread(descriptor_, to, part.size(), part.data() - bytes_.data());
    if (count < 0) return Unreadable(path_, LastError(), "check the disk, and run the command again");
    if (count == 0) return Changed(path_);
    part.remove_prefix(count);
    to += count;
  }
  return {};
}

Checked<File> MappedFile::Snapshot() const {
  void* start = bytes_.empty()
                    ? nullptr
                    : mmap(nullptr, bytes_.size(), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED) return Unreadable(path_, LastError(), "free some memory, or raise its limit");
  File copy = std::make_shared<const MappedFile>(path_, std::string_view(static_cast<char*>(start), bytes_.size()), -1);
  FGC_TRY(Read(bytes_, static_cast<std::byte*>(start)));
  FGC_TRY(RequireUnchanged());
  return copy;
}

File KeepWatch(File file) {
  const std::scoped_lock lock(Watching().mutex);
  std::erase_if(Watching().files, [](const auto& watched) { return watched.expired(); });
  Watching().files.push_back(file);
  return file;
}

Checked<> RequireWatchedUnchanged() {
  const std::scoped_lock lock(Watching().mutex);
  for (const auto& watched : Watching().files) {
    if (const File file = watched.lock()) FGC_TRY(file->RequireUnchanged());
  }
  return {};
}

}  // namespace fgc
