// Compiled code and prepared weights, stored under the hashes of what they were made from.
//
// A user's processes may share a cache without locks: an entry appears by a rename, two writers of one name write equal
// bytes, and an entry that is damaged counts as missing.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "compiler/base/file.h"

namespace fgc::native {

// Says under `fgc -v` whether the entry of this name was found.
void LogLookUp(std::string_view name, bool is_hit);

class Cache {
 public:
  struct Entry {
    File file;  // Holds the contents, and then a seal, which is a hash of them.
    std::string_view contents;
  };

  // $FGC_CACHE_DIR, or else `fgc` in the user's cache folder. Empty if there is neither.
  static std::string DefaultFolder();

  explicit Cache(std::string folder);

  // From now on entries are kept in memory, and only for as long as they are used.
  void KeepOffDisk() { off_disk_ = true; }

  std::optional<Entry> Get(const std::string& name) const;
  // If the folder cannot be written, the entry goes to a temporary one that lasts as long as this object.
  Checked<Entry> Put(const std::string& name, std::span<const std::string_view> parts);
  Checked<Entry> Put(const std::string& name, std::string_view contents) { return Put(name, {&contents, 1}); }

 private:
  std::string folder_;
  bool off_disk_ = false;
  bool is_trimmed_ = false;
  std::unique_ptr<ScratchFolder> fallback_;
};

}  // namespace fgc::native
