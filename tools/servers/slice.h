// A server's rows of one weight.
//
// If they lie in a mapped file, an update in place would make the kernel write out a whole page for each row, again and
// again. So the rows that change are copied into memory, where they are packed, and go back only when that is full or
// the file is to be saved. That needs an optimizer which leaves the other rows alone.
#pragma once

#include <optional>
#include <span>

#include "absl/container/flat_hash_map.h"
#include "tools/servers/row_store.h"

namespace fgc::servers {

class Slice {
 public:
  // `changed` is the room in memory, if there is to be any.
  Slice(RowStore all, std::optional<RowStore> changed) : all_(std::move(all)), changed_(std::move(changed)) {}

  // All the rows, up to date.
  RowStore& Whole();
  int64_t row_bytes(bool with_state) const { return all_.row_bytes(with_state); }
  void RestoreCounters(const NamedTensors& state);

  // As for a RowStore.
  void Read(std::span<const int64_t> rows, bool with_state, std::byte* to);
  void Write(std::span<const int64_t> rows, const std::byte* from);
  Checked<> Apply(RowUpdate update);

 private:
  bool HasRoomFor(std::span<const int64_t> rows) const { return changed_ && std::ssize(rows) <= changed_->rows(); }
  // The place of each row in memory, or -1.
  const Ints& Find(std::span<const int64_t> rows);
  // Gives each row a place in memory. With `loads`, it also has its values there.
  Ints Place(std::span<const int64_t> rows, bool loads);

  RowStore all_;
  std::optional<RowStore> changed_;
  absl::flat_hash_map<int64_t, int64_t> places_;  // In `changed_`, by row.
  // What Find was last given, and gave. A step updates the rows that it has just read.
  Ints found_rows_;
  Ints found_places_;
};

}  // namespace fgc::servers
