// Primitives that make tensors from shapes and numbers.
#include <numbers>

#include "compiler/math/mathematics.h"
#include "compiler/ops/pointwise.h"
#include "compiler/primitives/families.h"

namespace fgc {
namespace {

// The shape, the dtype and the value each come from the argument of that name, or else from `x` or the default.
Operator Filling(std::string_view name, const char* signature, double fallback) {
  return Decomposition(name, signature, [=](LoweringCall& call) -> Decomposed {
    DType dtype = DType::kF32;
    if (call.Has("value")) dtype = call["value"].dtype();
    if (call.Has("x")) dtype = call["x"].dtype();
    if (call.Has("dtype")) dtype = FGC_TRY(call.ElementType("dtype"));
    const Shape shape =
        call.Has("x") && !call.Has("shape") ? call.value("x").shape() : FGC_TRY(call.ReadShape("shape"));
    Builder& b = call.builder();
    return b.Broadcast(call.Has("value") ? FGC_TRY(call.ReadScalar("value", dtype)) : b.Scalar(dtype, fallback), shape,
                       {});
  });
}

Decomposed Range(LoweringCall& call) {
  const DType dtype = call.Has("dtype") ? FGC_TRY(call.ElementType("dtype"))
                                        : FGC_TRY(BroadcastAndPromote(call, {"start", "end", "step"})).dtype();
  const DType wide =
      IsFloat(FGC_TRY(BroadcastAndPromote(call, {"start", "end", "step"})).dtype()) ? DType::kF64 : DType::kI64;
  const Value start = FGC_TRY(call.ReadScalar("start", wide));
  const Value step = FGC_TRY(call.ReadScalar("step", wide));
  const Value span = FGC_TRY(call.ReadScalar("end", wide)) - start;
  call.Require(NotEqual(step, 0), Code::kDivisionByZero, "is given a step of zero");
  const Value count = step.splat() == 1.0 && wide == DType::kI64 ? span : Cast(-FloorDivide(-span, step), DType::kI64);
  return Cast(start + step * Cast(call.builder().Iota(DType::kI64, call.CheckedShape({Max(count, 0)})[0]), wide),
              dtype);
}

// In float64, from `start` to `end`.
Checked<Value> EvenlySpaced(const LoweringCall& call, std::string_view count_name) {
  const Value start = FGC_TRY(call.ReadScalar("start", DType::kF64));
  const Value end = FGC_TRY(call.ReadScalar("end", DType::kF64));
  const Value count = FGC_TRY(call.ReadSize(count_name));
  const Value share = Cast(call.builder().Iota(DType::kI64, call.CheckedShape({count})[0]), DType::kF64) /
                      Cast(Max(count - 1, 1), DType::kF64);
  return start * (1 - share) + end * share;
}

Decomposed LinSpace(LoweringCall& call) {
  const DType given = call["start"].dtype();
  return Cast(FGC_TRY(EvenlySpaced(call, "count")),
              FGC_TRY(call.ElementTypeOr("dtype", IsFloat(given) ? given : DType::kF32)));
}

Decomposed LogSpace(LoweringCall& call) {
  const Value powers = Binary(OpKind::kPow, FGC_TRY(call.Real("base")), FGC_TRY(EvenlySpaced(call, "steps")));
  return Cast(powers, FGC_TRY(call.ElementType("dtype")));
}

// A window for spectral analysis. `shape` is given each point's place in it, from 0 to 1. A periodic window is a
// symmetric one that is longer by a point, without its last.
Operator Window(std::string_view name, const char* signature, Checked<Value> (*shape)(const Call&, Value)) {
  return Decomposition(name, signature, [=](LoweringCall& call) -> Decomposed {
    const Value length = FGC_TRY(call.ReadSize("length"));
    const Value steps = Cast(FGC_TRY(call.Flag("periodic")) ? length : length - 1, DType::kF64);
    const Value places = Cast(call.builder().Iota(DType::kI64, call.CheckedShape({length})[0]), DType::kF64) / steps;
    return Cast(Where(Equal(length, 1), 1, FGC_TRY(shape(call, places))), FGC_TRY(call.ElementType("dtype")));
  });
}

Value Harmonic(int number, Value place) { return Cos(2 * std::numbers::pi * number * place); }

Checked<Value> Bartlett(const Call&, Value place) { return 1 - Abs(2 * place - 1); }
Checked<Value> Blackman(const Call&, Value place) {
  return 0.42 - 0.5 * Harmonic(1, place) + 0.08 * Harmonic(2, place);
}
Checked<Value> Hamming(const Call& call, Value place) {
  return FGC_TRY(call.Real("alpha")) - FGC_TRY(call.Real("beta")) * Harmonic(1, place);
}

Decomposed MachineEpsilon(LoweringCall& call) {
  return call.builder().Full(call["x"].dtype(), call.value("x").shape(), Epsilon(call["x"].dtype()));
}

// A class that is out of range leaves its row all off.
Decomposed OneHot(LoweringCall& call) {
  const Value classes = call.value("indices", DType::kI64);
  const int64_t axis = FGC_TRY(call.Axis("axis", classes.rank() + 1));
  const Shape shape = Inserted(classes.shape(), axis, call.CheckedShape({FGC_TRY(call.ReadSize("depth"))})[0]);
  const DType dtype = call["on"].dtype();
  return Where(Equal(Positions(call.builder(), shape, axis), Spread(classes, shape, {axis})),
               FGC_TRY(call.ReadScalar("on", dtype)), FGC_TRY(call.ReadScalar("off", dtype)));
}

}  // namespace

Operators CreationOperators() {
  constexpr const char* kOneHot = "indices: int, depth, on: value, off: value, axis=-1";
  return {
      Filling("Zeros", "shape, dtype=none", 0),
      Filling("Ones", "shape, dtype=none", 1),
      Filling("ZerosLike", "x: value", 0),
      Filling("OnesLike", "x: value", 1),
      Filling("ZerosLikeExt", "x: tensor, dtype=none", 0),
      Filling("OnesLikeExt", "x: tensor, dtype=none", 1),
      Filling("NewZeros", "x: tensor, shape, dtype=none", 0),
      Filling("NewOnes", "x: tensor, shape, dtype=none", 1),
      Filling("FillV2", "shape, value: value", 0),
      Filling("FillScalar", "shape, value: value, dtype=none", 0),
      Filling("FillTensor", "shape, value: value, dtype=none", 0),
      Filling("FullLike", "x: tensor, value: value, dtype=none", 0),
      Decomposition("Range", "start: value, end: value, step: value, maxlen=none", Range),
      Decomposition("Arange", "start: value, end: value, step: value, dtype=none", Range),
      Filling("NewFull", "x: tensor, shape, value: value, dtype=none", 0),
      // Memory that was never written would make results differ from run to run, so these are zeros.
      Filling("Empty", "shape, dtype=none, *placement", 0),
      Filling("EmptyLike", "x: tensor, dtype=none, *placement", 0),
      Filling("NewEmpty", "x: tensor, shape, dtype=none, *placement", 0),
      Decomposition("Eps", "x: float", MachineEpsilon),
      Decomposition("LinSpace", "start: value, end: value, count, dtype=none", LinSpace),
      Decomposition("LogSpace", "start: value, end: value, steps=10, base=10, dtype=f32", LogSpace),
      Window("BartlettWindow", "length, periodic=true, dtype=f32", Bartlett),
      Window("BlackmanWindow", "length, periodic=true, dtype=f32", Blackman),
      Window("HammingWindow", "length, periodic=true, alpha=0.54, beta=0.46, dtype=f32", Hamming),
      Decomposition("OneHot", kOneHot, OneHot),
      Decomposition("OneHotExt", kOneHot, OneHot),
  };
}

}  // namespace fgc
