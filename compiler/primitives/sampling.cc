// Random choices: of classes by their weights, of orders, and of a mask's elements.
#include <cmath>

#include "compiler/math/composites.h"
#include "compiler/primitives/draws.h"
#include "compiler/primitives/families.h"

namespace fgc {
namespace {

using enum OpKind;

// A sample is the number of classes whose running total it passes.
Value WithReplacement(const Draw& draw, Value weights, Dim count) {
  const int last = weights.rank() - 1;
  const Shape shape = Replaced(weights.shape(), last, count);
  const Value totals = weights.builder().Scan(kAdd, weights);
  const Value marks = draw.Uniform(shape) * Spread(Reduce(kMax, totals, {last}), shape, {last});
  const Shape pairs = Joined(shape, {weights.dim(last)});
  const Value passed = Less(Spread(totals, pairs, {last}), Spread(marks, pairs, {last + 1}));
  return Sum(Cast(passed, DType::kI32), {last + 1});
}

// When each class would first be drawn, if draws came at random times. The earliest are a sample without replacement.
Value FirstArrivals(const Draw& draw, Value weights) { return -Log(draw.Uniform(weights.shape())) / weights; }

Value Earliest(const LoweringCall& call, Value arrivals, Dim count) {
  const Values counts{call.builder().Extent(count), Length(arrivals, -1)};
  call.Require(LessEqual(counts[0], counts[1]), Code::kExtentMismatch, "cannot take $0 different classes of $1",
               counts);
  return call.builder().Sort(arrivals, count, false);
}

Decomposed Sample(LoweringCall& call, Value weights) {
  const Dim count = call.CheckedShape({FGC_TRY(call.ReadSize(call.Has("numsamples") ? "numsamples" : "count"))})[0];
  const Draw draw(call);
  const Value classes = FGC_TRY(call.FlagOr("replacement", true)) ? WithReplacement(draw, weights, count)
                                                                  : Earliest(call, FirstArrivals(draw, weights), count);
  return Cast(classes, FGC_TRY(call.ElementType("dtype")));
}

Decomposed Multinomial(LoweringCall& call) {
  const Value weights = call.value("x", DType::kF32);
  call.Require(All(LessEqual(0, weights) & IsFiniteFloat(weights)) & All(Less(0, Sum(weights, {weights.rank() - 1}))),
               Code::kBadArgument, "needs weights that are finite, not negative, and not all 0");
  return Sample(call, weights);
}

Decomposed RandomPermutation(LoweringCall& call) {
  return Cast(Draw(call).Permutation(call.CheckedShape({FGC_TRY(call.ReadSize("n"))})[0]),
              FGC_TRY(call.ElementTypeOr("dtype", DType::kI64)));
}

Decomposed PaddedPermutation(LoweringCall& call) {
  const Value order = FGC_TRY(RandomPermutation(call)).value;
  const Value length = call.builder().Index(FGC_TRY(call.Positive("max_length")));
  call.Require(LessEqual(Length(order, 0), length), Code::kExtentMismatch,
               "cannot fit $0 numbers into a `max_length` of $1", {Length(order, 0), length});
  return PadAxis(order, 0, call.builder().Index(0), ToDim(length), FGC_TRY(call.Real("pad")));
}

Decomposed Shuffle(LoweringCall& call) {
  return call.builder().Gather(call.value("x"), Draw(call).Permutation(call.value("x").dim(0)), 0);
}

// The coordinates of up to `count` true elements, filled up with zeros, and which of the rows are real.
Decomposed ChooseFromMask(LoweringCall& call) {
  Builder& b = call.builder();
  const Value mask = Flatten(call.value("x"));
  const int64_t count = FGC_TRY(call.Positive("count"));
  const Value ranks = Where(mask, Draw(call).Uniform(mask.shape()), HUGE_VAL);
  const Value chosen = PadAxis(b.Sort(ranks, ToDim(Min(Length(mask, 0), b.Index(count))), false), 0, b.Index(0), count);
  const Value is_real = Less(b.Iota(DType::kI64, count), Sum(Cast(mask, DType::kI64)));
  return Values{Cast(Stack(Coordinates(Where(is_real, chosen, 0), Lengths(call.value("x"))), 1), DType::kI32), is_real};
}

// Gives the candidates, and how often each true class and each candidate is expected among them.
DecompositionRule CandidateSampler(bool is_log_uniform) {
  return [=](LoweringCall& call) -> Decomposed {
    Builder& b = call.builder();
    const int64_t range = FGC_TRY(call.Positive("range_max"));
    const int64_t count = FGC_TRY(call.Positive("num_sampled"));
    const auto size = static_cast<double>(range);
    const auto chance = [&](Value classes) {
      if (!is_log_uniform) return b.Full(DType::kF32, classes.shape(), 1 / size);
      return Log1p(1 / (Cast(classes, DType::kF32) + 1)) / std::log1p(size);
    };
    const Value truths = call.value("x");
    const Draw draw(call);
    if (!FGC_TRY(call.Flag("unique"))) {
      const Value share = Cast(draw.Uniform({count}), DType::kF64);
      const Value sampled =
          Cast(Min(is_log_uniform ? Expm1(share * std::log1p(size)) : share * size, size - 1), truths.dtype());
      return Values{sampled, chance(truths) * static_cast<double>(count), chance(sampled) * static_cast<double>(count)};
    }
    Value arrivals = FirstArrivals(draw, chance(b.Iota(DType::kI64, range)));
    if (FGC_TRY(call.Flag("remove_accidental_hits"))) {
      const Value late = b.Full(DType::kF32, truths.shape(), HUGE_VAL);
      arrivals = ScatterFlat(arrivals, truths, Where(Less(truths, size), late, 0), kMax);
    }
    const Value sampled = Earliest(call, arrivals, count);
    const Value duration = Reduce(kMax, b.Gather(arrivals, sampled, 0), {0});
    const auto expected = [&](Value classes) {
      return is_log_uniform ? -Expm1(-duration * chance(classes)) : chance(classes) * static_cast<double>(count);
    };
    return Values{Cast(sampled, truths.dtype()), expected(truths), expected(sampled)};
  };
}

// Where a candidate is a true class: the row, the candidate's position, and a score that rules it out.
Decomposed AccidentalHits(LoweringCall& call) {
  const Value truths = call.value("x");
  const Value sampled = call.value("sampled");
  const Shape shape = Joined(truths.shape(), sampled.shape());
  const Value hits = TrueIndices(Equal(Spread(truths, shape, {2}), Along(sampled, shape, 2)));
  const Values places = Coordinates(hits, Joined(Lengths(truths), Lengths(sampled)));
  return Values{Cast(places[0], truths.dtype()), Cast(places[2], truths.dtype()),
                call.builder().Full(DType::kF32, hits.shape(), -LargestFinite(DType::kF32))};
}

}  // namespace

Operators SamplingOperators() {
  constexpr const char* kCandidates = "x: int[2], num_sampled, unique, range_max, remove_accidental_hits=false";
  return {
      Drawing("Multinomial", "x: numeric[1..2], count, dtype=i32", Multinomial),
      Drawing("MultinomialExt", "x: numeric[1..2], count, replacement, seed, offset, dtype=i64", Multinomial),
      Drawing("MultinomialWithReplacement",
              "x: numeric[1..2], own_seed, own_offset, numsamples, replacement=false, dtype=i64", Multinomial),
      Drawing("RandomCategorical", "x: float[2], count, seed=0, dtype=i64",
              [](LoweringCall& call) { return Sample(call, Softmax(call.value("x", DType::kF32), 1)); }),
      Drawing("RandpermV2", "n, seed=0, own_offset=0, dtype=i64", RandomPermutation),
      Drawing("RandpermExt", "n, seed, offset, dtype=none", RandomPermutation),
      Drawing("Randperm", "n, max_length=1, pad=-1, dtype=i32", PaddedPermutation),
      Drawing("RandomShuffle", "x: tensor[1..]", Shuffle),
      Drawing("RandomChoiceWithMask", "x: bool[1..], count=256", ChooseFromMask),
      Drawing("UniformCandidateSampler", kCandidates, CandidateSampler(false)),
      Drawing("LogUniformCandidateSampler", kCandidates, CandidateSampler(true)),
      Decomposition("ComputeAccidentalHits", "x: int[2], sampled: x[1]", AccidentalHits),
  };
}

}  // namespace fgc
