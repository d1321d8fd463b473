#include "compiler/primitives/draws.h"

#include <cmath>
#include <numbers>

#include "compiler/math/composites.h"
#include "compiler/primitives/annotations.h"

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

bool IsGivenGenerator(const Call& call) {
  return call.Has("seed") && call.Has("offset") && call["seed"].is(Abstract::Kind::kTensor) &&
         call["offset"].is(Abstract::Kind::kTensor);
}

}  // namespace

Operator Drawing(std::string_view name, const char* signature, DecompositionRule rule) {
  Operator definition = Decomposition(name, signature, std::move(rule));
  definition.draws = true;
  return definition;
}

Draw::Draw(const LoweringCall& call) {
  Builder& b = call.builder();
  Value& generator = call.value_lowering().memory().at({MemoryLocation::Kind::kGenerator});
  const Value seed = Row(generator, 0, b.Index(0));
  if (IsGivenGenerator(call)) {
    const auto word = [&](std::string_view name) { return *call.ReadScalar(name, DType::kU64); };
    key_ = SplitMix(SplitMix(SplitMix(seed, Word(b, 1)), word("seed")), word("offset"));
    return;
  }
  const Value draw = Row(generator, 0, b.Index(1));
  generator = Vector(b, {seed, draw + 1}, DType::kU64);
  const std::optional<uint64_t> own = OwnSeed(call);
  key_ = SplitMix(SplitMix(own ? Word(b, *own) : seed, Word(b, 0)), draw);
}

// The rounds are counted down from the top, where no element's index lies.
Draw Draw::Round(Value round) const {
  Draw next = *this;
  next.key_ = SplitMix(key_, Cast(-2 - round, DType::kU64));
  return next;
}

Value Draw::Bits(const Shape& shape) const {
  Builder& b = key_.builder();
  return SplitMix(key_, Reshape(b.Iota(DType::kU64, ToDim(b.Size(shape))), shape));
}

Value Draw::Uniform(const Shape& shape) const {
  constexpr int kBits = 23;
  return (Cast(Cast(Binary(kShr, Bits(shape), 64 - kBits), DType::kI32), DType::kF32) + 0.5) * std::ldexp(1.0, -kBits);
}

Value Draw::Normal(const Shape& shape) const { return std::numbers::sqrt2 * ErfInverse(2 * Uniform(shape) - 1); }

Value Draw::Integers(const Shape& shape, Value least, Value end) const {
  return least + Cast(Bits(shape) % Cast(end - least, DType::kU64), DType::kI64);
}

Value Draw::Permutation(Dim length) const { return key_.builder().Sort(Bits({length}), length, false); }

Checked<double> ReadShareKept(const Call& call) {
  const std::string_view name = call.Has("p") ? "p" : "keep_prob";
  const double share = FGC_TRY(call.Real(name));
  FGC_TRY(call.Expect(share >= 0 && share <= 1, name, "between 0 and 1"));
  if (!FGC_TRY(call.FlagOr("training", true))) return 1.0;
  return call.Has("p") ? 1 - share : share;
}

}  // namespace fgc
