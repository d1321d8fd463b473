// The maps in which MindSpore's gradients carry the gradients of captured values. Keys are constants.
#include <algorithm>

#include "compiler/ops/lowering_call.h"
#include "compiler/primitives/families.h"

namespace fgc {
namespace {

using enum Abstract::Kind;

enum Field : uint8_t { kKey, kIsSet, kValue };

// The entries of an environment. MindSpore writes the number 0 for an empty one.
Checked<Abstracts> Entries(const Call& call, std::string_view name) {
  if (call[name].is(kEnvironment) || call[name].is(kNumber)) return call[name].items();
  return call.WrongKind(name, "an environment");
}

Checked<Abstract> Entry(const Call& call, const Abstract& value) {
  return Abstract::Tuple({Abstract::Integer(FGC_TRY(call.Integer("key"))), Abstract::Number(DType::kBool), value});
}

// The position of the entry with the same key, or the count of entries if there is none.
size_t Find(const Abstracts& entries, const Abstract& entry) {
  return std::ranges::find(entries, entry.key(), &Abstract::key) - entries.begin();
}

Checked<Abstract> JoinValues(const Call& call, const Abstract& a, const Abstract& b) {
  if (std::optional<Abstract> joined = Join(a, b)) return *std::move(joined);
  return call.Error(Code::kJoinMismatch, "meets " + call.Text(a) + " and " + call.Text(b) + " under one key")
      .Help("give a captured value the same type on every path");
}

Checked<Abstract> InferSet(Call& call) {
  Abstracts entries = FGC_TRY(Entries(call, "map"));
  const Abstract entry = FGC_TRY(Entry(call, call["value"]));
  std::erase_if(entries, [&](const Abstract& other) { return other.key() == entry.key(); });
  return JoinValues(call, Abstract::Environment(std::move(entries)), Abstract::Environment({entry}));
}

Values LowerSet(LoweringCall& call) {
  Builder& b = call.builder();
  std::vector<LoweredValue> entries = call.argument("map").Items();
  const LoweredValue entry{*Entry(call, call["value"]),
                           Joined({b.Index(0), b.Scalar(DType::kBool, 1)}, call.argument("value").slots)};
  std::erase_if(entries, [&](const LoweredValue& other) { return other.type.key() == entry.type.key(); });
  entries.insert(entries.begin() + static_cast<int>(Find(call.result().items(), entry.type)), entry);
  return LoweredValue::Tuple(entries).slots;
}

Checked<Abstract> InferGet(Call& call) {
  const Abstracts entries = FGC_TRY(Entries(call, "map"));
  const size_t at = Find(entries, FGC_TRY(Entry(call, {})));
  return JoinValues(call, call["otherwise"], at < entries.size() ? entries[at].items()[kValue] : Abstract());
}

Values LowerGet(LoweringCall& call) {
  const size_t at = Find(call["map"].items(), *Entry(call, {}));
  if (at == call["map"].items().size()) return call.argument("otherwise").slots;
  const std::vector<LoweredValue> entry = call.argument("map").Items()[at].Items();
  return call.value_lowering().Choose(entry[kIsSet].slots[0], {call.argument("otherwise"), entry[kValue]},
                                      call.result());
}

// The same type without its constants, since a sum is not known even where its terms are.
Abstract Varying(const Abstract& value) {
  if (value.is(kTensor)) return Abstract::Tensor(value.dtype(), value.shape());
  if (value.is(kNumber)) return Abstract::Number(value.dtype());
  Abstracts items = value.items();
  for (Abstract& item : items) {
    item = value.is(kEnvironment) ? Abstract::Tuple(Replaced(item.items(), kValue, Varying(item.items()[kValue])))
                                  : Varying(item);
  }
  return value.WithItems(std::move(items));
}

Checked<Abstract> InferAdd(Call& call) {
  const Abstract both = FGC_TRY(JoinValues(call, Abstract::Environment(FGC_TRY(Entries(call, "a"))),
                                           Abstract::Environment(FGC_TRY(Entries(call, "b")))));
  if (both.has_function() || both.has_choice()) return call.Unsupported("functions, or tensors of unknown rank");
  return Varying(both);
}

// Adds two values of the same type. The slots of an entry that is not set are placeholders, so they are never added.
Values Add(const LoweringCall& call, const LoweredValue& a, const LoweredValue& b) {
  if (a.type.is(kTensor) || a.type.is(kNumber)) {
    const Values terms = call.BroadcastTogether({a.slots[0], b.slots[0]});
    return {a.type.dtype() == DType::kBool ? terms[0] | terms[1] : terms[0] + terms[1]};
  }
  Values slots;
  for (size_t i = 0; i < a.type.items().size(); ++i) {
    const LoweredValue left = a.Items()[i];
    const LoweredValue right = b.Items()[i];
    if (!a.type.is(kEnvironment)) {
      slots = Joined(slots, Add(call, left, right));
      continue;
    }
    const Value both = left.slots[kIsSet] & right.slots[kIsSet];
    const Value which = Where(both, 2, Cast(right.slots[kIsSet], DType::kI64));
    const auto value = [&](int arm) {
      return arm == 2 ? Add(call, left.Items()[kValue], right.Items()[kValue])
                      : (arm == 0 ? left : right).Items()[kValue].slots;
    };
    slots.insert(slots.end(), {left.slots[kKey], left.slots[kIsSet] | right.slots[kIsSet]});
    slots = Joined(slots, call.builder().Choose(which, 3, SlotTypes(left.type.items()[kValue]), value));
  }
  return slots;
}

Values LowerAdd(LoweringCall& call) {
  const auto widened = [&](std::string_view name) {
    return LoweredValue{call.result(), call.value_lowering().Widen(call.argument(name), call.result())};
  };
  return Add(call, widened("a"), widened("b"));
}

Values NoSlots(LoweringCall&) { return {}; }

}  // namespace

Operators EnvironmentOperators() {
  return {
      {"EnvironCreate", "", [](Call&) { return Abstract::Environment({}); }, NoSlots},
      {"EnvironSet", "map, key, value", InferSet, LowerSet},
      {"EnvironGet", "map, key, otherwise", InferGet, LowerGet},
      {"EnvironAdd", "a, b", InferAdd, LowerAdd},
      {"EnvironDestroyAll", "", [](Call&) { return Abstract::Of({None{}}); }, NoSlots},
  };
}

}  // namespace fgc
