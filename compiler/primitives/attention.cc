// Attention as one primitive: for training, with its gradient, and the two forms for serving.
#include "compiler/math/attention.h"

#include "compiler/math/composites.h"
#include "compiler/ops/decomposition.h"
#include "compiler/primitives/families.h"

namespace fgc {
namespace {

using enum OpKind;

// The letters are the batch, the sequence, the hidden width, and its two parts: heads and their width.
enum Layout : uint8_t { kBsh, kBnsd, kSbh, kBsnd, kTnd, kTh };
enum SparseMode : uint8_t { kDefault, kAllMask, kLeftUpCausal, kRightDownCausal, kBand };

// The operands as [batch, sequence, heads, width].
struct Heads {
  Layout layout;
  Value query;
  Value key;
  Value value;

  bool is_merged() const { return layout == kBsh || layout == kSbh; }
  // The order between that form and the layout, before any axes are merged. It is its own inverse.
  Ints order() const {
    if (layout == kBnsd) return {0, 2, 1, 3};
    return layout == kSbh ? Ints{1, 0, 2, 3} : Ints{0, 1, 2, 3};
  }
  Value Split(const LoweringCall& call, Value x, int64_t width) const {
    if (x.rank() == 3) x = call.CheckedReshape(x, {x.dim(0), x.dim(1), x.dim(2).size / width, width});
    return x.builder().Transpose(x, order());
  }
  Value InLayout(Value x) const {
    x = x.builder().Transpose(x, order());
    return is_merged() ? MergeAxes(x, 2, 4) : x;
  }
};

// A tensor, or a list of one.
Checked<Value> ReadOperand(const LoweringCall& call, std::string_view name, const Heads& heads) {
  if (call[name].is(Abstract::Kind::kTuple) && FGC_TRY(call.Tensors(name)).size() > 1) {
    return call.Unsupported("a tensor of keys for each row");
  }
  if (!call[name].is(Abstract::Kind::kTuple)) FGC_TRY(call.Tensor(name));
  const Value x = call.value(name);
  FGC_TRY(call.Expect(x.dtype() == call.value("query").dtype(), name, "of the dtype of `query`"));
  FGC_TRY(call.Expect(x.rank() == (heads.is_merged() ? 3 : 4), name, "of the rank that `input_layout` has"));
  FGC_TRY(call.Expect(x.dim(-1).size > 0 && (heads.is_merged() || x.dim(heads.order()[2]).size > 0), name,
                      "fixed in its heads and their width"));
  return x;
}

Checked<Heads> ReadHeads(const LoweringCall& call) {
  Heads heads{static_cast<Layout>(FGC_TRY(call.Enum("input_layout", {"BSH", "BNSD", "SBH", "BSND", "TND", "TH"})))};
  const int64_t count = FGC_TRY(call.Positive("head_num"));
  if (heads.layout >= kTnd) return call.Unsupported("sequences that are packed end to end");
  if (call.Has("keep_prob") && FGC_TRY(call.Real("keep_prob")) != 1) return call.Unsupported("dropout");
  FGC_TRY(RefuseArguments(call, {"deq_scale1", "quant_scale2", "antiquant_scale", "block_table", "kv_padding_size"}));
  const Value query = FGC_TRY(ReadOperand(call, "query", heads));
  const int64_t width = query.dim(-1).size / (heads.is_merged() ? count : 1);
  FGC_TRY(call.Expect(width > 0, "head_num", "no more than the width of `query`"));
  heads.query = call.WithDim(heads.Split(call, query, width), 2, count);
  heads.key = call.WithDim(heads.Split(call, FGC_TRY(ReadOperand(call, "key", heads)), width), 3, width);
  heads.value = heads.Split(call, FGC_TRY(ReadOperand(call, "value", heads)), width);
  const int64_t groups = heads.key.dim(2).size;
  FGC_TRY(call.Expect(groups > 0 && count % groups == 0, "head_num", "a multiple of the heads of `key`"));
  call.MatchDims(heads.query, 0, heads.key, 0);
  for (const int64_t axis : {0, 1, 2}) heads.value = call.WithDim(heads.value, axis, heads.key.dim(axis));
  return heads;
}

// Of [batch, heads, queries, keys]: what the mode and the mask hide. In the compressed modes the mask is only a token.
Checked<Value> Hidden(const LoweringCall& call, const Shape& shape) {
  Builder& b = call.builder();
  const int64_t mode = call.Has("sparse_mode") ? FGC_TRY(call.Integer("sparse_mode")) : int64_t{kAllMask};
  if (mode < kDefault || mode > kBand) return call.Unsupported("a `sparse_mode` past 4");
  if (call.IsNone("attn_mask")) return b.Full(DType::kBool, shape, 0);
  const auto given = [&] {
    Value mask = Cast(call.value("attn_mask"), DType::kBool);
    // A mask for serving has the batch first, whatever axes it leaves out.
    while (!call.Has("keep_prob") && mask.rank() < 4 && (mask.rank() == 3 || !call.Has("sparse_mode"))) {
      mask = Unsqueeze(mask, 1);
    }
    return call.BroadcastTo(mask, shape);
  };
  if (mode == kAllMask) return given();
  Value diagonal = b.Iota(DType::kI32, shape[2]);
  if (mode >= kRightDownCausal) diagonal = diagonal + Cast(b.Extent(shape[3]) - b.Extent(shape[2]), DType::kI32);
  Value ahead = Positions(b, shape, 3, DType::kI32) - Along(diagonal, shape, 2);
  // The last query meets the last key, and padding is neither.
  for (const auto& [name, axis, sign] : {std::tuple("key_lengths", 3, 1), std::tuple("query_lengths", 2, -1)}) {
    if (mode < kRightDownCausal || !call.Has(name)) continue;
    const Value padding = b.Extent(shape[axis]) - call.BroadcastTo(FGC_TRY(call.ReadVector(name)), {shape[0]});
    ahead = ahead + Along(Cast(sign * padding, DType::kI32), shape, 0);
  }
  if (mode == kLeftUpCausal || mode == kRightDownCausal) return Less(0, ahead);
  const auto before = static_cast<double>(FGC_TRY(call.Integer("pre_tokens")));
  const auto after = static_cast<double>(FGC_TRY(call.Integer("next_tokens")));
  const Value outside = Less(after, ahead) | Less(ahead, -before);
  return mode == kBand ? outside : outside | given();
}

// Whether each position along the axis lies past its row's own length.
Checked<Value> IsPadding(const LoweringCall& call, std::string_view name, const Shape& shape, int64_t axis) {
  const Value lengths = call.BroadcastTo(FGC_TRY(call.ReadVector(name)), {shape[0]});
  return LessEqual(Along(lengths, shape, 0), Positions(call.builder(), shape, axis));
}

// Training adds its shift before the scale, and serving after.
Checked<Value> Scores(const LoweringCall& call, const Heads& heads) {
  Value scores = AttentionScores(heads.query, heads.key);
  if (call.Has("real_shift")) scores = scores + call.BroadcastLike("real_shift", scores);
  Value hidden = FGC_TRY(Hidden(call, scores.shape()));
  if (call.Has("key_lengths")) hidden = hidden | FGC_TRY(IsPadding(call, "key_lengths", scores.shape(), 3));
  scores = scores * FGC_TRY(call.Real("scale_value"));
  if (call.Has("pse_shift")) scores = scores + call.BroadcastLike("pse_shift", scores);
  return Where(hidden, -LargestFinite(DType::kF32), scores);
}

// The first three results are for the gradient's kernel on Ascend: each row's greatest score and total, and a filler.
Decomposed FlashAttention(LoweringCall& call) {
  constexpr int64_t kCopies = 8;
  const DType dtype = call.value("query").dtype();
  call.WidenHalves();
  const Heads heads = FGC_TRY(ReadHeads(call));
  const Value scores = FGC_TRY(Scores(call, heads));
  const Value result = heads.InLayout(MixValues(Softmax(scores, 3), heads.value));
  const Value greatest = Reduce(kMax, scores, {3});
  const Value total = Sum(Exp(scores - Spread(greatest, scores.shape(), {3})), {3});
  const auto copies = [&](Value x) { return Spread(Cast(x, DType::kF32), Joined<Dim>(x.shape(), {kCopies}), {3}); };
  return Values{copies(greatest), copies(total), call.builder().Full(dtype, {1}, 0), Cast(result, dtype)};
}

// Of the queries, the keys, the values and the shift, which Ascend leaves empty.
Decomposed FlashAttentionGrad(LoweringCall& call) {
  const Heads heads = FGC_TRY(ReadHeads(call));
  const int64_t groups = heads.key.dim(2).size;
  const Value weights = Softmax(FGC_TRY(Scores(call, heads)), 3);
  const Shape result = Replaced(heads.query.shape(), 3, heads.value.dim(3));
  const Value dy =
      call.builder().Transpose(call.CheckedReshape(call.value("dy"), Pick(result, heads.order())), heads.order());
  const Value by_weights = Reshape(AttentionScores(dy, heads.value), weights.shape());
  const Value by_scores = SoftmaxGradient(weights, by_weights, {3}) * FGC_TRY(call.Real("scale_value"));
  return Values{heads.InLayout(MixValues(by_scores, heads.key)),
                heads.InLayout(MixQueries(by_scores, heads.query, groups)),
                heads.InLayout(MixQueries(weights, dy, groups)), call.builder().Full(dy.dtype(), {0}, 0)};
}

Decomposed ServingAttention(LoweringCall& call) {
  const Heads heads = FGC_TRY(ReadHeads(call));
  Value y = MixValues(Softmax(FGC_TRY(Scores(call, heads)), 3), heads.value);
  if (call.Has("query_lengths")) y = Where(FGC_TRY(IsPadding(call, "query_lengths", y.shape(), 1)), 0, y);
  return heads.InLayout(y);
}

}  // namespace

Operators AttentionOperators() {
  const std::string options =
      "prefix=none, actual_seq_qlen=none, actual_seq_kvlen=none, head_num, keep_prob=1.0, scale_value=1.0, "
      "pre_tokens=2147483647, next_tokens=2147483647, inner_precise=0, input_layout=0, sparse_mode=0";
  const std::string operands = "query: float[3..4], key: query[3..4], value: query[3..4], ";
  const std::string masks =
      "real_shift: query[2..4]=none, drop_mask=none, padding_mask=none, attn_mask: tensor[2..4]=none, ";
  return {
      Decomposition("FlashAttentionScore", (operands + masks + options).c_str(), FlashAttention),
      DecompositionInF32(
          "FlashAttentionScoreGrad",
          (operands + "dy: query, " + masks + "greatest=none, total=none, weights=none, y=none, " + options).c_str(),
          FlashAttentionGrad),
      DecompositionInF32(
          "PromptFlashAttention",
          (operands + "attn_mask: tensor[2..4]=none, query_lengths=none, key_lengths=none, pse_shift: query[4]=none, "
                      "deq_scale1=none, quant_scale1=none, deq_scale2=none, quant_scale2=none, quant_offset2=none, "
                      "head_num=1, scale_value=1.0, pre_tokens=2147483647, next_tokens=0, input_layout=0, "
                      "num_key_value_heads=0, sparse_mode=0, inner_precise=1")
              .c_str(),
          ServingAttention),
      DecompositionInF32(
          "IncreFlashAttention",
          "query: float[3..4], key, value, attn_mask: tensor[2..4]=none, key_lengths=none, pse_shift: query[4]=none, "
          "deq_scale1=none, quant_scale1=none, deq_scale2=none, quant_scale2=none, quant_offset2=none, "
          "antiquant_scale=none, antiquant_offset=none, block_table=none, kv_padding_size=none, head_num=1, "
          "input_layout=0, scale_value=1.0, num_key_value_heads=0, block_size=0, inner_precise=1",
          ServingAttention),
  };
}

}  // namespace fgc
