// Distances between all pairs of points, each beside its gradient.
#include <cmath>

#include "compiler/math/composites.h"
#include "compiler/ops/decomposition.h"
#include "compiler/primitives/families.h"
#include "compiler/primitives/indices.h"

namespace fgc {
namespace {

// As [..., points of x, points of y, coordinates].
Value Differences(const LoweringCall& call, Value x, Value y) {
  call.MatchDims(x, -1, y, -1);
  const Values both = call.BroadcastTogether({Unsqueeze(x, x.rank() - 1), Unsqueeze(y, y.rank() - 2)});
  return both[0] - both[1];
}

Value Lengths(Value differences, double p) { return Norm(differences, p, {differences.rank() - 1}); }

// The gradient of the first points, from that of every distance.
Value FirstPointsGradient(Value differences, double p, Value dy) {
  const int last = differences.rank() - 1;
  const Value lengths = Spread(Lengths(differences, p), differences.shape(), {last});
  const Value shares = Abs(differences) / lengths;
  const Value sizes =
      std::isinf(p) ? Cast(Equal(shares, 1), dy.dtype()) : Power(shares, dy.builder().Scalar(dy.dtype(), p - 1));
  const Value slopes = Where(Equal(differences, 0), 0, (p == 0 ? 0 : 1) * Sign(differences) * sizes);
  return Sum(slopes * Spread(dy, differences.shape(), {last}), {last - 1});
}

Decomposed Cdist(LoweringCall& call) {
  return Lengths(Differences(call, call.value("x"), call.value("y")), FGC_TRY(call.Real("p")));
}

Decomposed CdistGrad(LoweringCall& call) {
  const Value differences = Differences(call, call.value("x"), call.value("y"));
  const Value dy = FGC_TRY(call.Shaped("dy", Dims(differences, 0, differences.rank() - 1)));
  return SumToShape(FirstPointsGradient(differences, FGC_TRY(call.Real("p")), dy), call.value("x").shape());
}

// For each pair of n points, its place among the pairs above the diagonal, or else `otherwise`.
Value PairNumbers(Value n, Value otherwise) {
  const Shape square(2, ToDim(n));
  const Value i = Positions(n.builder(), square, 0);
  const Value j = Positions(n.builder(), square, 1);
  return Where(Less(i, j), i * (2 * n - i - 1) / 2 + j - i - 1, otherwise);
}

Value PairCount(Value n) { return n * (n - 1) / 2; }

Decomposed Pdist(LoweringCall& call) {
  const Value x = call.value("x");
  const int rows = x.rank() - 2;
  const Value n = Length(x, rows);
  const Value room = call.builder().Full(x.dtype(), Joined(Dims(x, 0, rows), {ToDim(PairCount(n) + 1)}), 0);
  const Value all = Lengths(Differences(call, x, x), FGC_TRY(call.Real("p")));
  return Head(ScatterAxis(room, PairNumbers(n, PairCount(n)), all, rows, std::nullopt), rows, ToDim(PairCount(n)));
}

Decomposed PdistGrad(LoweringCall& call) {
  Builder& b = call.builder();
  const Value x = call.value("x");
  const int rows = x.rank() - 2;
  const Value n = Length(x, rows);
  const Value dy = FGC_TRY(call.Shaped("dy", Joined(Dims(x, 0, rows), {ToDim(PairCount(n))})));
  const Value upper =
      b.Gather(PadAxis(dy, rows, b.Index(0), ToDim(PairCount(n) + 1)), PairNumbers(n, PairCount(n)), rows);
  return FirstPointsGradient(Differences(call, x, x), FGC_TRY(call.Real("p")), upper + MoveAxis(upper, rows, rows + 1));
}

}  // namespace

Operators DistanceOperators() {
  return {
      DecompositionInF32("Cdist", "x: float[2..], y: x[2..], p=2.0", Cdist),
      DecompositionInF32("CdistGrad", "dy: float, x: dy[2..], y: dy[2..], distances, p=2.0", CdistGrad),
      DecompositionInF32("Pdist", "x: float[2..], p=2.0", Pdist),
      DecompositionInF32("PdistGrad", "dy: float, x: dy[2..], distances, p=2.0", PdistGrad),
  };
}

}  // namespace fgc
