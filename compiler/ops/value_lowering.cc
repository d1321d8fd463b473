#include "compiler/ops/value_lowering.h"

#include <algorithm>
#include <iterator>

#include "compiler/ir/closure_table.h"
#include "compiler/math/complex.h"

namespace fgc {

struct SlotInfo {
  Abstract type;  // A number or a real tensor.
  // The constant or the weight that the slot holds, or is a part of. It is Nothing if the slot is known only at run
  // time.
  Abstract known;
  bool is_imaginary = false;

  bool is_known() const { return !known.is(Abstract::Kind::kNothing); }
};

namespace {

using enum Abstract::Kind;

bool IsTagged(const Abstract& type) { return type.has_options() && type.items().size() > 1; }

void CollectLeaves(const Abstract& type, std::vector<SlotInfo>& leaves) {
  if (type.is(kNumber) || type.is(kTensor)) {
    const Abstract known = type.literal() != nullptr || type.weight().valid() ? type : Abstract();
    if (!IsComplex(type.dtype())) return leaves.push_back({type, known});
    const Abstract part = Abstract::Tensor(PartType(type.dtype()), type.shape());
    leaves.insert(leaves.end(), {{part, known}, {part, known, true}});
    return;
  }
  if (type.is(kReference)) {
    if (type.is_view()) leaves.push_back({Abstract::Tensor(DType::kI64, type.shape())});
    return;
  }
  if (IsTagged(type) || type.boxed() || type.is(kSequence)) leaves.push_back({Abstract::Number(DType::kI64)});
  const size_t first = leaves.size();
  for (const Abstract& item : type.items()) CollectLeaves(item, leaves);
  for (size_t i = first; type.is(kSequence) && i < leaves.size(); ++i) {
    const Abstract row = leaves[i].type;
    leaves[i] = {Abstract::Tensor(row.dtype(), Inserted(row.shape(), 0, Extent())), {}, leaves[i].is_imaginary};
  }
}

std::vector<SlotInfo> Leaves(const Abstract& type) {
  std::vector<SlotInfo> leaves;
  CollectLeaves(type, leaves);
  return leaves;
}

Type PatternOf(const Abstract& leaf) {
  Type pattern{leaf.dtype()};
  for (const Extent& extent : leaf.shape()) {
    pattern.shape.push_back(extent.constant() ? Dim(*extent.constant()) : Dim());
  }
  return pattern;
}

void Append(Values& slots, const Values& more) { slots.insert(slots.end(), more.begin(), more.end()); }

int64_t PositionOf(const Abstract& closure, const Abstract& function) {
  return std::ranges::find(function.items(), closure.key(), &Abstract::key) - function.items().begin();
}

}  // namespace

LoweredValue LoweredValue::Tuple(const std::vector<LoweredValue>& items) {
  Abstracts types;
  Values slots;
  for (const LoweredValue& item : items) {
    types.push_back(item.type);
    Append(slots, item.slots);
  }
  return {Abstract::Tuple(std::move(types)), std::move(slots)};
}

std::vector<LoweredValue> LoweredValue::Items() const {
  std::vector<LoweredValue> items;
  auto next = slots.begin() + (IsTagged(type) ? 1 : 0);
  for (const Abstract& item : type.items()) {
    const auto first = std::exchange(next, next + std::ssize(Leaves(item)));
    items.push_back({item, {first, next}});
  }
  return items;
}

Values LoweredValue::Stacks() const {
  Builder& b = slots[0].builder();
  Values stacks;
  for (const Value stack : std::span(slots).subspan(1)) {
    stacks.push_back(b.SliceAxis(stack, 0, b.Index(0), ToDim(slots[0])));
  }
  return stacks;
}

std::vector<Type> SlotTypes(const Abstract& type) {
  std::vector<Type> patterns;
  std::ranges::transform(Leaves(type), std::back_inserter(patterns), PatternOf, &SlotInfo::type);
  return patterns;
}

Abstracts VaryingLeaves(const Abstract& type) {
  Abstracts varying;
  for (const SlotInfo& leaf : Leaves(type)) {
    if (!leaf.is_known()) varying.push_back(leaf.type);
  }
  return varying;
}

std::vector<Type> VaryingSlotTypes(const Abstract& type) { return SlotTypes(Abstract::Tuple(VaryingLeaves(type))); }

Abstract Stored(const Abstract& tensor) {
  if (!IsComplex(tensor.dtype())) return tensor;
  return Abstract::Tensor(PartType(tensor.dtype()), Joined<Extent>(tensor.shape(), {2}));
}

std::vector<Type> ContentTypes(const MemoryLocations& locations) {
  std::vector<Type> patterns;
  for (const auto& [location, contents] : locations) patterns.push_back(PatternOf(Stored(contents)));
  return patterns;
}

ValueLowering::ValueLowering(Builder& builder, const Module& graph, const ClosureTable& closures)
    : b_(builder), graph_(graph), closures_(closures) {}

ValueLowering::~ValueLowering() = default;

void ValueLowering::set_symbols(Shape symbols) { symbols_ = std::move(symbols); }

Value ValueLowering::KnownValue(const Abstract& leaf) {
  if (const ValueId source = leaf.weight(); source.valid()) {
    Value& weight = weights_[source];
    if (!weight.valid()) {
      weight = {b_, b_.module().AddWeight(graph_.values[source].name, graph_.tensor(source)->AsPairs())};
    }
    return weight;
  }
  if (const auto* integer = leaf.Constant<int64_t>()) return b_.Index(*integer);
  if (const auto* flag = leaf.Constant<bool>()) return b_.Scalar(DType::kBool, *flag ? 1 : 0);
  return b_.Cast(b_.Constant(leaf.Constant<Tensor>()->AsPairs()), PartType(leaf.dtype()));
}

// The slot's value if the type gives it, and otherwise `given`. An imaginary part takes the extents of the real part
// before it, so that their shapes compare equal.
Value ValueLowering::SlotOf(const SlotInfo& slot, Value given, const Values& earlier) {
  if (!slot.is_known()) return slot.is_imaginary ? b_.Reshape(given, earlier.back().shape()) : given;
  const Value whole = KnownValue(slot.known);
  return IsComplex(slot.known.dtype()) ? Complex::OfPairs(whole).Slots()[slot.is_imaginary ? 1 : 0] : whole;
}

// An extent that arrives by a jump is a new value. If the type says that it equals an input's extent, this uses that
// value instead, so that the shapes compare equal again.
Value ValueLowering::WithInputExtents(Value slot, const Abstract& leaf) {
  Shape shape = slot.shape();
  for (int axis = 0; axis < leaf.rank(); ++axis) {
    for (int symbol = 0; symbol < std::ssize(symbols_); ++symbol) {
      if (leaf.dim(axis).value() == Polynomial::Of(symbol)) shape[axis] = symbols_[symbol];
    }
  }
  return b_.Reshape(slot, shape);
}

LoweredValue ValueLowering::Receive(const Abstract& type, const Values& varying) {
  LoweredValue value{type};
  auto next = varying.begin();
  for (const SlotInfo& leaf : Leaves(type)) {
    value.slots.push_back(SlotOf(leaf, leaf.is_known() ? Value() : WithInputExtents(*next++, leaf.type), value.slots));
  }
  return value;
}

Values ValueLowering::Send(const LoweredValue& value, const Abstract& type) {
  const Values slots = Widen(value, type);
  const std::vector<SlotInfo> leaves = Leaves(type);
  Values varying;
  for (size_t i = 0; i < slots.size(); ++i) {
    if (!leaves[i].is_known()) varying.push_back(slots[i]);
  }
  return varying;
}

LoweredValue ValueLowering::Conform(const Abstract& type, const Values& slots) {
  LoweredValue value{type};
  for (const SlotInfo& leaf : Leaves(type)) {
    const Value slot = slots.at(value.slots.size());
    Shape shape = PatternOf(leaf.type).shape;
    for (int axis = 0; axis < leaf.type.rank(); ++axis) {
      if (!shape[axis].is_static()) shape[axis] = slot.dim(axis);
    }
    value.slots.push_back(SlotOf(leaf, leaf.is_known() ? Value() : b_.Reshape(slot, shape), value.slots));
  }
  return value;
}

Values ValueLowering::Widen(const LoweredValue& value, const Abstract& type) {
  if (value.type == type || value.type.is(kSequence) || type.is(kReference) || type.boxed()) return value.slots;
  if (type.is(kSequence)) return Stack(value, type);
  if (type.has_options() || type.is(kEnvironment)) return WidenByKey(value, type);
  if (type.items().empty()) return value.slots;
  Values slots;
  auto wider = type.items().begin();
  for (const LoweredValue& item : value.Items()) Append(slots, Widen(item, *wider++));
  return slots;
}

// Turns a tuple into a sequence.
Values ValueLowering::Stack(const LoweredValue& tuple, const Abstract& sequence) {
  std::vector<Type> types = SlotTypes(sequence);
  types.erase(types.begin());
  Values slots{b_.Index(std::ssize(tuple.type.items()))};
  for (size_t slot = 0; slot < types.size(); ++slot) {
    Shape row = types[slot].shape;
    row[0] = 1;
    Values rows;
    for (size_t at = slot; at < tuple.slots.size(); at += types.size()) {
      rows.push_back(b_.Reshape(tuple.slots[at], row));
    }
    slots.push_back(rows.empty() ? b_.Zeros(types[slot]) : b_.Concat(rows, 0));
  }
  return slots;
}

Value ValueLowering::Tag(const LoweredValue& function) {
  return IsTagged(function.type) ? function.slots[0] : b_.Index(0);
}

// Widens a function, a choice or an environment to a type with more items. The tag is renumbered, and the new items get
// placeholders.
Values ValueLowering::WidenByKey(const LoweredValue& value, const Abstract& type) {
  const bool lone = type.is(kChoice) && !value.type.is(kChoice);
  const std::vector<LoweredValue> options = lone ? std::vector{value} : value.Items();
  std::vector<const LoweredValue*> given(type.items().size());
  Value tag = Tag(value);
  for (int64_t i = 0; i < std::ssize(options); ++i) {
    const int64_t moved = PositionOf(options[i].type, type);
    given.at(moved) = &options[i];
    if (moved != i && IsTagged(type)) tag = b_.Select(Equal(Tag(value), b_.Index(i)), b_.Index(moved), tag);
  }
  Values slots = IsTagged(type) ? Values{tag} : Values{};
  for (size_t i = 0; i < given.size(); ++i) {
    if (given[i] != nullptr) {
      Append(slots, Widen(*given[i], type.items()[i]));
    } else {
      for (const Type& absent : SlotTypes(type.items()[i])) slots.push_back(b_.Filler(absent));
    }
  }
  return slots;
}

// A location has no contents if it belongs to an option that was not taken. Zeros are sent for it.
Values ValueLowering::SendMemory(const MemoryLocations& locations) {
  Values contents;
  for (const auto& [location, held] : locations) {
    const Abstract type = Stored(held);
    const auto found = memory_.find(location);
    contents.push_back(found != memory_.end() ? Conform(type, {found->second}).slots[0] : b_.Zeros(PatternOf(type)));
  }
  return contents;
}

void ValueLowering::ReceiveMemory(const MemoryLocations& locations, std::span<const Value> contents) {
  auto next = contents.begin();
  for (const auto& [location, type] : locations) memory_[location] = WithInputExtents(*next++, Stored(type));
}

Value ValueLowering::Indices(const LoweredValue& reference) {
  if (reference.type.is_view()) return reference.slots[0];
  const Shape shape = Read(reference)[0].shape();
  return b_.Reshape(b_.Iota(DType::kI64, Builder::AsDim(b_.Size(shape))), shape);
}

// All that the reference's location holds.
Value ValueLowering::Contents(const LoweredValue& reference) {
  return SendMemory({{reference.type.location(), reference.type.items()[0]}})[0];
}

Values ValueLowering::Read(const LoweredValue& reference) {
  Value held = Contents(reference);
  if (reference.type.is_view()) {
    held = b_.Gather(MergeAxes(held, 0, reference.type.items()[0].rank()), reference.slots[0], 0);
  }
  return IsComplex(reference.type.dtype()) ? Complex::OfPairs(held).Slots() : Values{held};
}

void ValueLowering::Write(const LoweredValue& reference, Value contents) {
  const Value whole = Contents(reference);
  if (reference.type.is_view()) {
    const Value elements = MergeAxes(whole, 0, reference.type.items()[0].rank());
    contents = ScatterAxis(elements, reference.slots[0], contents, 0, std::nullopt);
  }
  memory_[reference.type.location()] = b_.Reshape(contents, whole.shape());
}

LoweredValue ValueLowering::Convert(const LoweredValue& value, const Conversion& conversion,
                                    const LeafPosition& position) {
  const Abstract type = fgc::Convert(value.type, conversion, position);
  if (type == value.type) return value;
  if (value.type.is(kReference)) return Conform(type, Read(value));
  if (value.type.is(kTensor)) {
    memory_[type.location()] = IsComplex(type.dtype()) ? Complex::Of(value.slots).Pairs() : value.slots[0];
    return {type};
  }
  std::vector<LoweredValue> items;
  for (const LoweredValue& item : value.Items()) {
    items.push_back(Convert(item, conversion, position.Inside(value.type, static_cast<int>(items.size()))));
    if (value.type.is(kFunction)) items.back().type = Abstract::Function(items.back().type);
  }
  return {type, value.type.has_options() ? Choose(Tag(value), items, type) : LoweredValue::Tuple(items).slots};
}

LoweredValue ValueLowering::Open(const LoweredValue& closure) {
  const Abstract contents = closures_.Contents(closure.type);
  if (!closure.type.boxed()) return {contents, closure.slots};
  return Receive(contents, b_.Unpack(closure.type.key(), closure.slots[0], VaryingSlotTypes(contents)));
}

LoweredValue ValueLowering::MakeFunction(FuncId graph, LoweredValue bound) {
  if (closures_.Boxes(graph)) bound = Convert(bound, ReadOwn({}));
  const Abstract closure = closures_.Made(graph, bound.type.items());
  const Abstract function = Abstract::Function(closure);
  if (!closure.boxed()) return {function, bound.slots};
  return {function, {b_.Pack(closure.key(), Send(bound, closures_.Contents(closure)))}};
}

// In general this emits a switch, whose arms copy the options.
Values ValueLowering::Choose(Value selector, const std::vector<LoweredValue>& options, const Abstract& type) {
  const auto is_plain = [](const LoweredValue& option) { return option.type.is(kFunction) && !IsTagged(option.type); };
  if (options.size() == 1) return Widen(options[0], type);
  if (!std::ranges::all_of(options, is_plain) || type.items().size() != options.size()) {
    const auto send = [&](int arm) { return Send(options[arm], type); };
    return Receive(type, b_.Choose(selector, static_cast<int>(options.size()), VaryingSlotTypes(type), send)).slots;
  }
  // Closures of different graphs each have slots of their own, so only the tag needs choosing, and nothing is copied.
  std::vector<Values> captured(options.size());
  Values slots(1);
  for (int64_t i = 0; i < std::ssize(options); ++i) {
    const int64_t position = PositionOf(options[i].type.items()[0], type);
    const Value chosen = selector.dtype() == DType::kBool ? selector : Equal(selector, b_.Index(i));
    slots[0] = i == 0 ? b_.Index(position) : b_.Select(chosen, b_.Index(position), slots[0]);
    captured[position] = options[i].slots;
  }
  for (const Values& part : captured) Append(slots, part);
  return slots;
}

}  // namespace fgc
