#include "tools/servers/slice.h"

#include <algorithm>
#include <vector>

namespace fgc::servers {
namespace {

constexpr size_t kAhead = 8;  // How many rows early the hash table's memory is asked for.

}  // namespace

// In the order of the rows, each page of the file is written once.
RowStore& Slice::Whole() {
  std::vector<std::pair<int64_t, int64_t>> places(places_.begin(), places_.end());
  std::ranges::sort(places);
  for (const auto& [row, place] : places) all_.CopyRow(row, *changed_, place);
  places_.clear();
  return all_;
}

void Slice::RestoreCounters(const NamedTensors& state) {
  all_.RestoreCounters(state);
  if (changed_) changed_->RestoreCounters(state);
}

Ints Slice::Place(std::span<const int64_t> rows, bool loads) {
  if (std::ssize(places_) + std::ssize(rows) > changed_->rows()) Whole();
  Ints places(rows.size());
  for (size_t i = 0; i < rows.size(); ++i) {
    if (i + kAhead < rows.size()) places_.prefetch(rows[i + kAhead]);
    const auto [entry, is_new] = places_.try_emplace(rows[i], places_.size());
    places[i] = entry->second;
    if (is_new && loads) changed_->CopyRow(places[i], all_, rows[i]);
  }
  return places;
}

void Slice::Read(std::span<const int64_t> rows, bool with_state, std::byte* to) const {
  if (places_.empty()) return all_.Read(rows, with_state, to);
  Ints places(rows.size());
  for (size_t i = 0; i < rows.size(); ++i) {
    if (i + kAhead < rows.size()) places_.prefetch(rows[i + kAhead]);
    const auto found = places_.find(rows[i]);
    places[i] = found != places_.end() ? found->second : -1;
  }
  for (size_t i = 0; i < rows.size(); ++i, to += row_bytes(with_state)) {
    (places[i] >= 0 ? *changed_ : all_).Read({places[i] >= 0 ? &places[i] : &rows[i], 1}, with_state, to);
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
