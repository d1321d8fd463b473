// Connectionist temporal classification: the loss of a target over all its alignments to a sequence, and its gradient.
// The states of an alignment are the target's labels, with a blank before, between and after them.
#include <cmath>

#include "compiler/math/composites.h"
#include "compiler/ops/decomposition.h"
#include "compiler/primitives/families.h"
#include "compiler/primitives/indices.h"

namespace fgc {
namespace {

// Stands for the logarithm of 0. It is finite, so that the difference of two is not NaN.
constexpr double kImpossible = -1e30;

Value Shifted(Value states, int64_t by, double fill) {
  return PadAxis(states, 1, states.builder().Index(by), states.dim(1), fill);
}

Value LogOfSum(Value a, Value b, Value c) {
  const Value most = StopGradient(Max(Max(a, b), c));
  return most + Log(Exp(a - most) + Exp(b - most) + Exp(c - most));
}

struct Lattice {
  Value scores;     // [time, batch, states]
  Value positions;  // The index of each score in the flattened input.
  // These are [batch, states].
  Value states;
  Value last_state;
  Value duration;
  Value skips;  // Whether the state may follow the one before the blank before it.

  Value Only(Value chosen) const { return Where(chosen, scores.builder().Scalar(scores.dtype(), 0), kImpossible); }

  // The forward or the backward recursion. Gives each time's sums over the paths that lead to each state, or that leave
  // it, and the sums after the last time. Past its own input length, a row keeps its sums.
  Values Sweep(bool backward) const {
    Builder& b = scores.builder();
    const Value start = Only(Equal(states, backward ? last_state : b.Index(0)));
    return b.For(
        Length(scores, 0), {b.Full(scores.dtype(), scores.shape(), 0), start},
        [&](Value iteration, const Values& carried) -> Values {
          const Value time = backward ? Length(scores, 0) - 1 - iteration : iteration;
          const Value sums = carried[1];
          const Value far = backward ? Shifted(Where(skips, sums, kImpossible), -2, kImpossible)
                                     : Where(skips, Shifted(sums, 2, kImpossible), kImpossible);
          const Value arrived = LogOfSum(sums, Shifted(sums, backward ? -1 : 1, kImpossible), far);
          const Value next = Where(Less(time, duration), Max(arrived + Row(scores, 0, time), kImpossible), sums);
          return {b.Update(carried[0], Unsqueeze(backward ? arrived : next, 0), {time, b.Index(0), b.Index(0)}), next};
        });
  }

