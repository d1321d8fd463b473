#include "tools/servers/cache_directory.h"

#include <numeric>
#include <utility>

namespace fgc::servers {

CacheDirectory::CacheDirectory(int64_t capacity) : slots_(capacity) {
  slot_of_.reserve(2 * capacity);  // So that erased entries seldom make it rehash.
}

void CacheDirectory::Pin(Slot& slot) {
  if (slot.last_batch >= released_) --pins_[slot.last_batch - released_];
  slot.last_batch = released_ + std::ssize(pins_) - 1;
  ++pins_.back();
}

void CacheDirectory::Release() {
  pins_.pop_front();
  ++released_;
}

int64_t CacheDirectory::NextVictim() {
  for (;; slots_[hand_].was_hit = false) {
    hand_ = hand_ + 1 < std::ssize(slots_) ? hand_ + 1 : 0;
    if (slots_[hand_].last_batch < released_ && !slots_[hand_].was_hit) return hand_;
  }
}

std::optional<CacheDirectory::Admission> CacheDirectory::Admit(std::span<const int64_t> rows) {
  // A large directory lies outside the processor's cache, so each loop asks for what a later one will need.
  constexpr size_t kAhead = 8;
  Admission admission{Ints(rows.size())};
  Ints hits;
  Ints misses;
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
  // The hits are pinned even if there turns out to be no room, since this batch is the next to come in anyway.
  for (const int64_t slot : hits) {
    Pin(slots_[slot]);
    slots_[slot].was_hit = true;
  }
  if (std::reduce(pins_.begin(), pins_.end(), std::ssize(misses)) > std::ssize(slots_)) return std::nullopt;
  for (const int64_t miss : misses) {
    const int64_t slot = admission.slots[miss] = admission.missed.slots.emplace_back(NextVictim());
    Pin(slots_[slot]);
    if (const int64_t old = std::exchange(slots_[slot].row, admission.missed.rows.emplace_back(rows[miss])); old >= 0) {
      slot_of_.prefetch(admission.evicted.rows.emplace_back(old));
      admission.evicted.slots.push_back(slot);
    }
  }
  for (const int64_t row : admission.evicted.rows) slot_of_.erase(row);
  for (const int64_t miss : misses) slot_of_[rows[miss]] = admission.slots[miss];
  pins_.push_back(0);
  return admission;
}

Ints CacheDirectory::SlotsOf(std::span<const int64_t> rows) const {
  Ints slots;
  for (const int64_t row : rows) slots.push_back(slot_of_.at(row));
  return slots;
}

Placement CacheDirectory::Contents() const {
  Placement contents;
  for (int64_t slot = 0; slot < std::ssize(slots_); ++slot) {
    if (slots_[slot].row < 0) continue;
    contents.rows.push_back(slots_[slot].row);
    contents.slots.push_back(slot);
  }
  return contents;
}

}  // namespace fgc::servers
