// Primitives that make complex tensors, or take them apart. complex_forms.cc extends the others to them.
#include "compiler/ops/pointwise.h"
#include "compiler/primitives/families.h"

namespace fgc {
namespace {

Complex Given(const LoweringCall& call) { return call.parts("x", PartType(call["x"].dtype())); }

Decomposed FromParts(LoweringCall& call) {
  const Values parts = call.BroadcastTogether({call.value("re"), call.value("im")});
  return Cast(Complex::Of(parts), PartType(ComplexType(call["re"].dtype())));
}

Decomposed Polar(LoweringCall& call) {
  const DType dtype = PartType(ComplexType(call["modulus"].dtype()));
  const Values parts = call.BroadcastTogether({call.value("modulus", dtype), call.value("angle", dtype)});
  return Turn(parts[1]) * parts[0];
}

Decomposed ConjugateTranspose(LoweringCall& call) {
  const Ints order = FGC_TRY(call.AxisList("order", call["x"].rank()));
  FGC_TRY(call.Expect(std::ssize(order) == call["x"].rank(), "order", "as long as the rank of `x`"));
  return Conjugate(Given(call)).Map([&](Value part) { return call.builder().Transpose(part, order); });
}

}  // namespace

Operators ComplexNumberOperators() {
  return Joined({Decomposition("Complex", "re: float, im: re", FromParts),
                 Decomposition("Polar", "modulus: float, angle: modulus", Polar)},
                TakingComplex({
                    Decomposition("Real", "x: tensor", [](LoweringCall& call) { return Given(call).re; }),
                    Decomposition("Imag", "x: tensor", [](LoweringCall& call) { return Given(call).Filled().im; }),
                    Decomposition("Conj", "x: tensor", [](LoweringCall& call) { return Conjugate(Given(call)); }),
                    Decomposition("Angle", "x: float", [](LoweringCall& call) { return Argument(Given(call)); }),
                    Decomposition("ComplexAbs", "x: float", [](LoweringCall& call) { return Modulus(Given(call)); }),
                    Decomposition("ConjugateTranspose", "x: tensor, order", ConjugateTranspose),
                }));
}

}  // namespace fgc
