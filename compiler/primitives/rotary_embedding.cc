// Rotary position embedding, which turns pairs of features by angles that depend on the position, with its gradient.
#include "compiler/ops/decomposition.h"
#include "compiler/primitives/families.h"
#include "compiler/primitives/indices.h"

namespace fgc {
namespace {

// Each pair turned by a right angle. A feature pairs with the one half the width away, or in mode 1 with its neighbour.
Checked<Value> QuarterTurn(const LoweringCall& call, Value x) {
  Builder& b = call.builder();
  const int mode = FGC_TRY(call.Enum("mode", {"half", "interleaved"}));
  const int last = x.rank() - 1;
  const Dim half = ToDim(Length(x, last) / 2);
  const Value pairs = call.CheckedReshape(x, Joined(Dims(x, 0, last), mode == 0 ? Shape{2, half} : Shape{half, 2}));
  return Reshape(Stack({-Row(pairs, last + mode, b.Index(1)), Row(pairs, last + mode, b.Index(0))}, last + mode),
                 x.shape());
}

Decomposed Rotate(LoweringCall& call) {
  const Value x = call.value("x");
  return x * call.BroadcastLike("cos", x) + FGC_TRY(QuarterTurn(call, x)) * call.BroadcastLike("sin", x);
}

// Of x, the cosines and the sines. The last two are zeros unless it is given x.
Decomposed RotateGrad(LoweringCall& call) {
  const Value dy = call.value("dy");
  const Value x = call.Has("x") ? FGC_TRY(call.Shaped("x", dy.shape())) : call.builder().Zeros(dy.type());
  return Values{dy * call.BroadcastLike("cos", dy) - FGC_TRY(QuarterTurn(call, dy * call.BroadcastLike("sin", dy))),
                SumToShape(dy * x, call.value("cos").shape()),
                SumToShape(dy * FGC_TRY(QuarterTurn(call, x)), call.value("sin").shape())};
}

}  // namespace

Operators RotaryEmbeddingOperators() {
  return {
      DecompositionInF32("RotaryPositionEmbedding", "x: float[1..], cos: float, sin: float, mode=0", Rotate),
      DecompositionInF32("RotaryPositionEmbeddingGrad", "dy: float[4], cos: dy[4], sin: dy[4], x: dy=none, mode=0",
                         RotateGrad),
  };
}

}  // namespace fgc
