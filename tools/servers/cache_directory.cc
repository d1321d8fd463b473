#include "tools/servers/cache_directory.h"

namespace fgc::servers {

CacheDirectory::CacheDirectory(int64_t capacity) : slots_(capacity + 1) {
  for (int64_t slot = 0; slot <= capacity; ++slot) {
    slots_[slot].older = (slot + capacity) % (capacity + 1);
    slots_[slot].newer = (slot + 1) % (capacity + 1);
  }
  slots_[ends()].last_batch = INT64_MAX;
  slot_of_.reserve(2 * capacity);  // So that erased entries seldom make it rehash.
}

void CacheDirectory::MakeNewest(int64_t slot) {
  Slot& moved = slots_[slot];
  slots_[moved.older].newer = moved.newer;
  slots_[moved.newer].older = moved.older;
  moved.last_batch = admitted_;
  moved.newer = ends();
  moved.older = std::exchange(slots_[ends()].older, slot);
  slots_[moved.older].newer = slot;
}

std::optional<CacheDirectory::Admission> CacheDirectory::Admit(std::span<const int64_t> rows) {
  Admission admission{Ints(rows.size())};
  Ints misses;
  // A large directory lies outside the processor's cache, so each loop asks for what it will need a little later.
  constexpr size_t kAhead = 8;
  Ints hits;
  for (size_t i = 0; i < rows.size(); ++i) {
    if (i + kAhead < rows.size()) slot_of_.prefetch(rows[i + kAhead]);
    const auto found = slot_of_.find(rows[i]);
    if (found != slot_of_.end()) {
      hits.push_back(admission.slots[i] = found->second);
      __builtin_prefetch(&slots_[found->second]);
    } else {
      misses.push_back(static_cast<int64_t>(i));
    }
  }
  // The hits are marked even if there turns out to be no room, since this batch is the next to come in anyway.
  for (const int64_t slot : hits) MakeNewest(slot);
  for (int64_t slot = ends(); admission.missed.slots.size() < misses.size();) {
    slot = admission.missed.slots.emplace_back(slots_[slot].newer);
    if (slots_[slot].last_batch >= released_) return std::nullopt;
    slot_of_.prefetch(slots_[slot].row);
  }
  for (size_t i = 0; i < misses.size(); ++i) {
    const int64_t slot = admission.slots[misses[i]] = admission.missed.slots[i];
    const int64_t row = admission.missed.rows.emplace_back(rows[misses[i]]);
    if (const int64_t old = std::exchange(slots_[slot].row, row); old >= 0) {
      slot_of_.erase(old);
      admission.evicted.rows.push_back(old);
      admission.evicted.slots.push_back(slot);
    }
    slot_of_[row] = slot;
    MakeNewest(slot);
  }
  ++admitted_;
  return admission;
}

Ints CacheDirectory::SlotsOf(std::span<const int64_t> rows) const {
  Ints slots;
  for (const int64_t row : rows) slots.push_back(slot_of_.at(row));
  return slots;
}

Placement CacheDirectory::Contents() const {
  Placement contents;
  for (int64_t slot = 0; slot < ends(); ++slot) {
    if (slots_[slot].row < 0) continue;
    contents.rows.push_back(slots_[slot].row);
    contents.slots.push_back(slot);
  }
  return contents;
}

}  // namespace fgc::servers
