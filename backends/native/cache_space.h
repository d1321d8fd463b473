// Keeps the cache private and within its size. Only what fgc wrote is touched, since the folder may hold other files.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "compiler/base/diagnostic.h"

namespace fgc::native {

// Each entry that is a file ends with a hash of its name and its contents, in hexadecimal.
inline constexpr size_t kSealBytes = 32;

struct CachedItem {
  std::filesystem::path path;
  uint64_t bytes = 0;
  std::filesystem::file_time_type last_used;
};

// The least recently used first.
std::vector<CachedItem> ListCache(const std::string& folder);
uint64_t TotalBytes(const std::vector<CachedItem>& items);
// From $FGC_CACHE_MB, or else the default.
uint64_t CacheLimit();

// Takes other users' rights to the folder away, or, if it holds more than entries, their rights to each entry.
void MakeCachePrivate(const std::string& folder);
// The same, for a folder that may not exist yet.
Checked<> CreateCache(const std::string& folder);

void NoteUse(const std::string& path);
// Deletes the least recently used, but none that another process may be about to open.
void TrimCache(const std::string& folder);
Checked<> ClearCache(const std::string& folder);

}  // namespace fgc::native
