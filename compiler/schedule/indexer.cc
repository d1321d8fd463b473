#include "compiler/schedule/indexer.h"

#include <algorithm>
#include <numeric>

#include "compiler/ir/core_ops.h"

namespace fgc {

using enum Indexer::Atom::Kind;

Polynomial Product(std::span<const Polynomial> factors) {
  return std::accumulate(factors.begin(), factors.end(), Polynomial(1), std::multiplies<>());
}

Index Interleave(const Ints& row_axes, const Index& row, const Index& rest) {
  Index index(row.size() + rest.size());
  for (size_t i = 0; i < row_axes.size(); ++i) index[row_axes[i]] = row[i];
  for (auto next = rest.begin(); const int64_t axis : OtherAxes(std::ssize(index), row_axes)) index[axis] = *next++;
  return index;
}

Polynomial Indexer::Intern(Atom atom) {
  const auto [entry, added] = symbols_.try_emplace(atom, atoms_.size());
  if (added) atoms_.push_back(std::move(atom));
  return Polynomial::Of(entry->second);
}

Polynomial Indexer::Variable(const Polynomial& extent, const Polynomial& loaded_from) {
  if (extent == 1) return 0;
  atoms_.push_back({kVariable, loaded_from, extent});
  return Polynomial::Of(static_cast<Symbol>(atoms_.size() - 1));
}

Index Indexer::Variables(std::span<const Polynomial> extents) {
  Index index;
  for (const Polynomial& extent : extents) index.push_back(Variable(extent));
  return index;
}

// Looks through the arithmetic that made an extent, as long as it ends in other extents, which are never negative.
std::optional<Polynomial> Indexer::Expand(ValueId value, int depth) {
  const ValueInfo& info = module_.values[value];
  if (info.kind == ValueInfo::Kind::kConstant) return module_.tensor(value)->Integer(0);
  if (info.kind == ValueInfo::Kind::kExtent) return Intern({.kind = kValue, .value = value});
  const Op* op = module_.definition(value);
  if (op == nullptr || depth == 0 || !IsPolynomial(op->kind)) return std::nullopt;
  const std::optional<Polynomial> a = Expand(op->operands[0], depth - 1);
  const std::optional<Polynomial> b = Expand(op->operands[1], depth - 1);
  if (!a || !b) return std::nullopt;
  if (op->kind == OpKind::kMul) return *a * *b;
  return op->kind == OpKind::kAdd ? *a + *b : *a - *b;
}

Polynomial Indexer::Of(Dim dim) {
  constexpr int kDeepestArithmetic = 5;
  if (dim.is_static()) return dim.size;
  if (std::optional<Polynomial> expanded = Expand(dim.value, kDeepestArithmetic)) return *std::move(expanded);
  // If a positive multiple of something is not negative, neither is that thing.
  const Op* op = module_.definition(dim.value);
  for (int side = 0; op != nullptr && op->kind == OpKind::kMul && side < 2; ++side) {
    const std::optional<Polynomial> factor = Expand(op->operands[side], 0);
    if (factor && factor->constant() > 0) return *factor * Of(Dim(op->operands[1 - side]));
  }
  return Intern({.kind = kValue, .value = dim.value});
}

Index Indexer::Extents(ValueId value) {
  Index extents;
  for (const Dim dim : module_.type(value).shape) extents.push_back(Of(dim));
  return extents;
}

Polynomial Indexer::Linearize(std::span<const Polynomial> index, std::span<const Polynomial> extents) {
  Polynomial offset;
  for (size_t axis = 0; axis < index.size(); ++axis) offset = offset * extents[axis] + index[axis];
  // A quotient and its remainder that meet again with matching weights are the number that they came from.
  for (bool changed = true; changed;) {
    changed = false;
    for (const Polynomial::Term& term : std::vector(offset.terms())) {
      for (const Symbol symbol : term.factors) {
        const Atom remainder = atoms_[symbol];
        if (remainder.kind != kRemainder || !offset.Mentions(symbol)) continue;
        const Polynomial quotient = Intern({kQuotient, remainder.a, remainder.b});
        const Polynomial whole = offset.Substitute([&](Symbol other) {
          return other == symbol ? remainder.a - quotient * remainder.b : Polynomial::Of(other);
        });
        if (whole.Mentions(SymbolOf(quotient))) continue;
        offset = whole;
        changed = true;
      }
    }
  }
  return offset;
}

// The quotient and the remainder. It makes new symbols only for the part that it cannot divide exactly.
std::pair<Polynomial, Polynomial> Indexer::Divide(const Polynomial& offset, const Polynomial& extent) {
  if (extent == 0) return {0, 0};  // There is no element to find.
  if (extent == 1) return {offset, 0};
  if (const auto number = offset.constant(), by = extent.constant(); number && by) {
    return {*number / *by, *number % *by};
  }
  auto [quotient, rest] = offset.Split(extent);
  if (IsNatural(rest) && IsNatural(extent - 1 - rest)) return {quotient, rest};
  if (!IsNatural(rest)) {
    quotient = 0;
    rest = offset;
  }
  // A part that stays below a factor of the extent passes through whole: (4i + j) % 12 is 4(i % 3) + j for j < 4.
  for (const Polynomial::Term& term : rest.terms()) {
    const int64_t factor = std::gcd(term.coefficient, extent.constant().value_or(1));
    const auto [coarse, fine] = rest.Split(factor);
    if (factor == 1 || !IsNatural(coarse) || !IsNatural(fine) || !IsNatural(Polynomial(factor - 1) - fine)) continue;
    const auto [above, within] = Divide(coarse, *extent.constant() / factor);
    return {quotient + above, within * factor + fine};
  }
  return {quotient + Intern({kQuotient, rest, extent}), Intern({kRemainder, rest, extent})};
}

Index Indexer::Delinearize(Polynomial offset, std::span<const Polynomial> extents) {
  Index index(extents.size());
  const auto first =
      std::ranges::find_if(extents, [](const Polynomial& extent) { return extent != 1; }) - extents.begin();
  for (int64_t axis = std::ssize(extents) - 1; axis > first; --axis) {
    if (extents[axis] != 1) std::tie(offset, index[axis]) = Divide(offset, extents[axis]);
  }
  if (first < std::ssize(extents)) index[first] = offset;
  return index;
}

Index Indexer::Reindex(const Index& index, const Index& from, const Index& to) {
  // Axes go across in the smallest groups of equal size, so that those which a reshape leaves alone stay as they are.
  Index result;
  size_t begin = 0;
  const auto carry = [&](size_t end, size_t to_end) {
    const Polynomial offset =
        Linearize(std::span(index).subspan(begin, end - begin), std::span(from).subspan(begin, end - begin));
    std::ranges::move(Delinearize(offset, std::span(to).subspan(result.size(), to_end - result.size())),
                      std::back_inserter(result));
    begin = end;
  };
  for (size_t end = 1; end < from.size(); ++end) {
    const Polynomial size = Product(std::span(from).subspan(begin, end - begin));
    Polynomial covered = 1;
    size_t to_end = result.size();
    while (covered != size && to_end < to.size()) covered = covered * to[to_end++];
    if (covered == size) carry(end, to_end);
  }
  carry(from.size(), to.size());
  return result;
}

Index Indexer::Through(const Op& op, const Index& index) {
  const Index extents = Extents(op.operands[0]);
  Index inner = index;
  switch (op.kind) {
    case OpKind::kReshape:
      return Reindex(index, Extents(op.result()), extents);
    case OpKind::kTranspose:
      return Pick(index, InversePermutation(TransposeOp(op).order));
    case OpKind::kBroadcast: {
      const Index wide = Pick(Extents(op.result()), BroadcastOp(op).axes);
      inner = Pick(index, BroadcastOp(op).axes);
      for (size_t axis = 0; axis < inner.size(); ++axis) {
        if (extents[axis] == 1) inner[axis] = 0;
        if (extents[axis] != wide[axis] && !assume_equal_) inner[axis] = inner[axis] * Intern({kIsWide, extents[axis]});
      }
      return inner;
    }
    case OpKind::kSlice: {
      const SliceOp slice(op);
      for (size_t axis = 0; axis < inner.size(); ++axis) {
        inner[axis] = index[axis] * slice.strides[axis] + Of(Dim(slice.starts[axis]));
      }
      return inner;
    }
    case OpKind::kPad:
      for (size_t axis = 0; axis < inner.size(); ++axis) inner[axis] = index[axis] - Of(Dim(PadOp(op).before[axis]));
      return inner;
    case OpKind::kWindow: {
      const Ints strides = WindowOp(op).strides;
      const Ints dilations = WindowOp(op).dilations;
      inner = {index[0]};
      for (size_t i = 0; i < strides.size(); ++i) {
        inner.push_back(index[1 + i] * strides[i] + index[1 + strides.size() + i] * dilations[i]);
      }
      inner.push_back(index.back());
      return inner;
    }
    case OpKind::kGather:
    case OpKind::kConcat:
    case OpKind::kMaterialize:
    case OpKind::kShard:
    case OpKind::kMark:
    case OpKind::kIota:
    case OpKind::kComposite:
    case OpKind::kReduce:
    case OpKind::kScan:
    case OpKind::kSort:
    case OpKind::kContract:
    case OpKind::kConvolution:
    case OpKind::kScatter:
    case OpKind::kUpdate:
    case FGC_ELEMENTWISE_OPS:
    case FGC_NON_TENSOR_OPS:
      break;
  }
  UnexpectedOp(op.kind);
}

std::vector<std::pair<Polynomial, Polynomial>> Indexer::DynamicBroadcasts(const Op& broadcast) {
  const Index extents = Extents(broadcast.operands[0]);
  const Index wide = Pick(Extents(broadcast.result()), BroadcastOp(broadcast).axes);
  std::vector<std::pair<Polynomial, Polynomial>> pairs;
  for (size_t axis = 0; axis < extents.size(); ++axis) {
    if (extents[axis] != 1 && extents[axis] != wide[axis]) pairs.emplace_back(extents[axis], wide[axis]);
  }
  return pairs;
}

Polynomial Indexer::ViewedOffset(ValueId value, Index index) {
  for (const OpId view : module_.ViewChain(value)) index = Through(module_.ops[view], index);
  return Offset(module_.Viewed(value), index);
}

Index Indexer::Margins(ValueId padded, const Index& index) {
  const Index extents = Extents(module_.definition(padded)->operands[0]);
  const Index whole = Extents(padded);
  Index margins;
  for (size_t axis = 0; axis < index.size(); ++axis) {
    for (const Polynomial& margin : {index[axis], extents[axis] - 1 - index[axis]}) {
      if (extents[axis] != whole[axis] && !IsNatural(margin)) margins.push_back(margin);
    }
  }
  return margins;
}

bool Indexer::DependsOn(const Polynomial& polynomial, Symbol variable) const {
  return std::ranges::any_of(polynomial.terms(), [&](const Polynomial::Term& term) {
    return std::ranges::any_of(
        term.factors, [&](Symbol symbol) { return symbol == variable || DependsOn(atoms_[symbol].a, variable); });
  });
}

std::optional<Polynomial> Indexer::Stride(const Polynomial& polynomial, Symbol variable) const {
  const auto [stride, rest] = polynomial.Split(Polynomial::Of(variable));
  if (DependsOn(stride, variable) || DependsOn(rest, variable)) return std::nullopt;
  return stride;
}

Polynomial Indexer::HighestOf(Symbol symbol) const {
  const Atom& atom = atoms_[symbol];
  if (atom.kind == kIsWide) return 1;
  if (atom.kind != kQuotient) return atom.b - 1;
  const Polynomial top = Highest(atom.a);
  if (const auto number = top.constant(), by = atom.b.constant(); number && by) return *number / *by;
  const auto [count, rest] = (top + 1).Split(atom.b);
  return rest == 0 ? count - 1 : top;
}

Polynomial Indexer::Lowest(const Polynomial& polynomial, std::span<const Symbol> variables) const {
  const auto varies = [&](Symbol symbol) {
    if (variables.empty()) return atoms_[symbol].kind != kValue;
    return std::ranges::any_of(variables, [&](Symbol variable) { return DependsOn(Polynomial::Of(symbol), variable); });
  };
  Polynomial bound;
  for (const Polynomial::Term& term : polynomial.terms()) {
    bound = bound + Polynomial(term).Substitute([&](Symbol symbol) {
      if (!varies(symbol)) return Polynomial::Of(symbol);
      return term.coefficient > 0 ? Polynomial(0) : HighestOf(symbol);
    });
  }
  return bound;
}

bool Indexer::IsNatural(const Polynomial& polynomial) const {
  const Polynomial lowest = Lowest(polynomial);
  return std::ranges::all_of(lowest.terms(), [](const Polynomial::Term& term) { return term.coefficient > 0; });
}

}  // namespace fgc
