// Tuples and lists.
#include <algorithm>

#include "absl/strings/str_cat.h"
#include "compiler/math/mathematics.h"
#include "compiler/ops/lowering_call.h"
#include "compiler/primitives/families.h"
#include "compiler/primitives/indices.h"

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
  if (const std::optional<Abstract> joined = Join(container, Abstract::List({call["value"]}))) {
    return *Abstract::Sequence(joined->items()[0]);
  }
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

// `range(stop)` leaves its last two arguments out.
Checked<Abstract> InferRange(Call& call) {
  for (const std::string_view name : {"first", "stop", "step"}) {
    if (call.Has(name) && FGC_TRY(call.Sizes(name)).size() != 1) return call.WrongKind(name, "an integer");
  }
  return *Abstract::Sequence(Abstract::Number(DType::kI64));
}

Values LowerRange(LoweringCall& call) {
  const Value start = call.Has("stop") ? call.sizes("first")[0] : call.builder().Index(0);
  const Value step = CheckedStep(call, call.sizes("step")[0]);
  const Value span = call.sizes(call.Has("stop") ? "stop" : "first")[0] - start;
  const Value length = CeilDivide(Max(Where(Less(0, step), span, -span), 0), Abs(step));
  return {length, start + step * call.builder().Iota(DType::kI64, ToDim(length))};
}

// An operator that makes a tuple from the items of its operands, or from those operands themselves. `choose` gives the
// positions of what it takes, among the items of `items` and then the argument `more` or its items.
enum class More : uint8_t { kNothing, kOneItem, kItsItems };

Operator Rearranging(std::string_view name, const char* signature, More more,
                     Checked<Ints> (*choose)(const Call&, int64_t size)) {
  const auto infer = [=](Call& call) -> Checked<Abstract> {
    if (FGC_TRY(Container(call)).is(kSequence) || (more == More::kItsItems && !call["more"].is(kTuple))) {
      return call.Unsupported("a list whose length is known only at run time");
    }
    Abstracts all = call["items"].items();
    if (more != More::kNothing) {
      all = Joined(all, more == More::kOneItem ? Abstracts{call["more"]} : call["more"].items());
    }
    return call["items"].WithItems(Pick(all, FGC_TRY(choose(call, std::ssize(call["items"].items())))));
  };
  const auto lower = [=](LoweringCall& call) {
    std::vector<LoweredValue> all = call.argument("items").Items();
    if (more != More::kNothing) {
      all = Joined(all, more == More::kOneItem ? std::vector{call.argument("more")} : call.argument("more").Items());
    }
    return LoweredValue::Tuple(Pick(all, *choose(call, std::ssize(call["items"].items())))).slots;
  };
  return {name, signature, infer, lower};
}

// A bound of a Python slice, which stops at either end.
int64_t Clamped(int64_t bound, int64_t size, int64_t lowest) {
  return std::clamp(bound < 0 ? bound + size : bound, lowest, size + lowest);
}

Checked<Ints> Sliced(const Call& call, int64_t size) {
  const int64_t step = FGC_TRY(call.Integer("step"));
  FGC_TRY(call.Expect(step != 0 && step >= -INT32_MAX && step <= INT32_MAX, "step", "a 32-bit integer other than 0"));
  const int64_t stop = Clamped(FGC_TRY(call.Integer("stop")), size, step > 0 ? 0 : -1);
  Ints positions;
  for (int64_t at = Clamped(FGC_TRY(call.Integer("start")), size, step > 0 ? 0 : -1); step > 0 ? at < stop : at > stop;
       at += step) {
    positions.push_back(at);
  }
  return positions;
}

// A list whose length is known only at run time is held as stacks, which are sliced instead.
Operator SequenceSlice() {
  const Operator fixed = Rearranging("SequenceSlice", "items, start, stop, step", More::kNothing, Sliced);
  Operator any = fixed;
  any.infer = [fixed](Call& call) -> Checked<Abstract> {
    if (!call["items"].is(kSequence)) return fixed.infer(call);
    for (const std::string_view name : {"start", "stop", "step"}) {
      if (FGC_TRY(call.Sizes(name)).size() != 1) return call.WrongKind(name, "an integer");
    }
    return *Abstract::Sequence(call["items"].items()[0]);
  };
  any.lower = [fixed](LoweringCall& call) -> Values {
    const LoweredValue& items = call.argument("items");
    if (!items.type.is(kSequence)) return fixed.lower(call);
    const Value step = CheckedStep(call, call.sizes("step")[0]);
    const auto [start, length] = ResolveSlice(call.sizes("start")[0], call.sizes("stop")[0], step, items.slots[0]);
    const Value positions = start + step * call.builder().Iota(DType::kI64, ToDim(length));
    Values slots{length};
    for (const Value stack : items.Stacks()) slots.push_back(call.builder().Gather(stack, positions, 0));
    return slots;
  };
  return any;
}

Checked<Ints> Concatenated(const Call& call, int64_t size) { return Axes(size + std::ssize(call["more"].items())); }

Checked<Ints> WithOneMore(const Call& call, int64_t size) {
  return Inserted(Axes(size), Clamped(FGC_TRY(call.Integer("index")), size, 0), size);
}

Checked<Ints> Repeated(const Call& call, int64_t size) {
  const int64_t times = FGC_TRY(call.Integer("times"));
  if (size > 0 && times > limits::kValueParts / size) return call.Unsupported("so many items");
  Ints positions;
  for (int64_t i = 0; size > 0 && i < times * size; ++i) positions.push_back(i % size);
  return positions;
}

Checked<Abstract> InferAsList(Call& call) {
  const Abstract items = FGC_TRY(Container(call));
  return items.is(kTuple) ? Abstract::List(items.items()) : items;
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
      {"make_range", "first, stop=none, step=1", InferRange, LowerRange},
      {"ListToTuple", "items", Container, LowerItems},
      {"TupleToList", "items", InferAsList, LowerItems},
      SequenceSlice(),
      Rearranging("SequenceAdd", "items, more", More::kItsItems, Concatenated),
      Rearranging("SequenceMul", "items, times", More::kNothing, Repeated),
      Rearranging("ListInsert", "items, index, more", More::kOneItem, WithOneMore),
  };
}

}  // namespace fgc
