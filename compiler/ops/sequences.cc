// Tuples and lists.
#include "absl/strings/str_cat.h"
#include "compiler/ops/lowering.h"
#include "compiler/ops/registry.h"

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
  return call.Fault(Code::kIndexOutOfRange, absl::StrCat("is given index ", index, " into ", Count(size, "item")))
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
  return call.Fault(Code::kJoinMismatch, "picks at run time from items of different types: " + call.Text(items))
      .Help("use a constant index, or give every item the same dtype and rank");
}

Values LowerGetItem(Lowering& call) {
  const Lowered& items = call.argument("items");
  if (IsFixed(call)) return items.Items()[*FixedPosition(call)].slots;
  const bool stacked = items.type.is(kSequence);
  const Dim length = stacked ? items.slots[0].dim(0) : std::ssize(items.type.items());
  const Value index = call.CheckedIndices(call.sizes("index")[0], length, true);
  if (!stacked) return call.representation().Choose(index, items.Items(), call.result());
  Values element;
  for (const Value stack : items.slots) element.push_back(call.builder().Gather(stack, index, 0));
  return element;
}

Checked<Abstract> InferSetItem(Call& call) {
  const Abstract container = FGC_TRY(Container(call));
  if (container.is(kSequence)) return call.Unsupported("a list whose length is known only at run time");
  Abstracts items = container.items();
  items[FGC_TRY(FixedPosition(call))] = call["value"];
  return container.WithItems(std::move(items));
}

Values LowerSetItem(Lowering& call) {
  std::vector<Lowered> items = call.argument("items").Items();
  items[*FixedPosition(call)] = call.argument("value");
  return Lowered::Tuple(items).slots;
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

Values LowerAppend(Lowering& call) {
  const Lowered& items = call.argument("items");
  if (items.type.is(kTuple)) return Lowered::Tuple({items, call.argument("value")}).slots;
  Values stacks = call.representation().Widen(Lowered::Tuple({call.argument("value")}), items.type);
  for (size_t i = 0; i < stacks.size(); ++i) stacks[i] = call.builder().Concat({items.slots[i], stacks[i]}, 0);
  return stacks;
}

Checked<Abstract> InferLength(Call& call) {
  const Abstract items = FGC_TRY(Container(call));
  return Abstract::Integer(items.is(kTuple) ? Extent(std::ssize(items.items())) : Extent());
}

Values LowerLength(Lowering& call) {
  const Lowered& items = call.argument("items");
  return {call.builder().Extent(items.type.is(kTuple) ? std::ssize(items.type.items()) : items.slots[0].dim(0))};
}

Checked<Abstract> InferRange(Call& call) {
  if (FGC_TRY(call.Sizes("stop")).size() != 1) return call.WrongKind("stop", "an integer");
  return *Abstract::Sequence(Abstract::Number(DType::kI64));
}

Values LowerRange(Lowering& call) {
  return {call.builder().Iota(DType::kI64, Builder::AsDim(Max(call.sizes("stop")[0], 0)))};
}

Values LowerItems(Lowering& call) { return call.argument("items").slots; }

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
