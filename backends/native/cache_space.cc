#include "backends/native/cache_space.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <fstream>
#include <string_view>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "compiler/base/file.h"
#include "compiler/base/log.h"

namespace fgc::native {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kHexDigits = "0123456789abcdef";

bool IsEntryName(std::string_view name) {
  constexpr size_t kHashDigits = 32;
  if (name.find_first_not_of(kHexDigits) != kHashDigits) return false;
  const std::string_view suffix = name.substr(kHashDigits);
  return suffix == ".so" || suffix == ".o" || suffix == ".weights" || suffix == ".model" || suffix == ".tuning" ||
         suffix == ".package";
}

bool EndsInSeal(const fs::path& path) {
  std::string seal(kSealBytes, '\0');
  std::ifstream(path).seekg(-std::ssize(seal), std::ios::end).read(seal.data(), std::ssize(seal));
  return seal.find_first_not_of(kHexDigits) == std::string::npos;
}

// A name alone does not tell, because people name their own files by hashes too.
bool IsEntry(const fs::directory_entry& entry) {
  const std::string name = entry.path().filename();
  std::error_code ignored;
  if (entry.is_symlink(ignored)) return false;
  if (const std::optional<std::string> target = TargetOfUnfinished(name)) return IsEntryName(*target);
  if (!IsEntryName(name)) return false;
  if (name.ends_with(".package")) return entry.is_directory(ignored);
  return entry.is_regular_file(ignored) && EndsInSeal(entry.path());
}

void MakePrivate(const fs::path& path) {
  std::error_code ignored;
  fs::permissions(path, fs::perms::group_all | fs::perms::others_all, fs::perm_options::remove, ignored);
}

// Other processes delete as this one looks, so what is gone counts for nothing.
uint64_t BytesIn(const fs::directory_entry& entry) {
  std::error_code error;
  if (entry.is_symlink(error)) return 0;
  if (const uint64_t bytes = entry.file_size(error); !error) return bytes;
  uint64_t bytes = 0;
  for (fs::directory_iterator inner(entry, error); !error && inner != fs::directory_iterator();
       inner.increment(error)) {
    bytes += BytesIn(*inner);
  }
  return bytes;
}

}  // namespace

std::vector<CachedItem> ListCache(const std::string& folder) {
  std::vector<CachedItem> items;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error); !error && entry != fs::directory_iterator();
       entry.increment(error)) {
    std::error_code gone;
    if (IsEntry(*entry)) items.push_back({entry->path(), BytesIn(*entry), entry->last_write_time(gone)});
  }
  std::ranges::sort(items, {}, &CachedItem::last_used);
  return items;
}

uint64_t TotalBytes(const std::vector<CachedItem>& items) {
  uint64_t bytes = 0;
  for (const CachedItem& item : items) bytes += item.bytes;
  return bytes;
}

uint64_t CacheLimit() {
  constexpr uint32_t kDefaultMegabytes = 10'000;
  uint32_t megabytes = kDefaultMegabytes;
  const char* given = std::getenv("FGC_CACHE_MB");
  if (given != nullptr && *given != 0 && !absl::SimpleAtoi(given, &megabytes)) {
    megabytes = kDefaultMegabytes;
    LogWarning(absl::StrCat("FGC_CACHE_MB is not a whole number of megabytes, so the limit stays ", megabytes));
  }
  return uint64_t{megabytes} * 1'000'000;
}

void MakeCachePrivate(const std::string& folder) {
  struct stat facts{};
  if (stat(folder.c_str(), &facts) != 0 || !S_ISDIR(facts.st_mode) || (facts.st_mode & (S_IRWXG | S_IRWXO)) == 0) {
    return;
  }
  // The user may have named a folder that has other uses, such as /tmp.
  bool is_cache_alone = facts.st_uid == geteuid() && (facts.st_mode & S_ISVTX) == 0;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error); !error && entry != fs::directory_iterator();
       entry.increment(error)) {
    if (IsEntry(*entry)) {
      MakePrivate(entry->path());
    } else {
      is_cache_alone = false;
    }
  }
  if (is_cache_alone) MakePrivate(folder);
}

Checked<> CreateCache(const std::string& folder) {
  FGC_TRY(CreateFolder(folder));
  MakeCachePrivate(folder);
  return {};
}

void NoteUse(const std::string& path) { utimensat(AT_FDCWD, path.c_str(), nullptr, 0); }

void TrimCache(const std::string& folder) {
  const fs::file_time_type lately = fs::file_time_type::clock::now() - std::chrono::hours(1);
  const std::vector<CachedItem> items = ListCache(folder);
  const uint64_t limit = CacheLimit();
  for (uint64_t held = TotalBytes(items); const CachedItem& item : items) {
    if (held <= limit || item.last_used > lately) break;
    std::error_code ignored;
    fs::remove_all(item.path, ignored);
    held -= item.bytes;
  }
}

Checked<> ClearCache(const std::string& folder) {
  for (const CachedItem& item : ListCache(folder)) {
    std::error_code error;
    fs::remove_all(item.path, error);
    if (error) {
      return Diagnostic{Code::kUnwritableFile, "cannot delete this: " + error.message()}.InFile(item.path).Help(
          "check who owns the cache");
    }
  }
  return {};
}

}  // namespace fgc::native
