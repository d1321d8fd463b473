// Primitives that turn a sequence model's scores into text.
#include "compiler/math/mathematics.h"
#include "compiler/ops/decomposition.h"
#include "compiler/primitives/families.h"

namespace fgc {
namespace {

using enum OpKind;

// Takes the best class at each time, and drops blanks, which are the last class. Gives the labels as a sparse tensor of
// [batch, longest], and minus each row's total score.
Decomposed GreedyCtc(LoweringCall& call) {
  Builder& b = call.builder();
  const Value x = MoveAxis(call.value("x"), 0, 1);
  const Shape shape = Dims(x, 0, 2);
  const Value lengths =
      call.CheckedIndices(FGC_TRY(call.Shaped("lengths", {x.dim(0)})), ToDim(Length(x, 1) + 1), false);
  const Value is_live = Less(Positions(b, shape, 1), Along(Cast(lengths, DType::kI64), shape, 0));
  const Value best = PositionOfExtreme(kMax, x, 2);
  Value is_label = is_live & NotEqual(best, Length(x, 2) - 1);
  if (FGC_TRY(call.Flag("merge_repeated"))) {
    is_label = is_label & NotEqual(best, PadAxis(best, 1, b.Index(1), shape[1], -1));
  }
  const Value counts = b.Scan(kAdd, Cast(is_label, DType::kI64));
  const Value found = TrueIndices(is_label);
  return Values{Stack({found / Length(x, 1), b.Gather(Flatten(counts), found, 0) - 1}, 1),
                b.Gather(Flatten(best), found, 0),
                Vector(b, {Length(x, 0), Max(Reduce(kMax, counts, {0, 1}), 0)}, DType::kI64),
                Unsqueeze(-Sum(Where(is_live, Reduce(kMax, x, {2}), 0), {1}), 1)};
}

// Gives the least score to each token that would complete an n-gram which its beam already holds.
Decomposed BanRepeatedNGrams(LoweringCall& call) {
  Builder& b = call.builder();
  const Value scores = call.value("scores");
  const Value tokens =
      call.CheckedReshape(call.value("tokens", DType::kI64), Replaced(scores.shape(), 2, call.value("tokens").dim(2)));
  const Value before = b.Index(FGC_TRY(call.Positive("ngram_size")) - 1);
  // For each token, the ones before it are compared with the last of the beam.
  const Shape pairs = Joined(tokens.shape(), {ToDim(Min(before, Length(tokens, 2)))});
  const Value back = Positions(b, Shape(pairs.begin() + 2, pairs.end()), 1) + 1;
  const Value place = Positions(b, back.shape(), 0);
  const Value alike = Equal(b.Gather(tokens, place - back, 2), b.Gather(tokens, Length(tokens, 2) - back, 2));
  const Value repeats = Reduce(kAnd, alike, {3}) & LessEqual(before, Positions(b, tokens.shape(), 2));
  const Value ids = call.CheckedIndices(Where(repeats, tokens, 0), scores.dim(2), false);
  const Value bans = ScatterFlat(b.Full(DType::kI32, scores.shape(), 0), FlatIndices(scores.shape(), ids, 2),
                                 Cast(repeats, DType::kI32), kMax);
  return Where(Equal(bans, 0), scores, -LargestFinite(scores.dtype()));
}

}  // namespace

Operators DecodingOperators() {
  return {
      DecompositionInF32("CTCGreedyDecoder", "x: float[3], lengths: int[1], merge_repeated=true", GreedyCtc),
      Decomposition("NoRepeatNGram", "tokens: int[3], scores: float[3], ngram_size=1", BanRepeatedNGrams),
  };
}

}  // namespace fgc
