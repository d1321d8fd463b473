#include "backends/native/cache.h"

#include <cstdlib>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "backends/native/cache_space.h"
#include "backends/runtime/fgc_runtime.h"
#include "compiler/base/bulk_hash.h"
#include "compiler/base/hash.h"
#include "compiler/base/log.h"

namespace fgc::native {
namespace {

std::string Seal(const std::string& name, std::span<const std::string_view> contents) {
  static const int64_t threads = fgc_available_threads();  // Finding out reads several files.
  return ContentHash({name, BulkHash(contents, threads)});
}

std::optional<Cache::Entry> Read(const std::string& folder, const std::string& name) {
  Checked<File> file = MappedFile::Open(folder + "/" + name);
  if (folder.empty() || !file.ok() || (*file)->bytes().size() < kSealBytes) return std::nullopt;
  const std::string_view contents = (*file)->bytes().substr(0, (*file)->bytes().size() - kSealBytes);
  if (!(*file)->bytes().ends_with(Seal(name, {&contents, 1}))) return std::nullopt;
  NoteUse((*file)->path());
  return Cache::Entry{*file, contents};
}

Checked<Cache::Entry> Write(const std::string& folder, const std::string& name,
                            std::span<const std::string_view> parts) {
  FGC_TRY(CreateCache(folder));
  FGC_TRY(WriteFile(folder + "/" + name, parts, S_IRUSR | S_IWUSR));
  if (std::optional<Cache::Entry> entry = Read(folder, name)) return *std::move(entry);
  return Diagnostic{Code::kUnwritableFile, "a cache entry vanished as it was written"}.InFile(folder).Help(
      "run the command again");
}

std::string Variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

}  // namespace

void LogLookUp(std::string_view name, bool is_hit) {
  LogDetail(absl::StrCat(is_hit ? "cache hit: " : "cache miss: ", name));
}

std::string Cache::DefaultFolder() {
  if (std::string named = Variable("FGC_CACHE_DIR"); !named.empty()) return named;
  // The XDG specification says to ignore a relative path.
  if (const std::string shared = Variable("XDG_CACHE_HOME"); shared.starts_with('/')) return shared + "/fgc";
  const std::string home = Variable("HOME");
  return home.empty() ? home : home + "/.cache/fgc";
}

Cache::Cache(std::string folder) : folder_(std::move(folder)) { MakeCachePrivate(folder_); }

std::optional<Cache::Entry> Cache::Get(const std::string& name) const {
  std::optional<Entry> entry = Read(folder_, name);
  LogLookUp(name, entry.has_value());
  return entry;
}

Checked<Cache::Entry> Cache::Put(const std::string& name, std::span<const std::string_view> parts) {
  if (off_disk_) {
    const File file = FGC_TRY(MappedFile::InMemory(parts));
    FGC_TRY(RequireWatchedUnchanged());
    return Entry{file, file->bytes()};
  }
  const std::string seal = Seal(name, parts);
  std::vector<std::string_view> sealed(parts.begin(), parts.end());
  sealed.emplace_back(seal);

  if (!std::exchange(is_trimmed_, true)) TrimCache(folder_);
  if (fallback_ == nullptr) {
    Checked<Entry> entry = Write(folder_, name, sealed);
    if (entry.ok()) return entry;
    FGC_TRY(RequireWatchedUnchanged());
    LogWarning(absl::StrCat("the cache `", folder_, "` is not used, so every run will compile (",
                            entry.failure().message, "); set FGC_CACHE_DIR"));
    fallback_ = FGC_TRY(ScratchFolder::Create());
  }
  return Write(fallback_->path(), name, sealed);
}

}  // namespace fgc::native
