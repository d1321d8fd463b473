// The LSTM primitive and its gradient. On a CPU, MindSpore exports its other recurrent layers as ordinary operators.
#include <algorithm>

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

// The flat weight holds the input matrix of every direction of every layer, then their hidden matrices, then their
// biases.
struct Layers {
  int64_t count;
  int64_t directions;
  int64_t input;
  int64_t hidden;
  bool has_bias;
  Value x;
  Value h;
  Value c;
  Value flat;

  // The columns of all the input matrices before this one, counted through the layers and their directions.
  int64_t InputColumnsBefore(int64_t which) const {
    return std::min(which, directions) * input + std::max<int64_t>(which - directions, 0) * directions * hidden;
  }

  std::vector<Direction> Of(int64_t layer, Value sequence) const {
    Builder& b = x.builder();
    const int64_t rows = kGates * hidden;
    const int64_t all = count * directions;
    const auto matrix = [&](int64_t earlier_columns, int64_t columns) {
      return Reshape(b.SliceAxis(flat, 0, b.Index(rows * earlier_columns), rows * columns), {rows, columns});
    };
    std::vector<Direction> each;
    for (int64_t which = layer * directions; which < (layer + 1) * directions; ++which) {
      const Ints reversed = each.empty() ? Ints{} : Ints{0};
      each.push_back({Reverse(sequence, reversed), b.SliceAxis(h, 0, b.Index(which), 1),
                      b.SliceAxis(c, 0, b.Index(which), 1), matrix(InputColumnsBefore(which), sequence.dim(2).size),
                      matrix(InputColumnsBefore(all) + which * hidden, hidden),
                      has_bias ? Flatten(matrix(InputColumnsBefore(all) + all * hidden + which, 1)) : Value(),
                      reversed});
    }
    return each;
  }
};

// A GPU's weight has a second set of biases, which MindSpore's CPU kernel lets pass and does not read.
Checked<Layers> ReadLayers(LoweringCall& call) {
  constexpr int64_t kMostLayers = 256;
  if (FGC_TRY(call.Integer("proj_size")) != 0) return call.Unsupported("a projection");
  Layers layers{FGC_TRY(call.Positive("num_layers")), FGC_TRY(call.Flag("bidirectional")) ? 2 : 1,
                FGC_TRY(call.Positive("input_size")), FGC_TRY(call.Positive("hidden_size")),
                FGC_TRY(call.Flag("has_bias"))};
  if (layers.count > kMostLayers) return call.Unsupported("so many layers");
  const int64_t all = layers.count * layers.directions;
  FGC_TRY(call.RequireEqual(call["x"].dim(2), layers.input, "the number of features"));
  const Extent biases = Extent(layers.has_bias ? all * kGates : 0) * layers.hidden;
  Extent size = Extent(kGates * layers.hidden) * (layers.InputColumnsBefore(all) + all * layers.hidden) + biases;
  if (Product(call["weights"].shape()) == size + biases) size = size + biases;
  FGC_TRY(call.RequireEqual(Product(call["weights"].shape()), size, "the number of weights"));
  FGC_TRY(call.Expect(size.constant().has_value(), "hidden_size", "smaller"));
  layers.x = call.WithDim(call.value("x"), 2, layers.input);
  layers.h = FGC_TRY(call.Shaped("h", {all, layers.x.dim(1), layers.hidden}));
  layers.c = FGC_TRY(call.Shaped("c", layers.h.shape()));
  layers.flat = call.CheckedReshape(call.value("weights"), {*size.constant()});
  return layers;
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

std::vector<Values> RunLayer(const Layers& layers, int64_t layer, Value sequence) {
  std::vector<Values> results;
  for (const Direction& direction : layers.Of(layer, sequence)) results.push_back(RunForward(direction));
  return results;
}

// The last two results are MindSpore's workspace.
Decomposed Lstm(LoweringCall& call) {
  const Layers layers = FGC_TRY(ReadLayers(call));
  Value sequence = layers.x;
  std::vector<Values> all;
  for (int64_t layer = 0; layer < layers.count; ++layer) {
    const std::vector<Values> results = RunLayer(layers, layer, sequence);
    sequence = JoinDirections(results, 0, 2);
    all = Joined(all, results);
  }
  const Value unused = call.builder().Full(sequence.dtype(), {1, 1}, 0);
  return Values{sequence, JoinDirections(all, 1, 0), JoinDirections(all, 2, 0), unused, unused};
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

// Gives the gradients of x, h, c and the flat weight. It is given only the last layer's outputs, so it runs the others
// again.
Decomposed LstmGrad(LoweringCall& call) {
  Builder& b = call.builder();
  const Layers layers = FGC_TRY(ReadLayers(call));
  Values sequences{layers.x};
  for (int64_t layer = 0; layer + 1 < layers.count; ++layer) {
    sequences.push_back(JoinDirections(RunLayer(layers, layer, sequences.back()), 0, 2));
  }
  sequences.push_back(FGC_TRY(call.Shaped("y", Replaced(layers.x.shape(), 2, Dim(layers.directions * layers.hidden)))));
  Value dy = FGC_TRY(call.Shaped("dy", sequences.back().shape()));
  const Value dh = FGC_TRY(call.Shaped("dh", layers.h.shape()));
  const Value dc = FGC_TRY(call.Shaped("dc", dh.shape()));
  std::vector<Values> all;
  for (int64_t layer = layers.count - 1; layer >= 0; --layer) {
    std::vector<Values> results;
    for (const Direction& direction : layers.Of(layer, sequences[layer])) {
      const int64_t d = std::ssize(results);
      const Value which = b.Index(layer * layers.directions + d);
      const auto own = [&](Value sequence) {
        return Reverse(b.SliceAxis(sequence, 2, b.Index(d * layers.hidden), layers.hidden), direction.reversed);
      };
      results.push_back(RunBackward(direction, own(sequences[layer + 1]), own(dy), At(dh, which), At(dc, which)));
    }
    dy = results.size() == 1 ? results[0][0] : results[0][0] + results[1][0];
    all = Joined(results, all);
  }
  Values parts{JoinDirections(all, 3, 0), JoinDirections(all, 4, 0)};
  if (layers.has_bias) parts.push_back(JoinDirections(all, 5, 0));
  const Value by_weights = PadAxis(b.Concat(parts, 0), 0, b.Index(0), layers.flat.dim(0));
  return Values{dy, JoinDirections(all, 1, 0), JoinDirections(all, 2, 0),
                Reshape(by_weights, call.value("weights").shape())};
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
