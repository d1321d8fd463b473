#include "compiler/schedule/attention_streaming.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>
#include <vector>

#include "compiler/ir/rewriter.h"
#include "compiler/math/arrays.h"
#include "compiler/schedule/attention_matcher.h"
#include "compiler/schedule/contraction.h"
#include "compiler/schedule/policies.h"

namespace fgc {
namespace {

using enum OpKind;

class Streamer : public Rewriter {
 public:
  Streamer(const Module& module, std::vector<AttentionMatch> matches) : Rewriter(module) {
    for (AttentionMatch& match : matches) {
      replaced_.insert(match.ops.begin(), match.ops.end());
      const OpId last = match.ops.back();
      by_last_op_[last] = std::move(match);
    }
  }

 private:
  void Rewrite(OpId id) override {
    if (!replaced_.contains(id)) return Rewriter::Rewrite(id);
    const auto found = by_last_op_.find(id);
    if (found == by_last_op_.end()) return;
    const AttentionMatch& match = found->second;
    const ValueId result = source().ops[id].result();
    Builder& b = builder();
    const auto extent = [&](Dim dim) { return dim.is_static() ? b.Index(dim.size) : Lookup(dim.value); };
    Value fits = b.Scalar(DType::kBool, 1);
    for (const auto& [first, second] : match.equal_extents) fits = fits & Equal(extent(first), extent(second));
    if (fits.splat() == 1.0) return Bind(result, Stream(match));
    const auto arm = [&](int streams) -> Values {
      if (streams != 0) return {Stream(match)};
      for (const OpId old : match.ops) {
        b.set_origin(source().ops[old].origin);
        Rewriter::Rewrite(old);
      }
      return {Lookup(result)};
    };
    Bind(result, b.Choose(fits, 2, {MapType(result)}, arm)[0]);
  }

  Value Stream(const AttentionMatch& match) {
    const ContractOp product(source().ops[match.ops[0]]);
    const ContractOp mixture(source().ops[match.mixture]);
    const Shape shape = MapType(mixture.lhs).shape;
    const int rank = static_cast<int>(shape.size());
    // Slicing all of an axis gives it the name that the scores have for its extent.
    const auto renamed = [&](ValueId operand, const Ints& labels) {
      Factor factor{Lookup(operand), labels};
      for (int64_t axis = 0; axis < std::ssize(labels); ++axis) {
        if (labels[axis] < rank) {
          factor.value = builder().SliceAxis(factor.value, axis, builder().Index(0), shape[labels[axis]]);
        }
      }
      return factor;
    };
    Contraction scores{renamed(product.lhs, product.lhs_labels), renamed(product.rhs, product.rhs_labels), rank};
    if (scores.roles().columns != Ints{rank - 1}) std::swap(scores.lhs, scores.rhs);
    builder().set_origin(source().ops[match.ops[0]].origin);
    std::map<ValueId, Value> made{{source().ops[match.ops[0]].result(), scores.Emit({.streamed = true})}};
    for (const OpId id : std::span(match.ops).subspan(1)) {
      const Op& op = source().ops[id];
      if (id > source().values[match.scores].op) break;
      builder().set_origin(op.origin);
      made[op.result()] = IsView(op.kind) ? made.at(op.operands[0]) : Remake(op, shape, made);
    }

    builder().set_origin(source().ops[match.mixture].origin);
    Contraction attention{{made.at(match.scores), mixture.lhs_labels}, {Lookup(mixture.rhs), mixture.rhs_labels}, rank};
    if (match.ops.back() != match.mixture) attention.Transpose(TransposeOp(source().ops[match.ops.back()]).order);
    return attention.Emit({.softmax = true});
  }

  // An elementwise op on the scores, in the one shape that they now all have.
  Value Remake(const Op& op, const Shape& shape, const std::map<ValueId, Value>& made) {
    Builder& b = builder();
    Values operands;
    for (const ValueId operand : op.operands) {
      const auto score = made.find(operand);
      const Value x = score != made.end() ? score->second : Lookup(operand);
      operands.push_back(Reshape(b.SliceAxis(x, x.rank() - 1, b.Index(0), shape.back()), shape));
    }
    // Dividing each score by the root of the head's width would take as long as its exponential.
    const double divisor = op.kind == kDiv ? operands[1].splat().value_or(0) : 0;
    if (std::isnormal(static_cast<float>(1 / divisor))) return operands[0] * (1 / divisor);
    return b.Emit(op, operands, {source().type(op.result()).dtype, shape});
  }

  std::set<OpId> replaced_;
  std::map<OpId, AttentionMatch> by_last_op_;
};

}  // namespace

Module StreamAttention(const Module& module, const Target& target) {
  const std::unique_ptr<const Policy> policy = PolicyFor(target);
  std::vector<AttentionMatch> matches = FindAttention(module);
  std::erase_if(matches, [&](const AttentionMatch& match) { return !policy->StreamsAttention(match.size); });
  return matches.empty() ? module : Streamer(module, std::move(matches)).Run();
}

}  // namespace fgc
