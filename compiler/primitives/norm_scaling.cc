// Primitives that scale a gradient or a step by the norms of whole tensors: clipping, LARS and AdaFactor.
#include <algorithm>

#include "compiler/math/mathematics.h"
#include "compiler/ops/decomposition.h"
#include "compiler/primitives/families.h"

namespace fgc {
namespace {

// It gives float32 for halves too.
Decomposed ClipByNorm(LoweringCall& call) {
  const Value x = call.value("x", Promote(call["x"].dtype(), DType::kF32));
  Ints axes = FGC_TRY(call.AxisList("axis", x.rank()));
  if (axes.empty()) axes = Axes(x.rank());
  const Value limit = call.BroadcastLike("limit", x);
  return x * limit / Max(Spread(Sqrt(Sum(Square(x), axes)), x.shape(), axes), limit);
}

Decomposed SumsOfSquares(LoweringCall& call) {
  return Values{Sum(Square(call.value("x"))), Sum(Square(call.value("y")))};
}

// Gives the gradient that another optimizer then takes. With `use_clip`, that one's rate is an upper limit.
Decomposed Lars(LoweringCall& call) {
  const Value weight = call.value("weight");
  const auto scalar = [&](std::string_view name) { return call.ReadScalar(name, weight.dtype()); };
  const Value size = Sqrt(FGC_TRY(scalar("weight_squares")));
  const Value decay = FGC_TRY(scalar("decay"));
  Value rate = FGC_TRY(call.Real("hyperpara")) * size /
               (Sqrt(FGC_TRY(scalar("gradient_squares"))) + decay * size + FGC_TRY(call.Real("epsilon")));
  if (FGC_TRY(call.Flag("use_clip"))) rate = Min(rate / FGC_TRY(scalar("lr")), 1);
  return rate * (call.BroadcastLike("gradient", weight) + decay * weight);
}

Value RootMeanSquare(Value x) { return Sqrt(Mean(Square(x), Axes(x.rank()))); }

// MindSpore keeps AdaFactor's divisors at least this large.
constexpr double kLeastDivisor = 1e-30;

// Moves a running mean towards the sample, and gives it before it is rounded to the state's dtype.
Checked<Value> Track(LoweringCall& call, std::string_view name, std::string_view decay, Value sample,
                     std::optional<double> least = std::nullopt) {
  const Value kept = FGC_TRY(call.ReadScalar(decay, sample.dtype()));
  Value next = Cast(FGC_TRY(call.Shaped(name, sample.shape())), sample.dtype()) * kept + sample * (1 - kept);
  if (least) next = Max(next, *least);
  call.Write(name, next);
  return next;
}

// The root of each element's running mean square. A matrix keeps only the means of its rows and of its columns.
Checked<Value> TrackSpread(LoweringCall& call, Value squares) {
  if (squares.rank() < 2) return Sqrt(FGC_TRY(Track(call, "square", "beta2", squares, kLeastDivisor)));
  const Ints across{squares.rank() - 1};
  const Ints down{squares.rank() - 2};
  const Value rows = FGC_TRY(Track(call, "rows", "beta2", Mean(squares, across)));
  const Value columns = FGC_TRY(Track(call, "columns", "beta2", Mean(squares, down), kLeastDivisor));
  const Value shares = rows / Spread(Max(Mean(rows, down), kLeastDivisor), rows.shape(), down);
  return Max(Spread(Sqrt(shares), squares.shape(), across) * Spread(Sqrt(columns), squares.shape(), down),
             kLeastDivisor);
}

// A tensor of two elements, or a tuple of two numbers.
Checked<Values> ReadPair(const LoweringCall& call, std::string_view name, DType dtype) {
  Builder& b = call.builder();
  const Abstracts& items = call[name].items();
  const auto is_number = [](const Abstract& item) { return item.is(Abstract::Kind::kNumber); };
  const bool numbers =
      call[name].is(Abstract::Kind::kTuple) && items.size() == 2 && std::ranges::all_of(items, is_number);
  const Value pair =
      numbers ? Vector(b, call.argument(name).slots, dtype) : Cast(FGC_TRY(call.Shaped(name, {2})), dtype);
  return Values{Row(pair, 0, b.Index(0)), Row(pair, 0, b.Index(1))};
}

Decomposed AdaFactor(LoweringCall& call) {
  const Value weight = call.value("weight");
  const auto scalar = [&](std::string_view name) { return call.ReadScalar(name, weight.dtype()); };
  const Values epsilons = FGC_TRY(ReadPair(call, "epsilons", weight.dtype()));
  const Value gradient = call.BroadcastLike("gradient", weight);
  const Value direction = gradient / FGC_TRY(TrackSpread(call, Square(gradient) + epsilons[0]));
  Value rate = FGC_TRY(scalar("lr"));
  if (FGC_TRY(call.Flag("enable_scale_parameter"))) rate = rate * Max(RootMeanSquare(weight), epsilons[1]);
  Value change = direction * (rate / Max(RootMeanSquare(direction) / FGC_TRY(scalar("limit")), 1));
  if (FGC_TRY(call.Flag("enable_first_moment"))) change = FGC_TRY(Track(call, "m", "beta1", change));
  if (FGC_TRY(call.Flag("enable_weight_decay"))) change = change + weight * FGC_TRY(scalar("decay")) * rate;
  call.Write("weight", weight - change);
  return call.builder().Full(call["weight"].dtype(), weight.shape(), 0);  // MindSpore's result is only a placeholder.
}

}  // namespace

Operators NormScalingOperators() {
  return {
      Decomposition("ClipByNorm", "x: float, limit: value, axis=()", ClipByNorm),
      DecompositionInF32("SquareSumAll", "x: float, y: x", SumsOfSquares),
      DecompositionInF32(
          "LARSUpdate",
          "weight: float, gradient: float, weight_squares: value, gradient_squares: value, decay: value, lr: "
          "value, epsilon=1e-5, hyperpara=0.001, use_clip=false",
          Lars),
      DecompositionInF32(
          "FusedAdaFactor",
          "epsilons, limit: value, beta1: value, beta2: value, decay: value, lr: value, gradient: float, "
          "&weight: float, &m: float, &rows: float, &columns: float, &square: float, "
          "enable_scale_parameter=false, enable_first_moment=false, enable_weight_decay=false",
          AdaFactor),
  };
}

}  // namespace fgc
