// Which row of a table lies in each slot of a cache. Batches are admitted ahead of their steps, in order, and a row is
// pinned until the last admitted batch that needs it is done.
//
// Others are evicted by the clock algorithm: a hand goes round the slots, and spares once each row that has had a hit.
// That walks memory in order, and the many ids that come only once go before those that come back.
#pragma once

#include <deque>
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
  void Release();
  bool Has(int64_t row) const { return slot_of_.contains(row); }
  // Of rows that are in the cache.
  Ints SlotsOf(std::span<const int64_t> rows) const;
  Placement Contents() const;

 private:
  struct Slot {
    int64_t row = -1;
    int64_t last_batch : 62 = -1;
    bool was_hit : 1 = false;
  };

  // For the batch that is being admitted.
  void Pin(Slot& slot);
  int64_t NextVictim();

  std::vector<Slot> slots_;
  absl::flat_hash_map<int64_t, int64_t> slot_of_;
  int64_t hand_ = 0;
  int64_t released_ = 0;  // The count of the batches that are done.
  // For each admitted batch that is not, and then for the next: the count of the rows whose last batch it is.
  std::deque<int64_t> pins_{0};
};

}  // namespace fgc::servers
