#include "compiler/ops/application.h"

#include <algorithm>

#include "absl/strings/str_replace.h"
#include "compiler/base/limits.h"
#include "compiler/math/arrays.h"
#include "compiler/ops/lowering_call.h"

namespace fgc {
namespace {

using enum Abstract::Kind;
using enum Operator::Role;

Abstract TypeOf(const Abstract& value) { return value; }
Abstract TypeOf(const LoweredValue& value) { return value.type; }
Abstracts ItemsOf(const Abstract& value) { return value.items(); }
std::vector<LoweredValue> ItemsOf(const LoweredValue& value) { return value.Items(); }
Abstract TupleOf(Abstracts items) { return Abstract::Tuple(std::move(items)); }
LoweredValue TupleOf(const std::vector<LoweredValue>& items) { return LoweredValue::Tuple(items); }

// The path through tuples to the first choice.
std::optional<Ints> FindChoice(const Abstract& value) {
  if (value.is(kChoice)) return Ints{};
  for (int64_t i = 0; value.is(kTuple) && value.has_choice() && i < std::ssize(value.items()); ++i) {
    if (const std::optional<Ints> inner = FindChoice(value.items()[i])) return Inserted(*inner, 0, i);
  }
  return std::nullopt;
}

template <typename T>
T At(const T& value, std::span<const int64_t> path) {
  return path.empty() ? value : At<T>(ItemsOf(value)[path[0]], path.subspan(1));
}

bool IsListOfIntegers(const Abstract& value) {
  return value.is(kSequence) && value.items()[0] == Abstract::Number(DType::kI64);
}

// The first elements of a list of integers, as a tuple.
Abstract Leading(const Abstract& list, int64_t count) { return Abstract::Tuple(Abstracts(count, list.items()[0])); }
LoweredValue Leading(const LoweredValue& list, int64_t count) {
  Builder& b = list.slots[0].builder();
  LoweredValue tuple{Leading(list.type, count)};
  for (int64_t i = 0; i < count; ++i) tuple.slots.push_back(b.Gather(list.slots[1], b.Index(i), 0));
  return tuple;
}

template <typename T>
T WithOption(const T& value, std::span<const int64_t> path, int64_t option) {
  if (TypeOf(value).is(kSequence)) return Leading(value, option);
  std::vector<T> items = ItemsOf(value);
  if (path.empty()) return items[option];
  items[path[0]] = WithOption(items[path[0]], path.subspan(1), option);
  return TupleOf(items);
}

// Which of the lengths a list has.
Value TagOfLength(Value length, const Ints& lengths) {
  Builder& b = length.builder();
  b.Check(LessEqual(length, b.Index(lengths.back())), Code::kAxisOutOfRange, "$0 axes are named, of $1",
          {length, b.Index(lengths.back())});
  Value tag = b.Index(0);
  for (const int64_t other : lengths) tag = tag + Cast(Less(b.Index(other), length), DType::kI64);
  return tag;
}

// Replaces the choice at `path` with one option. An operand that is given twice takes that option both times.
template <typename T>
std::vector<T> Choose(const Op& op, std::vector<T> operands, std::span<const int64_t> path, int64_t option) {
  const Abstract chosen = TypeOf(operands[path[0]]);
  for (size_t i = 0; i < operands.size(); ++i) {
    if (op.operands[i] != op.operands[path[0]] || TypeOf(operands[i]) != chosen) continue;
    operands[i] = WithOption(operands[i], path.subspan(1), option);
  }
  return operands;
}

// A view of a memory location is held as the flat index of each of its elements. So the operator is applied to those
// indices instead of the values, and this turns its results back into references.
Conversion AsViewsOf(const Abstract& reference) {
  return [reference](const Abstract& indices, const LeafPosition&) { return reference.Viewed(indices.shape()); };
}

}  // namespace

Application::Application(const TypedGraph& graph, OpId op, const Operator& definition, ClosureTable* closures)
    : graph_(graph),
      id_(op),
      op_(graph.module->ops[op]),
      definition_(definition),
      closures_(closures),
      writes_(graph.writes.ops.contains(op)) {}

bool Application::Reads(size_t position) const {
  const std::vector<Parameter>& parameters = definition_.signature.parameters();
  if (position >= parameters.size()) return !definition_.carries();
  if (definition_.carries()) return !parameters[position].kind.empty();
  return !parameters[position].by_reference || (!writes_ && definition_.role != kViews);
}

bool Application::IsViewOfMemory(const Abstracts& operands) const {
  return definition_.role == kViews && !operands.empty() && operands[0].is(kReference);
}

Abstracts Application::Plain(Abstracts operands) const {
  if (IsViewOfMemory(operands)) operands[0] = Abstract::Tensor(DType::kI64, operands[0].shape());
  for (Abstract& operand : operands) {
    if (!definition_.carries() && operand.has_reference()) operand = Convert(operand, ReadReference);
  }
  return operands;
}

Checked<Abstract> Application::InferPlain(const Abstracts& operands) {
  Call call(*graph_.module, id_, definition_, Plain(operands), graph_.symbols, closures_);
  if (++combinations_ > limits::kRankCombinations) return call.Unsupported("too many combinations of ranks");
  FGC_TRY(call.Bind());
  Checked<Abstract> result = definition_.infer(call);
  conditions_ = std::move(call.conditions());
  return result;
}

// An operator that cannot take a list of integers of unknown length, such as the shape of a choice, is given a tuple of
// each length that the list may have. A list of axes is no longer than the first operand's rank.
std::optional<Application::Fork> Application::FindFork(const Abstracts& operands) {
  if (definition_.carries()) return std::nullopt;
  const Abstract all = Abstract::Tuple(operands);
  if (std::optional<Ints> path = FindChoice(all)) return Fork{*path, Axes(std::ssize(At(all, *path).items()))};
  const auto list = std::ranges::find_if(operands, IsListOfIntegers);
  if (list == operands.end()) return std::nullopt;
  const Checked<Abstract> whole = InferPlain(operands);
  if (whole.ok() || whole.failure().code != Code::kUnsupportedFeature) return std::nullopt;
  const int64_t position = list - operands.begin();
  if (!list->lengths().empty()) return Fork{{position}, list->lengths()};
  const std::vector<Parameter>& parameters = definition_.signature.parameters();
  if (position >= std::ssize(parameters) || parameters[position].name != "axis") return std::nullopt;
  return Fork{{position}, Axes(operands[0].rank() + 1)};
}

// Infers each option of the first fork in turn, and joins the results of those that fit.
Checked<Abstract> Application::InferChosen(const Abstracts& operands) {
  const std::optional<Fork> fork = FindFork(operands);
  if (!fork) {
    const Abstract result = FGC_TRY(InferPlain(operands));
    if (IsViewOfMemory(operands)) return Convert(result, AsViewsOf(operands[0]));
    return definition_.role == kUpdates && !operands.empty() && operands[0].is(kReference) ? operands[0] : result;
  }
  Abstracts results;
  std::optional<Diagnostic> error;
  for (const int64_t option : fork->options) {
    Checked<Abstract> result = InferChosen(Choose(op_, operands, fork->path, option));
    if (combinations_ > limits::kRankCombinations) return result;
    if (result.ok()) {
      results.push_back(*result);
    } else {
      error = std::move(result).failure();
    }
  }
  conditions_.clear();
  if (results.empty()) return *std::move(error);
  if (std::optional<Abstract> joined = JoinAll(results)) return *std::move(joined);
  return Call(*graph_.module, id_, definition_, operands, graph_.symbols, nullptr)
      .Unsupported("a tensor whose rank decides the structure of its result");
}

Checked<Abstract> Application::Infer(const Abstracts& operands) {
  if (!definition_.carries() && std::ranges::any_of(operands, &Abstract::has_error)) return Abstract::Error();
  Abstracts read = operands;
  for (size_t i = 0; i < read.size(); ++i) {
    if (read[i].has_reference() && Reads(i)) read[i] = Convert(read[i], ReadReference);
  }
  return InferChosen(read);
}

// Emits a switch over the fork. An option that does not fit the operator becomes a check that fails.
LoweredValue Application::LowerEachOption(const std::vector<LoweredValue>& operands, const Fork& fork,
                                          const Abstract& result, ValueLowering& lowering) {
  Builder& b = lowering.builder();
  const LoweredValue all = LoweredValue::Tuple(operands);
  const LoweredValue choice = At(all, fork.path);
  const Value tag = choice.type.is(kSequence) ? TagOfLength(choice.slots[0], fork.options) : lowering.Tag(choice);
  MemoryLocations locations;
  CollectLocations(all.type, locations);
  if (definition_.draws) locations.merge(PersistentLocations(*graph_.module, graph_.writes));
  const std::vector<Type> types = VaryingSlotTypes(result);
  const ValueLowering::Memory before = lowering.memory();
  const int count = static_cast<int>(fork.options.size());
  const Values joined = b.Switch(tag, count, Joined(types, ContentTypes(locations)), [&](OpId whole, int option) {
    lowering.memory() = before;
    const std::vector<LoweredValue> chosen = Choose(op_, operands, fork.path, fork.options[option]);
    combinations_ = 0;
    Checked<Abstract> type = InferChosen(LoweredValue::Tuple(chosen).type.items());
    if (!type.ok()) {
      b.Check(b.Scalar(DType::kBool, 0), type.failure().code,
              absl::StrReplaceAll(type.failure().message, {{"$", "$$"}}));
      return b.Unreachable();
    }
    const Values sent = lowering.Send(LowerChosen(chosen, *type, lowering), result);
    b.Exit(whole, Joined(sent, lowering.SendMemory(locations)));
  });
  lowering.memory() = before;
  lowering.ReceiveMemory(locations, std::span(joined).subspan(types.size()));
  return lowering.Receive(result, joined);
}

void Application::Mark(const std::vector<Values*>& lists, bool are_results) const {
  std::vector<Value*> tensors;
  for (Values* list : lists) {
    for (Value& slot : *list) tensors.push_back(&slot);
  }
  std::erase_if(tensors, [](const Value* slot) { return slot->rank() == 0; });
  marker_(tensors, are_results);
}

// Runs the operator's lowering on plain values, then stores what it wrote in the memory locations.
LoweredValue Application::LowerChosen(const std::vector<LoweredValue>& operands, const Abstract& result,
                                      ValueLowering& lowering) {
  const Abstracts types = LoweredValue::Tuple(operands).type.items();
  combinations_ = 0;
  if (const std::optional<Fork> fork = FindFork(types)) return LowerEachOption(operands, *fork, result, lowering);
  const Abstracts plain_types = Plain(types);
  std::vector<LoweredValue> plain;
  for (const LoweredValue& operand : operands) {
    const Abstract& type = plain_types[plain.size()];
    if (plain.empty() && IsViewOfMemory(types)) {
      plain.push_back({type, {lowering.Indices(operand)}});
    } else {
      plain.push_back(type == operand.type ? operand : lowering.Convert(operand, ReadReference));
    }
  }
  const bool marks = marker_ && !definition_.carries() && !IsViewOfMemory(types);
  std::vector<Values*> taken;
  for (LoweredValue& operand : plain) taken.push_back(&operand.slots);
  if (marks) Mark(taken, false);
  const bool gives_references = !definition_.carries() && result.has_reference();
  LoweringCall call(Call(*graph_.module, id_, definition_, plain_types, {}, nullptr), plain,
                    gives_references ? *InferPlain(types) : result, lowering);
  Values slots = definition_.lower(call);
  if (marks) Mark({&slots}, true);
  for (const auto& [position, contents] : call.written()) {
    if (position < types.size() && types[position].is(kReference)) lowering.Write(operands[position], contents);
  }
  return definition_.role == kUpdates && result.is(kReference) ? operands[0] : lowering.Conform(result, slots);
}

LoweredValue Application::Lower(std::vector<LoweredValue> operands, const Abstract& result, ValueLowering& lowering,
                                Marker marker) {
  marker_ = std::move(marker);
  if (!writes_ && SlotTypes(result).empty()) return {result};
  for (size_t i = 0; i < operands.size(); ++i) {
    if (operands[i].type.has_reference() && Reads(i)) operands[i] = lowering.Convert(operands[i], ReadReference);
  }
  return LowerChosen(operands, result, lowering);
}

}  // namespace fgc