  // The logarithm of each target's probability, from the forward sums after the last time.
  Value LogProbability(Value sums) const {
    sums = Where(Equal(states, last_state) | Equal(states + 1, last_state), sums, kImpossible);
    const Value most = StopGradient(Reduce(OpKind::kMax, sums, {1}));
    return most + Log(Sum(Exp(sums - Along(most, sums.shape(), 0)), {1}));
  }
};

Value IsPossible(Value log_probability) { return !LessEqual(log_probability, kImpossible / 2); }

// Reads a length for each row, from a tuple or a vector, and checks that none is over `most`.
Checked<Value> ReadLengths(const LoweringCall& call, std::string_view name, Dim rows, Value most) {
  return call.CheckedIndices(call.CheckedReshape(FGC_TRY(call.ReadVector(name)), {rows}), ToDim(most + 1), false);
}

// Spreads each target over its states, and looks up the score of each state at each time.
Checked<Lattice> MakeLattice(const LoweringCall& call, Value x, Value targets, Value target_lengths, Value blank) {
  Builder& b = call.builder();
  const Shape shape{x.dim(1), ToDim(2 * Length(targets, 1) + 1)};
  const Value states = Positions(b, shape, 1);
  const Value last_state = Along(2 * target_lengths, shape, 0);
  const Value duration = Along(FGC_TRY(ReadLengths(call, "input_lengths", x.dim(1), Length(x, 0))), shape, 0);
  const Value is_label = Equal(states % 2, 1) & Less(states, last_state);
  const Value given = TakeAlong(PadAxis(targets, 1, b.Index(0), ToDim(Length(targets, 1) + 1)), states / 2, 1);
  const Value classes = call.CheckedIndices(Where(is_label, given, blank), x.dim(2), false);
  const Value positions = FlatIndices(x.shape(), Spread(classes, Inserted(shape, 0, x.dim(0)), {0}), 2);
  return Lattice{b.Gather(Flatten(x), positions, 0),
                 positions,
                 states,
                 last_state,
                 duration,
                 is_label & NotEqual(classes, Shifted(classes, 2, -1))};
}

Checked<Lattice> ReadLattice(const LoweringCall& call) {
  const Value x = call.value("x");
  const Value targets = call.WithDim(call.value("targets", DType::kI64), 0, x.dim(1));
  const Value lengths = FGC_TRY(ReadLengths(call, "target_lengths", x.dim(1), Length(targets, 1)));
  return MakeLattice(call, x, targets, lengths, FGC_TRY(call.ReadSize("blank")));
}

// The gradient of each row's loss by the scores before their log-softmax, which is x. A row whose target cannot be
// aligned gets `hopeless`.
Value ByLogits(const Lattice& lattice, Value x, Value forward, Value logarithm, const Operand& hopeless) {
  Builder& b = x.builder();
  const Value shares = Exp(forward + lattice.Sweep(true)[0] - Along(logarithm, forward.shape(), 1));
  const Value dx = Where(Along(IsPossible(logarithm), x.shape(), 1),
                         ScatterFlat(Exp(x), lattice.positions, -shares, OpKind::kAdd), hopeless);
  return Where(Less(Positions(b, x.shape(), 0), Along(Row(lattice.duration, 1, b.Index(0)), x.shape(), 1)), dx, 0);
}

// Gives each row's loss, and the forward sums as [batch, time, states].
Decomposed Loss(LoweringCall& call) {
  const Lattice lattice = FGC_TRY(ReadLattice(call));
  const Values sums = lattice.Sweep(false);
  const Value logarithm = lattice.LogProbability(sums[1]);
  const Value reached =
      IsPossible(sums[0]) & Spread(LessEqual(lattice.states, lattice.last_state), sums[0].shape(), {0});
  return Values{Where(IsPossible(logarithm), -logarithm, FGC_TRY(call.Flag("zero_infinity")) ? 0 : HUGE_VAL),
                MoveAxis(Where(reached, sums[0], -HUGE_VAL), 0, 1)};
}

// As in MindSpore and PyTorch, the gradient includes each class's probability, which the gradient of the log-softmax
// before the loss then cancels.
Decomposed Gradient(LoweringCall& call) {
  Builder& b = call.builder();
  const Value x = call.value("x");
  const Lattice lattice = FGC_TRY(ReadLattice(call));
  const Shape& shape = lattice.scores.shape();
  call.Require(Less(0, Length(x, 0)), Code::kExtentMismatch, "is given an empty sequence");
  const Value forward = Max(MoveAxis(FGC_TRY(call.Shaped("sums", {shape[1], shape[0], shape[2]})), 0, 1), kImpossible);
  const Value logarithm = lattice.LogProbability(b.Gather(forward, Length(x, 0) - 1, 0));
  return ByLogits(lattice, x, forward, logarithm, FGC_TRY(call.Flag("zero_infinity")) ? 0 : std::nan("")) *
         Along(call.CheckedReshape(call.value("dy", x.dtype()), {x.dim(1)}), x.shape(), 1);
}

// The older primitive takes logits, and labels as a sparse tensor in the order of its rows. The last class is the
// blank, and as a label it is padding. Gives each row's loss, and the gradient of that.
Decomposed LossOfLogits(LoweringCall& call) {
  Builder& b = call.builder();
  if (!FGC_TRY(call.Flag("ctc_merge_repeated"))) return call.Unsupported("`ctc_merge_repeated` switched off");
  const Value x = LogSoftmax(call.value("x"), 2);
  const Value blank = Length(x, 2) - 1;
  const Value labels = call.value("labels", DType::kI64);
  const Value points = Cast(FGC_TRY(call.Shaped("points", {labels.dim(0), 2})), DType::kI64);
  const Value rows = call.CheckedIndices(Row(points, 1, b.Index(0)), x.dim(1), false);
  Value counts = Less(labels, blank);
  if (FGC_TRY(call.Flag("preprocess_collapse_repeated"))) counts = counts & (StartsRun(rows) | StartsRun(labels));
  const Value ones = Cast(counts, DType::kI64);
  const Value lengths = ScatterFlat(b.Full(DType::kI64, {x.dim(1)}, 0), rows, ones, OpKind::kAdd);
  // The labels that count, end to end. Each row reads its own from where the rows before it end.
  const Value packed = ScatterFlat(b.Full(DType::kI64, {ToDim(Length(labels, 0) + 1)}, 0),
                                   Where(counts, b.Scan(OpKind::kAdd, ones) - 1, Length(labels, 0)), labels);
  const Shape shape{x.dim(1), ToDim(Max(Reduce(OpKind::kMax, lengths, {0}), 0))};
  const Value targets =
      b.Gather(packed, Along(b.Scan(OpKind::kAdd, lengths) - lengths, shape, 0) + Positions(b, shape, 1), 0);
  const Lattice lattice = FGC_TRY(MakeLattice(call, x, targets, lengths, blank));
  const Value fits = LessEqual(lengths, Row(lattice.duration, 1, b.Index(0)));
  if (!FGC_TRY(call.Flag("ignore_longer_outputs_than_inputs"))) {
    call.Require(All(fits), Code::kExtentMismatch, "is given more labels for a sequence than it has steps");
  }
  const Values sums = lattice.Sweep(false);
  const Value logarithm = lattice.LogProbability(sums[1]);
  return Values{Where(fits, Where(IsPossible(logarithm), -logarithm, HUGE_VAL), 0),
                ByLogits(lattice, x, sums[0], logarithm, Where(Along(fits, x.shape(), 1), Exp(x), 0))};
}

}  // namespace

Operators CtcOperators() {
  return {
      DecompositionInF32(
          "CTCLoss",
          "x: float[3], points: int[2], labels: int[1], input_lengths, preprocess_collapse_repeated=false, "
          "ctc_merge_repeated=true, ignore_longer_outputs_than_inputs=false",
          LossOfLogits),
      DecompositionInF32("CTCLossV2",
                         "x: float[3], targets: int[2], input_lengths, target_lengths, blank=0, zero_infinity=false",
                         Loss),
      DecompositionInF32(
          "CTCLossV2Grad",
          "dy: float, x: dy[3], targets: int[2], input_lengths, target_lengths, loss, sums: dy[3], blank=0, "
          "zero_infinity=false",
          Gradient),
  };
}

}  // namespace fgc
