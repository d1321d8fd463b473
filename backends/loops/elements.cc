#include "backends/loops/elements.h"

#include <algorithm>
#include <ranges>

#include "compiler/ir/core_ops.h"

namespace fgc::loops {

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
  return module_.values[value].kind == ValueInfo::Kind::kConstant ? Constant(*module_.tensor(value))
                                                                  : locator_.Scalar(value);
}

Expr Elements::Divide(const Indexer::Atom& atom) {
  const OpKind op = atom.kind == Indexer::Atom::Kind::kQuotient ? kDiv : kRem;
  const auto is_short = [](const Polynomial& bound) { return bound.constant().value_or(INT64_MAX) <= INT32_MAX; };
  // With no test of the divisor in the way, the C compiler moves the division out of loops.
  if (!for_cuda_ && !atom.b.constant()) {
    return Call(op == kDiv ? "fgc_index_quotient" : "fgc_index_remainder", {}, {Number(atom.a), Number(atom.b)});
  }
  if (!atom.b.constant()) {
    return Call(op == kDiv ? "fgc_quotient" : "fgc_remainder", {}, {Number(atom.a), Number(atom.b)});
  }
  if (!for_cuda_ || !is_short(atom.b) || !is_short(indexer_.Highest(atom.a))) {
    return Apply(op, {Number(atom.a), Number(atom.b)});
  }
  const Expr divisor = Constant(Tensor::IntegerScalar(DType::kU32, *atom.b.constant()));
  return Cast(Apply(op, {Cast(Number(atom.a), DType::kU32), divisor}), DType::kI64);
}

Expr Elements::Combine(OpKind op, std::vector<Expr> operands) const {
  const DType dtype = operands[0].type().dtype;
  const bool may_overflow = (op == kNeg || IsPolynomial(op)) && IsInteger(dtype);
  if (!for_cuda_ || !may_overflow) return Apply(op, std::move(operands));
  for (Expr& operand : operands) operand = Cast(operand, ByteSize(dtype) == 8 ? DType::kU64 : DType::kU32);
  return Cast(Apply(op, std::move(operands)), dtype);
}

