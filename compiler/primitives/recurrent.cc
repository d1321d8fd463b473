// The LSTM primitive and its gradient. MindSpore exports its other recurrent layers as ordinary operators.
#include "compiler/math/composites.h"
#include "compiler/ops/decomposition.h"
#include "compiler/primitives/families.h"

namespace fgc {
namespace {

enum Gate : uint8_t { kInput, kForget, kCell, kOutput, kGates };

// One direction of a layer. Sequences are [steps, batch, features], in the order that it takes them.
struct Direction {
  Value x;
  Value h;  // These two are [1, batch, hidden].
  Value c;
  Value of_input;
  Value of_hidden;
  Value bias;  // May be absent.
  Ints reversed;

  // The inputs' share of the gates does not depend on the state, so it is one large product before the loop.
  Value Inputs() const {
    const Value sums = Project(x, of_input);
    return bias.valid() ? sums + Along(bias, sums.shape(), 2) : sums;
  }
  static Value Project(Value v, Value weight) { return v.builder().Contract(v, {0, 1, 3}, weight, {2, 3}, 3); }
};

// The flat weight holds every direction's input matrix, then their hidden matrices, then their biases.
Checked<std::vector<Direction>> ReadDirections(LoweringCall& call) {
  Builder& b = call.builder();
  if (FGC_TRY(call.Integer("num_layers")) != 1 || FGC_TRY(call.Integer("proj_size")) != 0) {
    return call.Unsupported("several layers or a projection in one node")
        .Help("use nn.LSTM, which exports one node for each layer");
  }
  const int64_t input = FGC_TRY(call.Positive("input_size"));
  const int64_t hidden = FGC_TRY(call.Positive("hidden_size"));
  const int64_t count = FGC_TRY(call.Flag("bidirectional")) ? 2 : 1;
  const int64_t biases = FGC_TRY(call.Flag("has_bias")) ? 1 : 0;
  FGC_TRY(call.RequireEqual(call["x"].dim(2), input, "the number of features"));
  const Extent size = Extent(count * kGates * hidden) * (input + hidden + biases);
  FGC_TRY(call.RequireEqual(Product(call["weights"].shape()), size, "the number of weights"));
  const Value x = call.WithDim(call.value("x"), 2, input);
  const Value h = FGC_TRY(call.Shaped("h", {count, x.dim(1), hidden}));
  const Value c = FGC_TRY(call.Shaped("c", h.shape()));
  const Value flat = call.CheckedReshape(call.value("weights"), {*size.constant()});
  const int64_t rows = kGates * hidden;
  std::vector<Direction> directions;
  for (int64_t d = 0; d < count; ++d) {
    const auto matrix = [&](int64_t earlier_columns, int64_t columns) {
      return Reshape(b.SliceAxis(flat, 0, b.Index(rows * (count * earlier_columns + d * columns)), rows * columns),
                     {rows, columns});
    };
    const Ints reversed = d == 1 ? Ints{0} : Ints{};
    directions.push_back({Reverse(x, reversed), b.SliceAxis(h, 0, b.Index(d), 1), b.SliceAxis(c, 0, b.Index(d), 1),
                          matrix(0, input), matrix(input, hidden),
                          biases > 0 ? Flatten(matrix(input + hidden, 1)) : Value(), reversed});
  }
  return directions;
}

Values Activate(Value sums) {
  const int64_t hidden = sums.dim(2).size / kGates;
  Values gates;
  for (int gate = 0; gate < kGates; ++gate) {
    const Value part = sums.builder().SliceAxis(sums, 2, sums.builder().Index(gate * hidden), hidden);
    gates.push_back(gate == kCell ? Tanh(part) : Sigmoid(part));
  }
  return gates;
}

Value At(Value sequence, Value step) { return sequence.builder().SliceAxis(sequence, 0, step, 1); }

Value With(Value sequence, Value step, Value row) {
  Builder& b = sequence.builder();
  return b.Update(sequence, row, {step, b.Index(0), b.Index(0)});
}

// Gives the outputs, and the last h and c.
Values RunForward(const Direction& d) {
  Builder& b = d.x.builder();
  const Value inputs = d.Inputs();
  const Values initial{b.Full(d.x.dtype(), Replaced(d.h.shape(), 0, d.x.dim(0)), 0), d.h, d.c};
  Values results = b.For(Length(d.x, 0), initial, [&](Value step, const Values& carried) -> Values {
    const Value share = At(inputs, step);
    const Values gates = Activate(Direction::Project(carried[1], d.of_hidden) + share);
    const Value kept = gates[kForget] * carried[2];
    const Value c = kept + gates[kInput] * gates[kCell];
    const Value h = gates[kOutput] * Tanh(c);
    return {With(carried[0], step, h), h, c};
  });
  results[0] = Reverse(results[0], d.reversed);
  return results;
}

Value JoinDirections(const std::vector<Values>& of_each, int result, int64_t axis) {
  Values parts;
  for (const Values& results : of_each) parts.push_back(results[result]);
  return parts[0].builder().Concat(parts, axis);
}

// The last two results are MindSpore's workspace.
Decomposed Lstm(LoweringCall& call) {
  std::vector<Values> results;
  for (const Direction& direction : FGC_TRY(ReadDirections(call))) results.push_back(RunForward(direction));
  const Value unused = call.builder().Full(call.value("x").dtype(), {1, 1}, 0);
  return Values{JoinDirections(results, 0, 2), JoinDirections(results, 1, 0), JoinDirections(results, 2, 0), unused,
                unused};
}

// What each step started from.
Value Earlier(Value first, Value sequence) {
  Builder& b = first.builder();
  return b.SliceAxis(b.Concat({first, sequence}, 0), 0, b.Index(0), sequence.dim(0));
}

// The outputs give every step's gates in one product, so only the cells need a second forward loop. Gives the gradients
// of x, h, c, the two matrices and the bias.
Values RunBackward(const Direction& d, Value y, Value dy, Value dh, Value dc) {
  Builder& b = y.builder();
  const Value steps = Length(y, 0);
  const Value earlier_h = Earlier(d.h, y);
  const Value sums = d.Inputs() + Direction::Project(earlier_h, d.of_hidden);
  const Values gates = Activate(sums);
  const Value cells =
      b.For(steps, {b.Full(y.dtype(), y.shape(), 0), d.c}, [&](Value step, const Values& carried) -> Values {
        const Value c = At(gates[kForget], step) * carried[1] + At(gates[kInput], step) * At(gates[kCell], step);
        return {With(carried[0], step, c), c};
      })[0];
  const Value earlier_c = Earlier(d.c, cells);
  const Values back =
      b.For(steps, {b.Full(y.dtype(), sums.shape(), 0), dh, dc}, [&](Value iteration, const Values& carried) -> Values {
        const Value step = steps - 1 - iteration;
        Values g;
        for (const Value gate : gates) g.push_back(At(gate, step));
        const Value squashed = Tanh(At(cells, step));
        const Value by_h = carried[1] + At(dy, step);
        const Value by_c = carried[2] + by_h * g[kOutput] * (1 - Square(squashed));
        const auto slope = [&](int gate) { return g[gate] * (1 - g[gate]); };
        const Value by_sums = b.Concat({by_c * g[kCell] * slope(kInput), by_c * At(earlier_c, step) * slope(kForget),
                                        by_c * g[kInput] * (1 - Square(g[kCell])), by_h * squashed * slope(kOutput)},
                                       2);
        return {With(carried[0], step, by_sums), b.Contract(by_sums, {0, 1, 3}, d.of_hidden, {3, 2}, 3),
                by_c * g[kForget]};
      });
  const auto by_matrix = [&](Value input) { return Flatten(b.Contract(back[0], {2, 3, 0}, input, {2, 3, 1}, 2)); };
  return {Reverse(b.Contract(back[0], {0, 1, 3}, d.of_input, {3, 2}, 3), d.reversed),
          back[1],
          back[2],
          by_matrix(d.x),
          by_matrix(earlier_h),
          Sum(back[0], {0, 1})};
}

// Gives the gradients of x, h, c and the flat weight.
Decomposed LstmGrad(LoweringCall& call) {
  Builder& b = call.builder();
  const std::vector<Direction> directions = FGC_TRY(ReadDirections(call));
  const int64_t count = std::ssize(directions);
  const Direction& first = directions[0];
  const int64_t hidden = first.h.dim(2).size;
  const Value y = FGC_TRY(call.Shaped("y", Replaced(first.x.shape(), 2, Dim(count * hidden))));
  const Value dy = FGC_TRY(call.Shaped("dy", y.shape()));
  const Value dh = FGC_TRY(call.Shaped("dh", Replaced(first.h.shape(), 0, Dim(count))));
  const Value dc = FGC_TRY(call.Shaped("dc", dh.shape()));
  std::vector<Values> results;
  for (const Direction& direction : directions) {
    const Value d = b.Index(std::ssize(results));
    const auto own = [&](Value sequence) {
      return Reverse(b.SliceAxis(sequence, 2, d * b.Index(hidden), hidden), direction.reversed);
    };
    results.push_back(RunBackward(direction, own(y), own(dy), At(dh, d), At(dc, d)));
  }
  Values by_weights{JoinDirections(results, 3, 0), JoinDirections(results, 4, 0)};
  if (first.bias.valid()) by_weights.push_back(JoinDirections(results, 5, 0));
  return Values{count == 1 ? results[0][0] : results[0][0] + results[1][0], JoinDirections(results, 1, 0),
                JoinDirections(results, 2, 0), Reshape(b.Concat(by_weights, 0), call.value("weights").shape())};
}

}  // namespace

Operators RecurrentOperators() {
  return {
      DecompositionInF32("LSTM",
                         "x: float[3], h: x, c: x, weights: x, input_size, hidden_size, has_bias=true, num_layers=1, "
                         "bidirectional=false, proj_size=0",
                         Lstm),
      DecompositionInF32(
          "LSTMGrad",
          "x: float[3], h: x, c: x, weights: x, y: x, last_h, last_c, dy: x, dh: x, dc: x, reserve, input_size, "
          "hidden_size, has_bias=true, num_layers=1, bidirectional=false, proj_size=0",
          LstmGrad),
  };
}

}  // namespace fgc
