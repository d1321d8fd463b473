// The operators of quantisation-aware training. They snap floats to evenly spaced levels, and pass the gradient of any
// value that lies between the first level and the last.
#include <cmath>

#include "compiler/math/composites.h"
#include "compiler/ops/decomposition.h"
#include "compiler/primitives/families.h"

namespace fgc {
namespace {

using enum OpKind;

// The axes that share one range: all, or all but the channels.
Checked<Ints> SharedAxes(const Call& call) {
  const int rank = call["x"].rank();
  if (!call.Has("channel_axis")) return Axes(rank);
  return OtherAxes(rank, {rank == 1 ? 0 : FGC_TRY(call.Axis("channel_axis", rank))});
}

Value ReadBound(const LoweringCall& call, std::string_view name, const Ints& shared) {
  const Value x = call.value("x");
  return call.CheckedReshape(StopGradient(call.value(name, x.dtype())), Pick(x.shape(), OtherAxes(x.rank(), shared)));
}

struct Levels {
  Value first;
  Value last;
  Value spacing;
};

// The range is nudged, so that zero is one of the levels.
Checked<Levels> ReadLevels(const LoweringCall& call) {
  constexpr int64_t kMostBits = 16;
  if (FGC_TRY(call.FlagOr("training", false)) && FGC_TRY(call.Integer("quant_delay")) != 0) {
    return call.Unsupported("a `quant_delay` in training");
  }
  const int64_t bits = FGC_TRY(call.Positive("num_bits"));
  FGC_TRY(call.Expect(bits <= kMostBits, "num_bits", "at most 16"));
  const double steps = std::ldexp(1, static_cast<int>(bits)) - (FGC_TRY(call.Flag("narrow_range")) ? 2 : 1);
  const Ints shared = FGC_TRY(SharedAxes(call));
  Value least = ReadBound(call, "min", shared);
  Value most = ReadBound(call, "max", shared);
  if (FGC_TRY(call.FlagOr("symmetric", false))) {
    most = Max(Abs(least), most);
    least = -most;
  }
  const Value spacing = (most - least) / steps;
  const Value zero = Where(Equal(spacing, 0), 0, Clamp(Floor(0.5 - least / spacing), 0, steps));
  const auto spread = [&](Value v) { return Spread(v, call.value("x").shape(), shared); };
  return Levels{spread(-zero * spacing), spread((steps - zero) * spacing),
                spread(Where(Equal(spacing, 0), 1, spacing))};
}

Value IsInRange(Value x, const Levels& levels) { return LessEqual(levels.first, x) & LessEqual(x, levels.last); }

Decomposed Snap(LoweringCall& call) {
  const Value x = call.value("x");
  const Levels levels = FGC_TRY(ReadLevels(call));
  const Value snapped =
      Floor((Clamp(x, levels.first, levels.last) - levels.first) / levels.spacing + 0.5) * levels.spacing +
      levels.first;
  return call.builder().module().keeps_composites ? snapped + Where(IsInRange(x, levels), Tangent(x), 0) : snapped;
}

Decomposed SnapGrad(LoweringCall& call) {
  const Value x = call.value("x");
  return Where(IsInRange(x, FGC_TRY(ReadLevels(call))), FGC_TRY(call.Shaped("dy", x.shape())), 0);
}

// Gives the next bounds: those of x, or with `ema` a running mean of them. Zero always lies between.
Decomposed TrackRange(LoweringCall& call) {
  const Ints shared = FGC_TRY(SharedAxes(call));
  const double decay = FGC_TRY(call.Flag("ema")) ? FGC_TRY(call.Real("ema_decay")) : 0;
  const auto next = [&](std::string_view name, OpKind which) {
    const Value seen = StopGradient(Reduce(which, call.value("x"), shared));
    return Reshape(Binary(which, decay * ReadBound(call, name, shared) + (1 - decay) * seen, 0),
                   call.value(name).shape());
  };
  return Values{next("min", kMin), next("max", kMax)};
}

}  // namespace

Operators FakeQuantizationOperators() {
  const auto define = [](std::string_view name, const std::string& operands, const std::string& options,
                         DecompositionRule rule) {
    return DecompositionInF32(name, (operands + "x: float, min: float, max: float, " + options).c_str(),
                              std::move(rule));
  };
  const std::string levels = "num_bits=8, narrow_range=false, symmetric=false, quant_delay=0, training=false";
  const std::string tracking = "ema=false, ema_decay=0.999";
  const std::string channels = ", channel_axis=1";
  return {
      define("FakeQuantPerLayer", "", levels, Snap),
      define("FakeQuantPerChannel", "", levels + channels, Snap),
      define("FakeQuantWithMinMaxVars", "", "num_bits=8, narrow_range=false", Snap),
      define("FakeQuantPerLayerGrad", "dy: float, ", levels, SnapGrad),
      define("FakeQuantPerChannelGrad", "dy: float, ", levels + channels, SnapGrad),
      define("MinMaxUpdatePerLayer", "", tracking, TrackRange),
      define("MinMaxUpdatePerChannel", "", tracking + channels, TrackRange),
  };
}

}  // namespace fgc
