// The fused recurrent layers that MindSpore's nn.LSTM and nn.GRU become on Ascend. Beside its outputs, each gives every
// step's gates.
#include "compiler/math/composites.h"
#include "compiler/ops/decomposition.h"
#include "compiler/primitives/families.h"

namespace fgc {
namespace {

Checked<> RequirePlainLayer(const Call& call) {
  const bool is_plain = FGC_TRY(call.Real("keep_prob")) == 1 && FGC_TRY(call.Real("cell_clip")) < 0 &&
                        FGC_TRY(call.Integer("num_proj")) == 0 && FGC_TRY(call.Flag("time_major")) &&
                        !FGC_TRY(call.FlagOr("use_peephole", false)) && FGC_TRY(call.FlagOr("reset_after", true));
  if (!is_plain) {
    return call.Unsupported("dropout, clipping, a projection, peepholes, the batch first or an early reset");
  }
  if (call.Has("lengths")) return call.Unsupported("`seq_length`");
  FGC_TRY(call.Enum("direction", {"UNIDIRECTIONAL"}));
  return {};
}

// x times a matrix, plus the bias of this name.
Checked<Value> Affine(const LoweringCall& call, Value x, Value matrix, std::string_view bias) {
  const int last = x.rank() - 1;
  const Value y =
      x.builder().Contract(x, Replaced<int64_t>(Axes(last + 1), last, last + 1), matrix, {last + 1, last}, last + 1);
  if (!call.Has(bias)) return y;
  return y + Along(Cast(FGC_TRY(call.Shaped(bias, {y.dim(-1)})), y.dtype()), y.shape(), last);
}

Value Gate(Value sums, int which, Dim width) {
  Builder& b = sums.builder();
  return b.SliceAxis(sums, 1, b.Index(which) * b.Extent(width), width);
}

// Runs `step(share, state)` over time, where the share is that of the step's input. It gives `count` tensors, the first
// of which are the next state. Each of those is returned as a sequence.
Values Unroll(Value shares, const Values& state, size_t count, absl::FunctionRef<Values(Value, const Values&)> step) {
  Builder& b = shares.builder();
  const Values sequences(count, b.Full(shares.dtype(), Inserted(state[0].shape(), 0, shares.dim(0)), 0));
  Values results = b.For(Length(shares, 0), Joined(sequences, state), [&](Value time, const Values& carried) {
    const Values made = step(Row(shares, 0, time), {carried.begin() + static_cast<int>(count), carried.end()});
    Values next;
    for (size_t i = 0; i < count; ++i) next.push_back(WithRow(carried[i], 0, time, made[i]));
    return Joined(next, Pick(made, Axes(std::ssize(state))));
  });
  results.resize(count);
  return Inserted(results, 0, results[0]);
}

// One matrix has the rows for the input and then those for the state. The gates are input, cell, forget and output.
Decomposed Lstm(LoweringCall& call) {
  Builder& b = call.builder();
  FGC_TRY(RequirePlainLayer(call));
  const Value x = call.value("x");
  const Dim width = call.value("h").dim(-1);
  const auto state = [&](std::string_view name) {
    return call.CheckedReshape(call.value(name, x.dtype()), {x.dim(1), width});
  };
  const Value matrix =
      FGC_TRY(call.Shaped("weights", {ToDim(Length(x, 2) + b.Extent(width)), ToDim(4 * b.Extent(width))}));
  const Value of_state = b.SliceAxis(matrix, 0, Length(x, 2), width);
  const double forget_bias = FGC_TRY(call.Real("forget_bias"));
  const Value shares = FGC_TRY(Affine(call, x, Head(matrix, 0, x.dim(2)), "bias"));
  return Unroll(shares, {state("h"), state("c")}, 7, [&](Value share, const Values& before) -> Values {
    const Value sums = b.Contract(before[0], {0, 2}, of_state, {2, 1}, 2) + share;
    const Value input = Sigmoid(Gate(sums, 0, width));
    const Value fresh = Tanh(Gate(sums, 1, width));
    const Value forget = Sigmoid(Gate(sums, 2, width) + forget_bias);
    const Value output = Sigmoid(Gate(sums, 3, width));
    const Value c = forget * before[1] + input * fresh;
    return {output * Tanh(c), c, input, fresh, forget, output, Tanh(c)};
  });
}

Decomposed Gru(LoweringCall& call) {
  FGC_TRY(RequirePlainLayer(call));
  const int reset_gate = FGC_TRY(call.Enum("gate_order", {"rzh", "zrh"}));
  const Value x = call.value("x");
  const Dim width = call.value("h").dim(-1);
  const Dim gates = ToDim(3 * call.builder().Extent(width));
  const Value h = call.CheckedReshape(call.value("h", x.dtype()), {x.dim(1), width});
  const Value of_state = FGC_TRY(call.Shaped("state_weights", {width, gates}));
  const Value shares = FGC_TRY(Affine(call, x, FGC_TRY(call.Shaped("input_weights", {x.dim(2), gates})), "input_bias"));
  FGC_TRY(Affine(call, h, of_state, "state_bias"));  // An error cannot be returned from inside the loop.
  return Unroll(shares, {h}, 5, [&](Value share, const Values& before) -> Values {
    const Value own = *Affine(call, before[0], of_state, "state_bias");
    const Value reset = Sigmoid(Gate(share + own, reset_gate, width));
    const Value update = Sigmoid(Gate(share + own, 1 - reset_gate, width));
    const Value fresh = Tanh(Gate(share, 2, width) + reset * Gate(own, 2, width));
    return {fresh + update * (before[0] - fresh), update, reset, fresh, Gate(own, 2, width)};
  });
}

}  // namespace

Operators RecurrentCellOperators() {
  const auto define = [](std::string_view name, const std::string& signature, DecompositionRule rule) {
    const std::string options =
        R"(, keep_prob=1.0, cell_clip=-1.0, num_proj=0, time_major=true, direction="UNIDIRECTIONAL")";
    return DecompositionInF32(name, (signature + options).c_str(), std::move(rule));
  };
  return {
      define("DynamicRNN",
             "x: float[3], weights: x[2], bias: float[1], lengths, h: float[2..3], c: h[2..3], forget_bias=0.0, "
             "use_peephole=false",
             Lstm),
      define("DynamicGRUV2",
             "x: float[3], input_weights: x[2], state_weights: x[2], input_bias: float[1]=none, state_bias: "
             "float[1]=none, lengths, "
             R"(h: float[2], gate_order="rzh", reset_after=true)",
             Gru),
  };
}

}  // namespace fgc
