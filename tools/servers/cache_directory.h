// Which row of a table lies in each slot of a cache. Batches are admitted ahead of their steps, in order. A row stays
// until the last admitted batch that needs it is done, and after that the least recently used goes first.
#pragma once

#include <optional>
#include <span>

#include "absl/container/flat_hash_map.h"
#include "compiler/base/tensor.h"

namespace fgc::servers {

// Some rows, and where each lies.
struct Placement {
  Ints rows;
  Ints slots;
};

class CacheDirectory {
 public:
  struct Admission {
    Ints slots;         // Of each of the batch's rows.
    Placement evicted;  // To write back, before their slots are filled.
    Placement missed;   // To fetch.
  };

  explicit CacheDirectory(int64_t capacity);

  // The rows are distinct. Gives nothing if there is no room until an earlier batch is done.
  std::optional<Admission> Admit(std::span<const int64_t> rows);
  // The oldest admitted batch is done.
  void Release() { ++released_; }
  bool Has(int64_t row) const { return slot_of_.contains(row); }
  // Of rows that are in the cache.
  Ints SlotsOf(std::span<const int64_t> rows) const;
  Placement Contents() const;

 private:
  // The slots are a ring, from the least recently used to the most. One more than the capacity marks its ends.
  struct Slot {
    int64_t row = -1;
    int64_t last_batch = -1;
    int64_t older = 0;
    int64_t newer = 0;
  };

  int64_t ends() const { return std::ssize(slots_) - 1; }
  void MakeNewest(int64_t slot);

  std::vector<Slot> slots_;
  absl::flat_hash_map<int64_t, int64_t> slot_of_;
  int64_t admitted_ = 0;
  int64_t released_ = 0;
};

}  // namespace fgc::servers
