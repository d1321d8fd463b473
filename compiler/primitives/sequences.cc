// Tuples and lists.
#include "absl/strings/str_cat.h"
#include "compiler/ops/lowering_call.h"
#include "compiler/primitives/families.h"

namespace fgc {
namespace {

using enum Abstract::Kind;
using enum Operator::Role;

Checked<Abstract> Container(const Call& call) {
  const Abstract& items = call["items"];
  if (items.is(kTuple) || items.is(kSequence)) return items;
  return call.WrongKind("items", "a tuple or a list");
}

Checked<int64_t> FixedPosition(const Call& call) {
  const int64_t index = FGC_TRY(call.Integer("index"));
  const int64_t size = std::ssize(call["items"].items());
  if (index >= -size && index < size) return index < 0 ? index + size : index;
  return call.Error(Code::kIndexOutOfRange, absl::StrCat("is given index ", index, " into ", Count(size, "item")))
      .Help("check the index against the number of values that are returned or packed");
}

bool IsFixed(const Call& call) { return call["items"].is(kTuple) && call["index"].literal() != nullptr; }

Checked<Abstract> InferGetItem(Call& call) {
  if (call["items"].is(kError) || call["index"].is(kError)) return Abstract::Error();
  const Abstract items = FGC_TRY(Container(call));
  if (IsFixed(call)) return items.items()[FGC_TRY(FixedPosition(call))];
  if (FGC_TRY(call.Sizes("index")).size() != 1) return call.WrongKind("index", "an integer");
  if (items.items().empty()) return call.WrongKind("items", "a tuple with items");
  if (std::optional<Abstract> joined = JoinAll(items.items())) return *std::move(joined);
  return call.Error(Code::kJoinMismatch, "picks at run time from items of different types: " + call.Text(items))
      .Help("use a constant index, or give every item the same dtype and rank");
}

Values LowerGetItem(LoweringCall& call) {
  const LoweredValue& items = call.argument("items");
  if (IsFixed(call)) return items.Items()[*FixedPosition(call)].slots;
  const bool stacked = items.type.is(kSequence);
  const Dim length = stacked ? ToDim(items.slots[0]) : std::ssize(items.type.items());
  const Value index = call.CheckedIndices(call.sizes("index")[0], length, true);
  if (!stacked) return call.value_lowering().Choose(index, items.Items(), call.result());
  Values element;
  for (const Value stack : items.Stacks()) element.push_back(call.builder().Gather(stack, index, 0));
  return element;
}

Checked<Abstract> InferSetItem(Call& call) {
  const Abstract container = FGC_TRY(Container(call));
  if (container.is(kSequence)) return call.Unsupported("a list whose length is known only at run time");
  Abstracts items = container.items();
  items[FGC_TRY(FixedPosition(call))] = call["value"];
  return container.WithItems(std::move(items));
}

Values LowerSetItem(LoweringCall& call) {
  std::vector<LoweredValue> items = call.argument("items").Items();
  items[*FixedPosition(call)] = call.argument("value");
  return LoweredValue::Tuple(items).slots;
}

Checked<Abstract> InferAppend(Call& call) {
  const Abstract container = FGC_TRY(Container(call));
  if (container.is(kTuple)) {
    Abstracts items = container.items();
    items.push_back(call["value"]);
    return Abstract::List(std::move(items));
  }
  if (std::optional<Abstract> joined = Join(container, Abstract::List({call["value"]}))) return *std::move(joined);
  return call.Unsupported(absl::StrCat(call.Text(container), " and an item that is ", call.Text(call["value"])));
}

// A full stack doubles, and a row is otherwise written in place, so appending in a loop takes linear time.
Value AppendRow(Value stack, Value length, Value row) {
  Builder& b = stack.builder();
  const Type any_length{stack.dtype(), Replaced(stack.shape(), 0, Dim())};
  const Value roomy = b.Choose(Less(length, Length(stack, 0)), 2, {any_length}, [&](int has_room) -> Values {
    if (has_room != 0) return {stack};
    const Shape doubled = Replaced(stack.shape(), 0, ToDim(2 * length + 1));
    return {b.Pad(stack, b.Scalar(stack.dtype(), 0), Values(stack.rank(), b.Index(0)), doubled)};
  })[0];
  return b.Update(roomy, row, Replaced(Values(stack.rank(), b.Index(0)), 0, length));
}

Values LowerAppend(LoweringCall& call) {
  const LoweredValue& items = call.argument("items");
  if (items.type.is(kTuple)) return LoweredValue::Tuple({items, call.argument("value")}).slots;
  const Values rows = call.value_lowering().Widen(LoweredValue::Tuple({call.argument("value")}), items.type);
  const Value length = items.slots[0];
  Values slots{length + 1};
  for (size_t i = 1; i < rows.size(); ++i) slots.push_back(AppendRow(items.slots[i], length, rows[i]));
  return slots;
}

Checked<Abstract> InferLength(Call& call) {
  const Abstract items = FGC_TRY(Container(call));
  return Abstract::Integer(items.is(kTuple) ? Extent(std::ssize(items.items())) : Extent());
}

Values LowerLength(LoweringCall& call) {
  const LoweredValue& items = call.argument("items");
  return {items.type.is(kTuple) ? call.builder().Index(std::ssize(items.type.items())) : items.slots[0]};
}

Checked<Abstract> InferRange(Call& call) {
  if (FGC_TRY(call.Sizes("stop")).size() != 1) return call.WrongKind("stop", "an integer");
  return *Abstract::Sequence(Abstract::Number(DType::kI64));
}

Values LowerRange(LoweringCall& call) {
  const Value length = Max(call.sizes("stop")[0], 0);
  return {length, call.builder().Iota(DType::kI64, ToDim(length))};
}

Values LowerItems(LoweringCall& call) { return call.argument("items").slots; }

}  // namespace

Operators SequenceOperators() {
  return {
      {"MakeTuple", "*items", [](Call& call) { return call["items"]; }, LowerItems, kOrders},
      {"make_list", "*items", [](Call& call) { return Abstract::List(call["items"].items()); }, LowerItems, kOrders},
      {"TupleGetItem", "items, index", InferGetItem, LowerGetItem, kCarries},
      {"list_getitem", "items, index", InferGetItem, LowerGetItem, kCarries},
      {"tuple_setitem", "items, index, value", InferSetItem, LowerSetItem},
      {"ListAppend", "items, value", InferAppend, LowerAppend},
      {"sequence_len", "items", InferLength, LowerLength},
      {"make_range", "stop", InferRange, LowerRange},
  };
}

}  // namespace fgc
