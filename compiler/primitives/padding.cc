// Primitives that extend, reverse or rotate a tensor along its axes.
#include "compiler/math/mathematics.h"
#include "compiler/ops/decomposition.h"
#include "compiler/primitives/families.h"
#include "compiler/primitives/indices.h"

namespace fgc {
namespace {

enum Mode : uint8_t { kConstant, kReflect, kSymmetric, kEdge, kCircular };

// What goes before and after each axis. Negative amounts crop.
struct Margins {
  Values before;
  Values after;
};

Checked<Margins> ReadMargins(const LoweringCall& call, bool from_last_axis) {
  const Values amounts = FGC_TRY(call.ReadSizes("paddings"));
  const int rank = call["x"].rank();
  const int pairs = static_cast<int>(amounts.size() / 2);
  FGC_TRY(call.Expect(amounts.size() % 2 == 0 && (from_last_axis ? pairs <= rank : pairs == rank), "paddings",
                      "a pair for each axis"));
  const bool paired = !call.Has("paddings_contiguous") || FGC_TRY(call.Flag("paddings_contiguous"));
  Margins margins{Values(rank, call.builder().Index(0)), Values(rank, call.builder().Index(0))};
  for (int64_t pair = 0; pair < pairs; ++pair) {
    const int64_t axis = from_last_axis ? rank - 1 - pair : pair;
    margins.before[axis] = amounts[paired ? 2 * pair : pair];
    margins.after[axis] = amounts[paired ? 2 * pair + 1 : pairs + pair];
  }
  return margins;
}

Checked<int> ReadMode(const Call& call) {
  return call.Has("mode") ? call.Enum("mode", {"constant", "reflect", "symmetric", "edge", "circular"})
                          : int{kConstant};
}

// For each element of a padded axis, the one of the `length` inside that it repeats.
Value Sources(const LoweringCall& call, int mode, Value length, Value before, Dim padded) {
  call.Require(Less(0, length), Code::kExtentMismatch, "cannot extend an empty axis");
  const Value at = call.builder().Iota(DType::kI64, padded) - before;
  if (mode == kEdge) return Clamp(at, 0, length - 1);
  if (mode == kCircular) return FloorRemainder(at, length);
  const Value period = mode == kReflect ? 2 * length - 2 : 2 * length;
  const Value phase = FloorRemainder(at, period);
  return Where(Less(phase, length), phase, (mode == kReflect ? period : period - 1) - phase);
}

// A constant mode is a `pad`, and any other is a gather along each padded axis.
DecompositionRule Padding(bool from_last_axis) {
  return [=](LoweringCall& call) -> Decomposed {
    Value x = call.value("x");
    const Margins margins = FGC_TRY(ReadMargins(call, from_last_axis));
    Values lengths;
    for (int axis = 0; axis < x.rank(); ++axis) {
      lengths.push_back(Length(x, axis) + (margins.before[axis] + margins.after[axis]));
    }
    const Shape shape = call.CheckedShape(lengths);
    const int mode = FGC_TRY(ReadMode(call));
    if (mode == kConstant) {
      const Value fill =
          call.Has("value") ? FGC_TRY(call.ReadScalar("value", x.dtype())) : call.builder().Scalar(x.dtype(), 0);
      return PadOrCrop(x, fill, margins.before, shape);
    }
    for (int axis = 0; axis < x.rank(); ++axis) {
      if (margins.before[axis].splat() == 0.0 && margins.after[axis].splat() == 0.0) continue;
      x = call.builder().Gather(x, Sources(call, mode, Length(x, axis), margins.before[axis], shape[axis]), axis);
    }
    return x;
  };
}

DecompositionRule PaddingGrad(bool from_last_axis) {
  return [=](LoweringCall& call) -> Decomposed {
    Value x = call.value("x");
    const Margins margins = FGC_TRY(ReadMargins(call, from_last_axis));
    const int mode = FGC_TRY(ReadMode(call));
    for (int axis = 0; axis < x.rank(); ++axis) {
      if (margins.before[axis].splat() == 0.0 && margins.after[axis].splat() == 0.0) continue;
      const Value length = Length(x, axis) - (margins.before[axis] + margins.after[axis]);
      const Dim inner = call.CheckedShape({length})[0];
      x = mode == kConstant
              ? PadAxis(x, axis, -margins.before[axis], inner)
              : ScatterAxis(call.builder().Full(x.dtype(), Replaced(x.shape(), axis, inner), 0),
                            Sources(call, mode, length, margins.before[axis], x.dim(axis)), x, axis, OpKind::kAdd);
    }
    return x;
  };
}

Decomposed PadLastAxis(LoweringCall& call) {
  const Value x = call.value("x");
  return PadAxis(x, x.rank() - 1, call.builder().Index(0), FGC_TRY(call.Positive("pad_dim_size")));
}

Decomposed Flip(LoweringCall& call) {
  return Reverse(call.value("x"), FGC_TRY(call.AxisList("axis", call["x"].rank())));
}

Decomposed ReverseSequence(LoweringCall& call) {
  const Value x = call.value("x");
  const int64_t along = FGC_TRY(call.Axis("seq_dim", x.rank()));
  const int64_t batch = FGC_TRY(call.Axis("batch_dim", x.rank()));
  const Value given =
      call.CheckedIndices(FGC_TRY(call.Shaped("lengths", {x.dim(batch)})), ToDim(Length(x, along) + 1), false);
  const Value lengths = Along(Cast(given, DType::kI64), x.shape(), batch);
  const Value at = Positions(call.builder(), x.shape(), along);
  return TakeAlong(x, Where(Less(at, lengths), lengths - 1 - at, at), along);
}

// With no axis, the flattened tensor is rolled.
Decomposed Roll(LoweringCall& call) {
  const Values shifts = FGC_TRY(call.ReadSizes("shift"));
  Ints axes = FGC_TRY(call.AxisList("axis", call["x"].rank()));
  Value x = axes.empty() ? Flatten(call.value("x")) : call.value("x");
  if (axes.empty()) axes = {0};
  FGC_TRY(call.Expect(shifts.size() == axes.size(), "shift", "as long as `axis`"));
  for (size_t i = 0; i < axes.size(); ++i) x = Rolled(x, axes[i], shifts[i]);
  return Reshape(x, call.value("x").shape());
}

}  // namespace

Operators PaddingOperators() {
  return {
      Decomposition("Pad", "x: tensor, paddings", Padding(false)),
      Decomposition("MirrorPad", R"(x: tensor, paddings, mode="reflect")", Padding(false)),
      DecompositionInF32("MirrorPadGrad", R"(x: float, paddings, mode="reflect")", PaddingGrad(false)),
      Decomposition("ConstantPadND", "x: tensor, paddings, value: value=none", Padding(true)),
      Decomposition("PadV3", R"(x: tensor, paddings, value: value=none, mode="constant", paddings_contiguous=true)",
                    Padding(true)),
      DecompositionInF32("PadV3Grad", R"(x: float, paddings, mode="reflect", paddings_contiguous=true)",
                         PaddingGrad(true)),
      Decomposition("ReflectionPad1D", R"(x: tensor, paddings, mode="reflect")", Padding(true)),
      DecompositionInF32("ReflectionPad1DGrad", R"(x: float, original, paddings, mode="reflect")", PaddingGrad(true)),
      Decomposition("ReplicationPad1D", R"(x: tensor, paddings, mode="edge")", Padding(true)),
      DecompositionInF32("ReplicationPad1DGrad", R"(x: float, original, paddings, mode="edge")", PaddingGrad(true)),
      Decomposition("Padding", "x: tensor[1..], pad_dim_size=8", PadLastAxis),
      Decomposition("ReverseV2", "x: tensor, axis", Flip),
      Decomposition("ReverseSequence", "x: tensor[2..], lengths: int, seq_dim, batch_dim=0", ReverseSequence),
      Decomposition("Roll", "x: tensor, shift, axis=none", Roll),
  };
}

}  // namespace fgc