Expr Elements::Number(const Polynomial& polynomial) {
  const auto factor = [&](Symbol symbol) -> Expr {
    using enum Indexer::Atom::Kind;
    const Indexer::Atom& atom = indexer_.atom(symbol);
    if (atom.kind == kVariable) return variables_.at(symbol);
    if (atom.kind == kValue) return Scalar(atom.value);
    if (atom.kind == kIsWide) return Cast(Less(1, Number(atom.a)), DType::kI64);
    return Divide(atom);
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
  Expr all = True();
  for (const Polynomial& margin : margins) all = all & Less(-1, Number(margin));
  return all;
}

std::pair<Expr, Polynomial> Elements::Locate(ValueId storage, const Polynomial& offset) {
  const auto local = locals_.find(storage);
  if (local != locals_.end()) return {local->second.first, offset - local->second.second};
  return {locator_.Pointer(storage), offset};
}

Expr Elements::AddressOf(ValueId storage, const Polynomial& offset) {
  const auto [memory, within] = Locate(storage, offset);
  return Address(memory, Number(within));
}

void Elements::Store(ValueId storage, const Polynomial& offset, Expr value, std::optional<OpKind> combiner) {
  const Expr address = AddressOf(storage, offset);
  const Expr place = lanes_ ? LoadVector(address, lanes_->count) : Load(address);
  writer_.Assign(place, combiner ? Combine(*combiner, {place, std::move(value)}) : std::move(value));
}

void Elements::StoreRoot(const Index& index, Expr anchor) {
  SetAnchor(std::move(anchor));
  Expr value = Get(stage_->root, finder().RootIndex(index));
  Store(stage_->root, indexer_.Offset(stage_->domain(), index), std::move(value));
}

bool Elements::Varies(const Index& index) const {
  return lanes_ &&
         std::ranges::any_of(index, [&](const Polynomial& part) { return indexer_.DependsOn(part, lanes_->variable); });
}

Expr Elements::Get(ValueId value, const Index& index) {
  Memo memo;
  return Evaluate(value, index, memo);
}

Expr Elements::Accumulate(const Expr& total, Index index) {
  const Op& reduction = *module_.definition(stage_->anchor);
  if (!stage_->is_dot_product) return Combine(ReduceOp(reduction).combiner, {total, Get(reduction.operands[0], index)});
  for (const OpId view : module_.ViewChain(reduction.operands[0])) index = indexer_.Through(module_.ops[view], index);
  const Op& product = *module_.definition(module_.Viewed(reduction.operands[0]));
  Memo memo;
  const Expr left = Evaluate(product.operands[0], index, memo);
  return MultiplyAdd(left, Evaluate(product.operands[1], index, memo), total);
}

Expr Elements::GetClamped(ValueId indices, const Index& index, const Polynomial& extent) {
  const Expr given = Cast(Get(indices, index), DType::kI64);
  return writer_.Let(Apply(kMax, {Min(given, Number(extent - 1)), 0}), "at");
}

Expr Elements::Evaluate(ValueId value, const Index& index, Memo& memo) {
  if (value == stage_->anchor) return anchor_;
  if (value == stage_->product) return product_;
  if (index.empty() && value != stage_->root) return Scalar(value);
  Expr& known = memo[{value, index}];
  if (!known.valid()) {
    known = writer_.Let(value != stage_->root && stages_.IsStored(value) ? Read(value, index)
                                                                         : Compute(value, index, memo));
  }
  return known;
}

Expr Elements::Read(ValueId value, const Index& index) {
  const Polynomial offset = indexer_.Offset(value, index);
  if (const auto known = preloaded_.find({stages_.Storage(value), offset}); known != preloaded_.end()) {
    return known->second;
  }
  if (!Varies({offset})) return Load(AddressOf(stages_.Storage(value), offset));
  if (indexer_.Stride(offset, lanes_->variable) != 1) return LaneByLane(value, index);
  return LoadVector(AddressOf(stages_.Storage(value), offset), lanes_->count);
}

// Emits the op that makes an inlined value, or the stage's root, from the elements of its operands.
Expr Elements::Compute(ValueId value, const Index& index, Memo& memo) {
  const Op& op = *module_.definition(value);
  const DType dtype = module_.type(value).dtype;
  if (IsView(op.kind)) return Evaluate(op.operands[0], indexer_.Through(op, index), memo);
  if (op.kind == kPad) return Padded(op, index, memo);
  if (op.kind == kIota) {
    if (!Varies(index)) return Cast(Number(index[0]), dtype);
    if (indexer_.Stride(index[0], lanes_->variable) != 1) return LaneByLane(value, index);
    return Cast(Number(index[0]), dtype) + LaneNumbers();
  }
  if (op.kind == kGather) {
    auto [table, indices] = SplitGatherIndex(module_, op, index);
    if (Varies(indices)) return LaneByLane(value, index);
    const GatherOp gather(op);
    const Polynomial extent = indexer_.Extents(gather.table)[gather.axis];
    table[gather.axis] = Bound(extent, GetClamped(gather.indices, indices, extent));
    return Evaluate(gather.table, table, memo);
  }
  std::vector<Expr> operands;
  for (const ValueId operand : op.operands) operands.push_back(Evaluate(operand, index, memo));
  if (op.kind == kMaterialize) return operands[0];
  return op.kind == kCast ? Cast(operands[0], dtype) : Combine(op.kind, std::move(operands));
}

Expr Elements::Padded(const Op& op, const Index& index, Memo& memo) {
  const Index inner = indexer_.Through(op, index);
  Index margins = indexer_.Margins(op.result(), inner);
  if (inside_) std::erase_if(margins, [](const Polynomial& margin) { return !margin.constant(); });
  if (margins.empty()) return Evaluate(op.operands[0], inner, memo);
  if (Varies(margins)) return LaneByLane(op.result(), index);
  const Expr fill = Scalar(PadOp(op).fill);
  Expr element = writer_.Variable(Varies(index) ? Splat(fill) : fill);
  writer_.If(AllNatural(margins), [&] { writer_.Assign(element, Get(op.operands[0], inner)); });
  return element;
}

// Fills a vector one lane at a time, for anything that it cannot load or compute at once.
Expr Elements::LaneByLane(ValueId value, const Index& index) {
  const Lanes lanes = *std::exchange(lanes_, std::nullopt);
  const Expr first = variables_.at(lanes.variable);
  Expr vector = writer_.Variable(Splat(Zero(module_.type(value).dtype)));
  writer_.For(0, lanes.count, 1, [&](const Expr& lane) {
    variables_[lanes.variable] = first + lane;
    writer_.Assign(Lane(vector, lane), Get(value, index));
  });
  variables_[lanes.variable] = first;
  lanes_ = lanes;
  return vector;
}

}  // namespace fgc::loops
