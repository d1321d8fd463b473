// Attention as one primitive. It is decomposed like any other, and StreamAttention finds it again.
#include "compiler/math/composites.h"
#include "compiler/ops/decomposition.h"
#include "compiler/primitives/families.h"

namespace fgc {
namespace {

using enum OpKind;

// The letters are the batch, the sequence, the hidden width, and its two parts: heads and their width.
enum Layout : uint8_t { kBsh, kBnsd, kSbh, kBsnd, kTnd, kTh };
enum SparseMode : uint8_t { kDefault, kAllMask, kLeftUpCausal, kRightDownCausal, kBand };

// The order that takes [batch, sequence, heads, width] to the layout, before any axes are merged. It is its own
// inverse.
Ints OrderOf(Layout layout) {
  if (layout == kBnsd) return {0, 2, 1, 3};
  return layout == kSbh ? Ints{1, 0, 2, 3} : Ints{0, 1, 2, 3};
}

// Gives [batch, sequence, heads, width].
Value SplitHeads(const LoweringCall& call, Value x, Layout layout, int64_t width) {
  if (x.rank() == 3) x = call.CheckedReshape(x, {x.dim(0), x.dim(1), x.dim(2).size / width, width});
  return x.builder().Transpose(x, OrderOf(layout));
}

// Of [batch, heads, queries, keys]: what the mode and the mask hide. In the compressed modes the mask is only a token.
Checked<Value> Hidden(const LoweringCall& call, const Shape& shape, SparseMode mode) {
  Builder& b = call.builder();
  if (call.IsNone("attn_mask")) return b.Full(DType::kBool, shape, 0);
  const auto given = [&] { return call.BroadcastTo(Cast(call.value("attn_mask"), DType::kBool), shape); };
  if (mode == kAllMask) return given();
  Value diagonal = b.Iota(DType::kI32, shape[2]);
  if (mode >= kRightDownCausal) diagonal = diagonal + Cast(b.Extent(shape[3]) - b.Extent(shape[2]), DType::kI32);
  const Value ahead = Positions(b, shape, 3, DType::kI32) - Along(diagonal, shape, 2);
  if (mode == kLeftUpCausal || mode == kRightDownCausal) return Less(0, ahead);
  const auto before = static_cast<double>(FGC_TRY(call.Integer("pre_tokens")));
  const auto after = static_cast<double>(FGC_TRY(call.Integer("next_tokens")));
  const Value outside = Less(after, ahead) | Less(ahead, -before);
  return mode == kBand ? outside : outside | given();
}

// The first three results are for the gradient's kernel on Ascend: each row's greatest score and total, and a filler.
Decomposed FlashAttention(LoweringCall& call) {
  constexpr int64_t kCopies = 8;
  Builder& b = call.builder();
  const DType dtype = call.value("query").dtype();
  call.WidenHalves();
  const auto layout =
      static_cast<Layout>(FGC_TRY(call.Enum("input_layout", {"BSH", "BNSD", "SBH", "BSND", "TND", "TH"})));
  const int64_t mode = FGC_TRY(call.Integer("sparse_mode"));
  const int64_t heads = FGC_TRY(call.Positive("head_num"));
  if (layout >= kTnd) return call.Unsupported("sequences that are packed end to end");
  if (mode < kDefault || mode > kBand) return call.Unsupported("a `sparse_mode` past 4");
  if (FGC_TRY(call.Real("keep_prob")) != 1) return call.Unsupported("dropout");
  const bool is_merged = layout == kBsh || layout == kSbh;
  for (const char* name : {"query", "key", "value"}) {
    const Value x = call.value(name);
    FGC_TRY(call.Expect(x.rank() == (is_merged ? 3 : 4), name, "of the rank that `input_layout` has"));
    FGC_TRY(call.Expect(x.dim(-1).size > 0 && (is_merged || x.dim(OrderOf(layout)[2]).size > 0), name,
                        "fixed in its heads and their width"));
  }
  const int64_t width = call.value("query").dim(-1).size / (is_merged ? heads : 1);
  FGC_TRY(call.Expect(width > 0, "head_num", "no more than the width of `query`"));
  Value query = call.WithDim(SplitHeads(call, call.value("query"), layout, width), 2, heads);
  Value key = call.WithDim(SplitHeads(call, call.value("key"), layout, width), 3, width);
  Value value = SplitHeads(call, call.value("value"), layout, width);
  const int64_t groups = key.dim(2).size;
  FGC_TRY(call.Expect(groups > 0 && heads % groups == 0, "head_num", "a multiple of the heads of `key`"));
  call.MatchDims(query, 0, key, 0);
  for (const int64_t axis : {0, 1, 2}) value = call.WithDim(value, axis, key.dim(axis));

  // The labels are: batch, group, head of the group, query, key, and an element of a head.
  const Value products =
      b.Contract(Regroup(query, 2, 3, {groups, heads / groups}), {0, 3, 1, 2, 5}, key, {0, 4, 1, 5}, 5);
  Value scores = MergeAxes(products, 1, 3);
  if (!call.IsNone("real_shift")) scores = scores + call.BroadcastLike("real_shift", scores);
  scores = Where(FGC_TRY(Hidden(call, scores.shape(), static_cast<SparseMode>(mode))), -LargestFinite(DType::kF32),
                 scores * FGC_TRY(call.Real("scale_value")));
  const Value mixed =
      b.Contract(Reshape(Softmax(scores, 3), products.shape()), {0, 2, 3, 1, 5}, value, {0, 5, 2, 4}, 5);
  const Value result = b.Transpose(MergeAxes(mixed, 2, 4), OrderOf(layout));

  const Value greatest = Reduce(kMax, scores, {3});
  const Value total = Sum(Exp(scores - Spread(greatest, scores.shape(), {3})), {3});
  const auto copies = [&](Value x) { return Spread(Cast(x, DType::kF32), Joined<Dim>(x.shape(), {kCopies}), {3}); };
  return Values{copies(greatest), copies(total), b.Full(dtype, {1}, 0),
                Cast(is_merged ? MergeAxes(result, 2, 4) : result, dtype)};
}

}  // namespace

Operators AttentionOperators() {
  return {Decomposition(
      "FlashAttentionScore",
      "query: float[3..4], key: query[3..4], value: query[3..4], real_shift: query[2..4]=none, drop_mask=none, "
      "padding_mask=none, attn_mask: tensor[2..4]=none, prefix=none, actual_seq_qlen=none, actual_seq_kvlen=none, "
      "head_num, keep_prob=1.0, scale_value=1.0, pre_tokens=2147483647, next_tokens=2147483647, inner_precise=0, "
      "input_layout=0, sparse_mode=0",
      FlashAttention)};
}

}  // namespace fgc
