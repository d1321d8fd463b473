// The tests by which a loss scaler finds that its gradients overflowed.
#include "compiler/math/mathematics.h"
#include "compiler/ops/decomposition.h"
#include "compiler/primitives/families.h"

namespace fgc {
namespace {

constexpr int64_t kStatusLength = 8;

// Whether a float anywhere in the argument is infinite or NaN.
Value Overflowed(const LoweringCall& call, std::string_view name) {
  Value finite = call.builder().Scalar(DType::kBool, 1);
  for (const Value x : call.argument(name).slots) {
    if (IsFloat(x.dtype())) finite = finite & All(IsFiniteFloat(Cast(x, Promote(x.dtype(), DType::kF32))));
  }
  return !finite;
}

Decomposed FloatStatus(LoweringCall& call) { return Reshape(Cast(Overflowed(call, "x"), DType::kF32), {1}); }

// Ascend keeps a flag that any overflow sets, and MindSpore's loss scaling cell reads it on a CPU too. In its place we
// test the values that the read was made to wait for, which the frontend passes as `watched`.
Decomposed ReadStatus(LoweringCall& call) {
  if (!call.Has("watched")) return call.Unsupported("a status that does not depend on the gradients");
  const Value status = call.value("status");
  return call.builder().Broadcast(Cast(Overflowed(call, "watched"), status.dtype()), status.shape(), {});
}

Decomposed ClearStatus(LoweringCall& call) {
  return call.builder().Full(call["status"].dtype(), call.value("status").shape(), 0);
}

}  // namespace

Operators OverflowOperators() {
  return {
      Decomposition("FloatStatus", "x: float", FloatStatus),
      // Despite its name, it is true when some element is not finite.
      Decomposition("AllFinite", "*tensors", [](LoweringCall& call) { return Overflowed(call, "tensors"); }),
      Decomposition("NPUAllocFloatStatus", "*unused",
                    [](LoweringCall& call) { return call.builder().Full(DType::kF32, {kStatusLength}, 0); }),
      Decomposition("NPUClearFloatStatus", "status: tensor", ClearStatus),
      Decomposition("NPUGetFloatStatus", "status: tensor, watched=none", ReadStatus),
  };
}

}  // namespace fgc
