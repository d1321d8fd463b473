#include "tools/servers/slice.h"

#include <algorithm>
#include <vector>

namespace fgc::servers {
// In the order of the rows, each page of the file is written once.
RowStore& Slice::Whole() {
  std::vector<std::pair<int64_t, int64_t>> places(places_.begin(), places_.end());
  std::ranges::sort(places);
  for (const auto& [row, place] : places) all_.CopyRow(row, *changed_, place);
  places_.clear();
  found_rows_.clear();
  found_places_.clear();
  return all_;
}

void Slice::RestoreCounters(const NamedTensors& state) {
  all_.RestoreCounters(state);
  if (changed_) changed_->RestoreCounters(state);
}

const Ints& Slice::Find(std::span<const int64_t> rows) {
  constexpr size_t kAhead = 16;  // How many rows early the hash table's memory is asked for.
  if (std::ranges::equal(rows, found_rows_)) return found_places_;
  found_rows_.assign(rows.begin(), rows.end());
  found_places_.resize(rows.size());
  for (size_t i = 0; i < rows.size(); ++i) {
    if (i + kAhead < rows.size()) places_.prefetch(rows[i + kAhead]);
    const auto found = places_.find(rows[i]);
    found_places_[i] = found != places_.end() ? found->second : -1;
  }
  return found_places_;
}

Ints Slice::Place(std::span<const int64_t> rows, bool loads) {
  if (std::ssize(places_) + std::ssize(rows) > changed_->rows()) Whole();
  Find(rows);
  for (size_t i = 0; i < rows.size(); ++i) {
    int64_t& place = found_places_[i];
    if (place >= 0) continue;
    place = std::ssize(places_);
    places_[rows[i]] = place;
    if (loads) changed_->CopyRow(place, all_, rows[i]);
  }
  return found_places_;
}

// Most rows are in memory, so all are read from there in one pass, and the others are then mended.
void Slice::Read(std::span<const int64_t> rows, bool with_state, std::byte* to) {
  if (places_.empty()) return all_.Read(rows, with_state, to);
  Ints places = Find(rows);
  std::ranges::replace(places, -1, 0);
  changed_->Read(places, with_state, to);
  for (size_t i = 0; i < rows.size(); ++i) {
    if (found_places_[i] < 0) all_.Read(rows.subspan(i, 1), with_state, to + i * row_bytes(with_state));
  }
}

void Slice::Write(std::span<const int64_t> rows, const std::byte* from) {
  if (!HasRoomFor(rows)) return Whole().Write(rows, from);
  changed_->Write(Place(rows, /*loads=*/false), from);
}

Checked<> Slice::Apply(RowUpdate update) {
  if (HasRoomFor(update.rows)) {
    const Ints places = Place(update.rows, /*loads=*/true);
    update.rows = places;
    return changed_->Apply(update);
  }
  // Each of the two stores counts only the updates that it makes.
  if (changed_) all_.RestoreCounters(changed_->state());
  FGC_TRY(Whole().Apply(update));
  if (changed_) changed_->RestoreCounters(all_.state());
  return {};
}

}  // namespace fgc::servers
