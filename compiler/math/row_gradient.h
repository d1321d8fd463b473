// The gradient of a table that is only looked up: some rows, each with its id. All its other rows are zero.
#pragma once

#include "compiler/ir/builder.h"

namespace fgc {

struct RowGradient {
  Value ids;  // i64[n], inside the table.
  // f32[n]: how many lookups each row stands for. It is 0 for an id that lay outside the table and has been clamped,
  // since MindSpore gives zeros for such an id and updates nothing.
  Value lookups;
  Value rows;
  bool may_repeat = true;

  static RowGradient Of(Value ids, Value rows, Value table_length);

  // Each repeat of an id gets the sum of all its rows. So the repeats write the same row, and no extent depends on the
  // ids.
  RowGradient WithRepeatsSummed() const;
  // A number for each row, in the shape of `rows`.
  Value ForEachRow(Value vector) const;

  Value AddTo(Value table) const;
  Value ReadFrom(Value table) const;
  // The table with `next` in place of each row that was looked up. Repeats must agree.
  Value WriteTo(Value table, Value next) const;
};

}  // namespace fgc
