#include "compiler/schedule/attention_geometry.h"

#include <algorithm>
#include <set>

#include "compiler/ir/core_types.h"
#include "compiler/math/arrays.h"

namespace fgc {

using enum OpKind;

Attention::Attention(const AccessFinder& finder)
    : finder(finder),
      product(*finder.module().definition(finder.stage().product)),
      mixture(*finder.module().definition(finder.stage().anchor)),
      extents(finder.indexer().Extents(finder.stage().product)),
      key_width(LabelExtents(finder.module(), *finder.module().definition(finder.stage().product)).back().size),
      value_width(finder.module().type(finder.stage().anchor).shape.back().size) {
  for (const int64_t axis : Axes(std::ssize(extents) - 1)) {
    const bool is_batch = std::ranges::count(product.rhs_labels, axis) > 0 ||
                          std::ranges::count(mixture.rhs_labels, mixture.lhs_labels[axis]) > 0;
    Ints& axes = is_batch ? batch_axes : query_axes;
    axes.push_back(axis);
  }
  batches = Product(Pick(extents, batch_axes));
  queries = Product(Pick(extents, query_axes));
}

Index Attention::ScoreAt(const Polynomial& query, const Polynomial& key) const {
  Indexer& indexer = finder.indexer();
  return Joined(Interleave(batch_axes, indexer.Delinearize(batch, Pick(extents, batch_axes)),
                           indexer.Delinearize(query, Pick(extents, query_axes))),
                {key});
}

Index Attention::QueryAt(const Polynomial& query, const Polynomial& along) const {
  return Pick(Joined(ScoreAt(query, 0), {along}), product.lhs_labels);
}

Index Attention::KeyAt(const Polynomial& key, const Polynomial& along) const {
  return Pick(Joined(ScoreAt(0, key), {along}), product.rhs_labels);
}

// The one label that the scores lack is the result's last.
Index Attention::ByMixtureLabel(const Index& score, const Polynomial& along) const {
  return Interleave(mixture.lhs_labels, score, {along});
}

Index Attention::ValueAt(const Polynomial& key, const Polynomial& along) const {
  return Pick(ByMixtureLabel(ScoreAt(0, key), along), mixture.rhs_labels);
}

Index Attention::ResultAt(const Polynomial& query, const Polynomial& along) const {
  return Pick(ByMixtureLabel(ScoreAt(query, 0), along), Axes(std::ssize(extents)));
}

bool Attention::CanSkipHidden() const {
  const Module& module = finder.module();
  std::set<ValueId> scores{finder.stage().product};
  bool has_mask = false;
  for (auto id = finder.stage().ops.rbegin(); id != finder.stage().ops.rend(); ++id) {
    const Op& op = module.ops[*id];
    const auto is_score = [&](ValueId operand) { return scores.contains(operand); };
    const auto uses = std::ranges::count_if(op.operands, is_score);
    if (uses == 0 || op.result() == finder.stage().anchor) continue;
    const bool is_monotonic = IsPolynomial(op.kind) || op.kind == kNeg || op.kind == kTanh || op.kind == kMax ||
                              op.kind == kMin || op.kind == kSelect || (op.kind == kDiv && is_score(op.operands[0])) ||
                              op.kind == kCast;
    if (uses > 1 || !is_monotonic || !IsFloat(module.type(op.result()).dtype)) return false;
    has_mask |= std::ranges::any_of(op.operands, [&](ValueId operand) {
      return !is_score(operand) && module.type(module.Viewed(operand)).rank() > 0;
    });
    scores.insert(op.result());
  }
  return has_mask;
}

}  // namespace fgc
