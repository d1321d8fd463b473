#include "backends/host/elements.h"

#include <algorithm>
#include <ranges>

namespace fgc::host {

using enum OpKind;

void Elements::Bind(const Polynomial& variable, Expr value) {
  if (variable != 0) variables_[SymbolOf(variable)] = std::move(value);
}

Polynomial Elements::Bound(const Polynomial& extent, Expr value) {
  Polynomial variable = indexer_.Variable(extent);
  Bind(variable, std::move(value));
  return variable;
}

Expr Elements::Scalar(ValueId value) {
  return module_.values[value].kind == ValueInfo::Kind::kConstant ? loops::Constant(*module_.tensor(value))
                                                                  : places_.Scalar(value);
}

Expr Elements::Number(const Polynomial& polynomial) {
  const auto factor = [&](Symbol symbol) -> Expr {
    using enum Indexer::Atom::Kind;
    const Indexer::Atom& atom = indexer_.atom(symbol);
    if (atom.kind == kVariable) return variables_.at(symbol);
    if (atom.kind == kValue) return Scalar(atom.value);
    if (atom.kind == kIsWide) return loops::Cast(loops::Less(1, Number(atom.a)), DType::kI64);
    return loops::Apply(atom.kind == kQuotient ? kDiv : kRem, {Number(atom.a), Number(atom.b)});
  };
  Expr sum = 0;
  for (const Polynomial::Term& term : polynomial.terms() | std::views::reverse) {
    Expr product = 1;
    for (const Symbol symbol : term.factors) product = product * factor(symbol);
    sum = sum + product * term.coefficient;
  }
  return sum;
}

bool Elements::CanNumber(const Polynomial& polynomial) const {
  const auto bound = [&](Symbol symbol) {
    const Indexer::Atom& atom = indexer_.atom(symbol);
    return atom.kind == Indexer::Atom::Kind::kVariable ? variables_.contains(symbol) : CanNumber(atom.a);
  };
  return std::ranges::all_of(polynomial.terms(),
                             [&](const Polynomial::Term& term) { return std::ranges::all_of(term.factors, bound); });
}

Expr Elements::AllNatural(const Index& margins) {
  Expr all = loops::True();
  for (const Polynomial& margin : margins) all = all & loops::Less(-1, Number(margin));
  return all;
}

Expr Elements::Address(ValueId storage, const Polynomial& offset) {
  const auto local = locals_.find(storage);
  if (local != locals_.end()) return loops::Address(local->second.first, Number(offset - local->second.second));
  const Expr pointer = places_.Pointer(storage);
  return loops::Address(pointer, Number(offset));
}

void Elements::Store(ValueId storage, const Polynomial& offset, Expr value, std::optional<OpKind> combiner) {
  const Expr address = Address(storage, offset);
  const Expr place = lanes_ ? loops::LoadVector(address, lanes_->count) : loops::Load(address);
  writer_.Assign(place, combiner ? loops::Apply(*combiner, {place, std::move(value)}) : std::move(value));
}

bool Elements::Varies(const Index& index) const {
  return lanes_ &&
         std::ranges::any_of(index, [&](const Polynomial& part) { return indexer_.DependsOn(part, lanes_->variable); });
}

Expr Elements::Get(ValueId value, const Index& index) {
  Memo memo;
  return Evaluate(value, index, memo);
}

Expr Elements::GetClamped(ValueId indices, const Index& index, const Polynomial& extent) {
  const Expr given = loops::Cast(Get(indices, index), DType::kI64);
  return writer_.Let(loops::Apply(kMax, {loops::Min(given, Number(extent - 1)), 0}), "at");
}

Expr Elements::Evaluate(ValueId value, const Index& index, Memo& memo) {
  if (value == stage_->anchor) return anchor_;
  if (index.empty() && value != stage_->root) return Scalar(value);
  Expr& known = memo[{value, index}];
  if (!known.valid())
    known = writer_.Let(value != stage_->root && stages_.IsStored(value) ? Read(value, index)
                                                                         : Compute(value, index, memo));
  return known;
}

Expr Elements::Read(ValueId value, const Index& index) {
  const Polynomial offset = indexer_.Offset(value, index);
  if (!Varies({offset})) return loops::Load(Address(stages_.Storage(value), offset));
  if (indexer_.Stride(offset, lanes_->variable) != 1) return LaneByLane(value, index);
  return loops::LoadVector(Address(stages_.Storage(value), offset), lanes_->count);
}

Expr Elements::Compute(ValueId value, const Index& index, Memo& memo) {
  const Op& op = *module_.definition(value);
  const DType dtype = module_.type(value).dtype;
  if (IsView(op.kind)) return Evaluate(op.operands[0], indexer_.Through(op, index), memo);
  if (op.kind == kPad) return Padded(op, index, memo);
  if (op.kind == kIota) {
    if (!Varies(index)) return loops::Cast(Number(index[0]), dtype);
    if (indexer_.Stride(index[0], lanes_->variable) != 1) return LaneByLane(value, index);
    return loops::Cast(Number(index[0]), dtype) + loops::LaneNumbers();
  }
  if (op.kind == kGather) {
    auto [table, indices] = SplitGatherIndex(module_, op, index);
    if (Varies(indices)) return LaneByLane(value, index);
    const int64_t axis = op.Integer("axis");
    const Polynomial extent = indexer_.Extents(op.operands[0])[axis];
    table[axis] = Bound(extent, GetClamped(op.operands[1], indices, extent));
    return Evaluate(op.operands[0], table, memo);
  }
  std::vector<Expr> operands;
  for (const ValueId operand : op.operands) operands.push_back(Evaluate(operand, index, memo));
  if (op.kind == kMaterialize) return operands[0];
  return op.kind == kCast ? loops::Cast(operands[0], dtype) : loops::Apply(op.kind, std::move(operands));
}

Expr Elements::Padded(const Op& op, const Index& index, Memo& memo) {
  const Index inner = indexer_.Through(op, index);
  Index margins = indexer_.Margins(op.result(), inner);
  if (inside_) std::erase_if(margins, [](const Polynomial& margin) { return !margin.constant(); });
  if (margins.empty()) return Evaluate(op.operands[0], inner, memo);
  if (Varies(margins)) return LaneByLane(op.result(), index);
  const Expr fill = Scalar(op.operands[1]);
  Expr element = writer_.Variable(Varies(index) ? loops::Splat(fill) : fill);
  writer_.If(AllNatural(margins), [&] { writer_.Assign(element, Get(op.operands[0], inner)); });
  return element;
}

// The way out for anything that a vector cannot do at once.
Expr Elements::LaneByLane(ValueId value, const Index& index) {
  const Lanes lanes = *std::exchange(lanes_, std::nullopt);
  const Expr first = variables_.at(lanes.variable);
  Expr vector = writer_.Variable(loops::Splat(loops::Constant(Tensor::Scalar(module_.type(value).dtype, 0))));
  writer_.For(0, lanes.count, 1, [&](const Expr& lane) {
    variables_[lanes.variable] = first + lane;
    writer_.Assign(loops::Lane(vector, lane), Get(value, index));
  });
  variables_[lanes.variable] = first;
  lanes_ = lanes;
  return vector;
}

}  // namespace fgc::host
