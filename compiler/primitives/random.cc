// Random operators. Each element is a hash of the seed, the number of the draw and the element's index, so the results
// do not depend on how the work is divided.
#include <cmath>
#include <numbers>

#include "compiler/math/composites.h"
#include "compiler/ops/decomposition.h"
#include "compiler/primitives/annotations.h"
#include "compiler/primitives/families.h"

namespace fgc {
namespace {

using enum OpKind;

Value Word(Builder& b, uint64_t bits) {
  return b.Constant(Tensor::IntegerScalar(DType::kU64, static_cast<int64_t>(bits)));
}

// Output number `count` of SplitMix64 (Steele, Lea and Flood, 2014), started at `state`.
Value SplitMix(Value state, Value count) {
  Builder& b = state.builder();
  Value z = state + (count + 1) * Word(b, 0x9E3779B97F4A7C15);
  z = (z ^ Binary(kShr, z, 30)) * Word(b, 0xBF58476D1CE4E5B9);
  z = (z ^ Binary(kShr, z, 27)) * Word(b, 0x94D049BB133111EB);
  return z ^ Binary(kShr, z, 31);
}

// The seeds that the operator was given, as one word, if they are to take the place of the generator's. As in
// MindSpore, zeros stand for none.
std::optional<uint64_t> OwnSeed(const LoweringCall& call) {
  constexpr uint64_t kOddMultiplier = 0xD1342543DE82EF95;
  const Attributes& attributes = call.module().ops[call.id()].attributes;
  uint64_t word = 0;
  for (const char* name : {"seed", "seed2", "Seed0", "Seed1"}) {
    const auto attribute = attributes.find(name);
    const int64_t* seed = attribute != attributes.end() ? attribute->second.As<int64_t>() : nullptr;
    Checked<int64_t> given = call.Has(name) ? call.Integer(name) : Checked<int64_t>(seed != nullptr ? *seed : 0);
    word = word * kOddMultiplier + static_cast<uint64_t>(given.ok() ? *given : 0);
  }
  return word != 0 && attributes.contains(annotation::kOwnSeeds) ? std::optional(word) : std::nullopt;
}

Value DrawBits(LoweringCall& call, const Shape& shape) {
  Builder& b = call.builder();
  Value& generator = call.value_lowering().memory().at({MemoryLocation::Kind::kGenerator});
  const Value seed = Row(generator, 0, b.Index(0));
  const Value draw = Row(generator, 0, b.Index(1));
  generator = Vector(b, {seed, draw + 1}, DType::kU64);
  const std::optional<uint64_t> own = OwnSeed(call);
  return SplitMix(SplitMix(SplitMix(own ? Word(b, *own) : seed, Word(b, 0)), draw),
                  Reshape(b.Iota(DType::kU64, ToDim(b.Size(shape))), shape));
}

// Strictly between 0 and 1.
Value DrawUniform(LoweringCall& call, const Shape& shape) {
  constexpr int kBits = 23;
  return (Cast(Cast(Binary(kShr, DrawBits(call, shape), 64 - kBits), DType::kI32), DType::kF32) + 0.5) *
         std::ldexp(1.0, -kBits);
}

// Each takes a uniform value to the one that has that share of the distribution below it.
Value Uniform(Value share) { return share; }
Value Normal(Value share) { return std::numbers::sqrt2 * ErfInverse(2 * share - 1); }
Value NormalWithinTwoDeviations(Value share) {
  return std::numbers::sqrt2 * ErfInverse((2 * share - 1) * std::erf(std::numbers::sqrt2));
}
Value Laplace(Value share) { return Where(Less(share, 0.5), Log(2 * share), -Log(2 - 2 * share)); }

Operator Drawing(std::string_view name, const char* signature, DecompositionRule rule) {
  return Decomposition(name, signature, std::move(rule), Operator::Role::kDraws);
}

Operator Distribution(std::string_view name, Value (*quantile)(Value)) {
  return Drawing(name, "shape, dtype=f32", [=](LoweringCall& call) -> Decomposed {
    return Cast(quantile(DrawUniform(call, FGC_TRY(call.ReadShape("shape")))), FGC_TRY(call.ElementType("dtype")));
  });
}

Decomposed UniformInt(LoweringCall& call) {
  const Value least = FGC_TRY(call.ReadScalar("least", DType::kI64));
  const Value end = FGC_TRY(call.ReadScalar("end", DType::kI64));
  call.Require(Less(least, end), Code::kBadArgument, "is given the empty range from $0 to $1", {least, end});
  const Value bits = DrawBits(call, FGC_TRY(call.ReadShape("shape")));
  return Cast(least + Cast(bits % Cast(end - least, DType::kU64), DType::kI64), DType::kI32);
}

Decomposed Bernoulli(LoweringCall& call) {
  const Value shares = DrawUniform(call, call.value("x").shape());
  return Cast(Less(shares, call.BroadcastLike("p", shares)), call["x"].dtype());
}

Checked<Value> KeepScaled(const LoweringCall& call, Value x, Value kept) {
  const double share = FGC_TRY(call.Real("keep_prob"));
  FGC_TRY(call.Expect(share >= 0 && share <= 1, "keep_prob", "between 0 and 1"));
  return Cast(Where(kept, Cast(x, Promote(x.dtype(), DType::kF32)) / share, 0), x.dtype());
}

// Drops elements, or with `whole_axes` the blocks over that many last axes. Gives the result and the mask.
DecompositionRule Dropout(int whole_axes) {
  return [=](LoweringCall& call) -> Decomposed {
    const Value x = call.value("x");
    const Ints block = AxisRange(x.rank() - whole_axes, x.rank());
    const Value shares = DrawUniform(call, Dims(x, 0, x.rank() - whole_axes));
    const double share = FGC_TRY(call.Real("keep_prob"));
    const Value kept =
        share == 1 ? call.builder().Full(DType::kBool, x.shape(), 1) : Spread(Less(shares, share), x.shape(), block);
    return Values{FGC_TRY(KeepScaled(call, x, kept)), whole_axes == 0 ? Cast(kept, x.dtype()) : kept};
  };
}

Decomposed DropoutGrad(LoweringCall& call) {
  const Value dy = call.value("dy");
  return FGC_TRY(KeepScaled(call, dy, Cast(FGC_TRY(call.Shaped("mask", dy.shape())), DType::kBool)));
}

// With replacement: a sample is the number of classes whose running total it passes.
Decomposed Sample(LoweringCall& call, Value weights) {
  Builder& b = call.builder();
  const int last = weights.rank() - 1;
  const Shape shape = Replaced(weights.shape(), last, call.CheckedShape({FGC_TRY(call.ReadSize("count"))})[0]);
  const Value totals = b.Scan(kAdd, weights);
  const Value marks = DrawUniform(call, shape) * Spread(Reduce(kMax, totals, {last}), shape, {last});
  const Shape pairs = Joined(shape, {weights.dim(last)});
  const Value passed = Less(Spread(totals, pairs, {last}), Spread(marks, pairs, {last + 1}));
  return Cast(Sum(Cast(passed, DType::kI32), {last + 1}), FGC_TRY(call.ElementType("dtype")));
}

Value Permutation(LoweringCall& call, Dim length) {
  return call.builder().Sort(DrawBits(call, {length}), length, false);
}

Decomposed RandomPermutation(LoweringCall& call) {
  return Cast(Permutation(call, call.CheckedShape({FGC_TRY(call.ReadSize("n"))})[0]),
              FGC_TRY(call.ElementType("dtype")));
}

Decomposed Shuffle(LoweringCall& call) {
  return call.builder().Gather(call.value("x"), Permutation(call, call.value("x").dim(0)), 0);
}

}  // namespace

Operators RandomOperators() {
  return {
      Distribution("UniformReal", Uniform),
      Distribution("StandardNormal", Normal),
      Distribution("TruncatedNormal", NormalWithinTwoDeviations),
      Distribution("StandardLaplace", Laplace),
      Drawing("UniformInt", "shape, least, end", UniformInt),
      Drawing("Bernoulli", "x: tensor, p: value", Bernoulli),
      Drawing("Dropout", "x: float, keep_prob=0.5, Seed0=0, Seed1=0", Dropout(0)),
      Drawing("Dropout2D", "x: float[3..], keep_prob=0.5", Dropout(2)),
      Drawing("Dropout3D", "x: float[4..], keep_prob=0.5", Dropout(3)),
      Decomposition("DropoutGrad", "dy: float, mask: tensor, keep_prob=0.5", DropoutGrad),
      Drawing("Multinomial", "x: numeric[1..2], count, dtype=i32",
              [](LoweringCall& call) { return Sample(call, call.value("x", DType::kF32)); }),
      Drawing("RandomCategorical", "x: float[2], count, seed=0, dtype=i64",
              [](LoweringCall& call) { return Sample(call, Softmax(call.value("x", DType::kF32), 1)); }),
      Drawing("RandpermV2", "n, seed=0, offset=0, dtype=i64", RandomPermutation),
      Drawing("RandomShuffle", "x: tensor[1..]", Shuffle),
  };
}

}  // namespace fgc
