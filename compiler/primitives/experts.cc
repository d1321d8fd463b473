// A mixture of experts: tokens are sorted by the expert that they chose, each group has its own matrix, and the results
// go back to their tokens.
#include "compiler/ops/decomposition.h"
#include "compiler/primitives/families.h"

namespace fgc {
namespace {

// Gives a copy of a token for each of its choices, in the experts' order, and where each choice's copy went.
Decomposed Permute(LoweringCall& call) {
  Builder& b = call.builder();
  if (FGC_TRY(call.Flag("padded_mode"))) return call.Unsupported("`padded_mode`");
  const Value tokens = call.value("tokens");
  const Value choices = call.WithDim(call.value("choices"), 0, tokens.dim(0));
  const Value order = b.Sort(Flatten(choices), Flatten(choices).dim(0), false);
  Value kept = order;
  if (call.Has("most")) {
    const Value most = FGC_TRY(call.ReadSize("most"));
    kept = Head(order, 0, ToDim(Where(Less(0, most), Min(most, Length(order, 0)), Length(order, 0))));
  }
  return Values{b.Gather(tokens, kept / b.Size(Dims(choices, 1)), 0),
                Cast(ScatterFlat(order, order, b.Iota(DType::kI64, order.dim(0))), DType::kI32)};
}

// Each token gets the sum of its copies, weighted by their probabilities. A copy that was dropped counts as zero.
Decomposed Unpermute(LoweringCall& call) {
  if (FGC_TRY(call.Flag("padded_mode"))) return call.Unsupported("`padded_mode`");
  const Value copies = call.value("copies");
  const Value places = call.CheckedIndices(call.value("places", DType::kI64), call.value("places").dim(0), false);
  Value rows = call.builder().Gather(copies, places, 0);
  rows = Where(Along(Less(places, Length(copies, 0)), rows.shape(), 0), rows, 0);
  if (!call.Has("probabilities")) return rows;
  const Value weights = call.value("probabilities", rows.dtype());
  rows = call.CheckedReshape(rows, Joined(weights.shape(), {rows.dim(1)}));
  return Sum(rows * Spread(weights, rows.shape(), {2}), {1});
}

// The one tensor of a list.
Checked<Value> ReadOnly(const LoweringCall& call, std::string_view name, int rank) {
  const Abstracts types = FGC_TRY(call.Tensors(name));
  if (types.size() != 1 || types[0].rank() != rank) {
    return call.Unsupported("tensors that are not one group of rows and one stack of matrices");
  }
  return call.argument(name).slots[0];
}

// `group_ends` says where each matrix's rows end.
Decomposed GroupedProduct(LoweringCall& call) {
  Builder& b = call.builder();
  FGC_TRY(RefuseArguments(call, {"scale", "offset", "antiquant_scale", "antiquant_offset"}));
  if (FGC_TRY(call.Integer("group_type")) != 0 || FGC_TRY(call.Flag("transpose_a")) || !call.Has("group_ends")) {
    return call.Unsupported("groups that are not rows");
  }
  Value x = FGC_TRY(ReadOnly(call, "x", 2));
  Value matrices = FGC_TRY(ReadOnly(call, "weight", 3));
  FGC_TRY(call.Expect(IsFloat(x.dtype()) && matrices.dtype() == x.dtype(), "weight", "floats, of the dtype of `x`"));
  if (FGC_TRY(call.Flag("transpose_b"))) matrices = MoveAxis(matrices, 1, 2);
  call.MatchDims(x, 1, matrices, 1, Code::kContractionMismatch);
  const Shape of_bias{matrices.dim(0), matrices.dim(2)};
  const Value biases =
      call.Has("bias") ? call.CheckedReshape(Cast(FGC_TRY(ReadOnly(call, "bias", 2)), x.dtype()), of_bias) : Value();
  const Value given = call.CheckedReshape(FGC_TRY(call.ReadVector("group_ends")), {matrices.dim(0)});
  const Value ends =
      b.Scan(OpKind::kMax, Cast(call.CheckedIndices(given, ToDim(Length(x, 0) + 1), false), DType::kI64));
  const Values start{b.Full(x.dtype(), {x.dim(0), matrices.dim(2)}, 0), b.Index(0)};
  const Value y = b.For(Length(ends, 0), start, [&](Value group, const Values& carried) -> Values {
    const Value end = Row(ends, 0, group);
    Value rows =
        b.Contract(b.SliceAxis(x, 0, carried[1], ToDim(end - carried[1])), {0, 2}, Row(matrices, 0, group), {2, 1}, 2);
    if (biases.valid()) rows = rows + Along(Row(biases, 0, group), rows.shape(), 1);
    return {b.Update(carried[0], rows, {carried[1], b.Index(0)}), end};
  })[0];
  return Values{y};
}

}  // namespace

Operators ExpertOperators() {
  return {
      Decomposition("MoeTokenPermute", "tokens: tensor[2], choices: int[1..2], most=none, padded_mode=false", Permute),
      DecompositionInF32(
          "MoeTokenUnpermute",
          "copies: float[2], places: int[1], probabilities: float[2]=none, padded_mode=false, restore_shape=none",
          Unpermute),
      Decomposition("GroupedMatmul",
                    "x, weight, bias=none, scale=none, offset=none, antiquant_scale=none, antiquant_offset=none, "
                    "group_ends=none, "
                    "split_item=0, group_type=-1, transpose_a=false, transpose_b=false",
                    GroupedProduct),
  };
}

}  // namespace fgc
