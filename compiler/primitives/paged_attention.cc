// A key-value cache in pages, as servers keep it: [pages, tokens of a page, heads, width].
#include "compiler/math/attention.h"
#include "compiler/math/composites.h"
#include "compiler/ops/decomposition.h"
#include "compiler/primitives/families.h"

namespace fgc {
namespace {

// Writes each token's key and value to its slot, counted through all the pages. A negative slot is padding.
Decomposed WriteToCache(LoweringCall& call) {
  Builder& b = call.builder();
  const Value slots = Flatten(call.value("slots", DType::kI64));
  const Value tokens = TrueIndices(LessEqual(0, slots));
  for (const auto& [name, cache] : {std::pair("key", "key_cache"), std::pair("value", "value_cache")}) {
    if (!call.Has(name) || !call.Has(cache)) continue;
    const Value table = MergeAxes(call.value(cache), 0, 2);
    const Value rows = call.CheckedReshape(call.value(name, table.dtype()), Replaced(table.shape(), 0, slots.dim(0)));
    const Value places = call.CheckedIndices(b.Gather(slots, tokens, 0), table.dim(0), false);
    call.Write(cache, Reshape(ScatterAxis(table, places, b.Gather(rows, tokens, 0), 0, std::nullopt),
                              call.value(cache).shape()));
  }
  return call.value("key");
}

// One new token for each sequence attends to the first `lengths` tokens of that sequence's pages.
Decomposed AttendToPages(LoweringCall& call) {
  Builder& b = call.builder();
  FGC_TRY(RefuseArguments(call, {"antiquant_scale", "antiquant_offset", "attn_mask", "alibi_mask"}));
  if (FGC_TRY(call.Integer("mla_v_dim")) != 0) return call.Unsupported("`mla_v_dim`");
  const int64_t heads = FGC_TRY(call.Positive("head_num"));
  const int64_t groups = FGC_TRY(call.Positive("kv_head_num"));
  FGC_TRY(call.Expect(heads % groups == 0, "head_num", "a multiple of `kv_head_num`"));
  const Dim batch = call.value("pages").dim(0);
  const Value lengths = Cast(FGC_TRY(call.Shaped("lengths", {batch})), DType::kI64);
  const Value page_size = Length(call.value("key_cache"), 1);
  const Value longest = Max(Reduce(OpKind::kMax, lengths, {0}), 1);
  call.Require(LessEqual(longest, Length(call.value("pages"), 1) * page_size), Code::kExtentMismatch,
               "is given a length of $0, which its pages do not hold", {longest});
  const Shape tokens{batch, ToDim(longest)};
  const Value at = Positions(b, tokens, 1);
  const Value is_live = Less(at, Along(lengths, tokens, 0));
  const Value pages = Where(is_live, TakeAlong(call.value("pages", DType::kI64), at / page_size, 1), 0);
  const Value slots = call.CheckedIndices(pages, call.value("key_cache").dim(0), false) * page_size + at % page_size;
  // The caches are widened only after their few rows have been found. What a dead slot holds must not reach the result.
  const DType dtype = Promote(call["query"].dtype(), DType::kF32);
  const auto read = [&](std::string_view name) {
    const Value table = MergeAxes(MergeAxes(call.value(name), 2, call[name].rank()), 0, 2);
    const Value rows = Cast(b.Gather(table, slots, 0), dtype);
    const Dim width = ToDim(Length(rows, 2) / b.Index(groups));
    return call.CheckedReshape(Where(Spread(is_live, rows.shape(), {2}), rows, 0), Joined(tokens, {groups, width}));
  };
  const Value keys = read("key_cache");
  const Value queries = call.CheckedReshape(call.value("query", dtype), {batch, 1, heads, keys.dim(3)});
  Value scores = AttentionScores(queries, keys) * FGC_TRY(call.Real("scale_value"));
  scores = Where(b.Broadcast(is_live, scores.shape(), {0, 3}), scores, -LargestFinite(DType::kF32));
  return Cast(call.CheckedReshape(MixValues(Softmax(scores, 3), read("value_cache")), call.value("query").shape()),
              call["query"].dtype());
}

}  // namespace

Operators PagedAttentionOperators() {
  return {
      Decomposition(
          "ReshapeAndCache",
          "key: tensor, value: tensor=none, &key_cache: tensor[3..4], &value_cache: tensor[3..4]=none, slots: int",
          WriteToCache),
      Decomposition(
          "PagedAttention",
          "query: float[2..3], key_cache: query[3..4], value_cache: query[3..4], pages: int[2], lengths: int[1], "
          "antiquant_scale=none, antiquant_offset=none, attn_mask=none, q_seq_lens=none, alibi_mask=none, head_num, "
          "scale_value, kv_head_num, kv_cache_quant_mode=0, mask_mode=0, mla_v_dim=0",
          AttendToPages),
  };
}

}  // namespace fgc
