#include "compiler/math/row_gradient.h"

#include "compiler/math/mathematics.h"

namespace fgc {

RowGradient RowGradient::Of(Value ids, Value rows, Value table_length) {
  const Value clamped = Clamp(ids, 0, table_length - 1);
  return {clamped, Cast(Equal(clamped, ids), DType::kF32), rows};
}

RowGradient RowGradient::WithRepeatsSummed() const {
  if (!may_repeat) return *this;
  Builder& b = ids.builder();
  const Value first = FirstPositions(ids);
  const auto sum = [&](Value x) {
    return b.Gather(ScatterAxis(b.Full(x.dtype(), x.shape(), 0), first, x, 0, OpKind::kAdd), first, 0);
  };
  return {ids, sum(lookups), sum(Where(ForEachRow(Less(0, lookups)), rows, 0))};
}

Value RowGradient::ForEachRow(Value vector) const { return Along(vector, rows.shape(), 0); }

Value RowGradient::AddTo(Value table) const { return ScatterAxis(table, ids, rows, 0, OpKind::kAdd); }

Value RowGradient::ReadFrom(Value table) const { return Cast(ids.builder().Gather(table, ids, 0), rows.dtype()); }

Value RowGradient::WriteTo(Value table, Value next) const {
  const Value kept = Where(ForEachRow(Less(0, lookups)), next, ReadFrom(table));
  return ScatterAxis(table, ids, Cast(kept, table.dtype()), 0, std::nullopt);
}

}  // namespace fgc
