// The LSTM primitive. MindSpore exports its other recurrent layers as ordinary operators.
#include "absl/strings/str_cat.h"
#include "compiler/ops/lowering.h"
#include "compiler/ops/registry.h"

namespace fgc {
namespace {

constexpr int64_t kGates = 4;  // Input, forget, cell and output.

struct Sizes {
  int64_t input;
  int64_t hidden;
  bool has_bias;

  // The flat weight holds the input matrix, then the hidden matrix, then the bias.
  Extent weights() const { return Extent(kGates * hidden) * (input + hidden + (has_bias ? 1 : 0)); }
};

Checked<Sizes> ReadSizes(const Call& call) {
  if (FGC_TRY(call.Integer("num_layers")) != 1 || FGC_TRY(call.Flag("bidirectional")) ||
      FGC_TRY(call.Integer("proj_size")) != 0) {
    return call.Unsupported("several layers, two directions or a projection in one node")
        .Help("use nn.LSTM, which exports one node for each layer and direction");
  }
  return Sizes{FGC_TRY(call.Positive("input_size")), FGC_TRY(call.Positive("hidden_size")),
               FGC_TRY(call.Flag("has_bias"))};
}

// x is [steps, batch, input], and h and c are [1, batch, hidden]. The last two results are MindSpore's workspace.
Checked<Abstract> InferLstm(Call& call) {
  const Sizes sizes = FGC_TRY(ReadSizes(call));
  const Abstract x = FGC_TRY(call.Tensor("x", 3, 3));
  FGC_TRY(call.RequireEqual(x.dim(2), sizes.input, "the number of features"));
  for (const std::string_view name : {"h", "c"}) {
    const Abstract state = FGC_TRY(call.Tensor(name, 3, 3));
    const Extents wanted{1, x.dim(1), sizes.hidden};
    for (int axis = 0; axis < 3; ++axis) {
      FGC_TRY(call.RequireEqual(state.dim(axis), wanted[axis], absl::StrCat("axis ", axis, " of `", name, "`")));
    }
  }
  FGC_TRY(
      call.RequireEqual(Product(FGC_TRY(call.Tensor("weights")).shape()), sizes.weights(), "the number of weights"));
  FGC_TRY(call.RequireFloat("x"));
  FGC_TRY(call.RequireSameDType({"x", "h", "c", "weights"}));
  const Abstract state = Abstract::Tensor(x.dtype(), {1, x.dim(1), sizes.hidden});
  const Abstract unused = state.WithShape({1, 1});
  return Abstract::Tuple({state.WithShape({x.dim(0), x.dim(1), sizes.hidden}), state, state, unused, unused});
}

Values LowerLstm(Lowering& call) {
  Builder& b = call.builder();
  const Sizes sizes = *ReadSizes(call);
  const Value x = call.WithDim(call.value("x"), 2, sizes.input);
  const Dim batch = x.dim(1);
  const Shape state_shape{1, batch, sizes.hidden};
  const auto state = [&](std::string_view name) {
    Value value = call.value(name);
    for (int axis = 0; axis < 3; ++axis) value = call.WithDim(value, axis, state_shape[axis]);
    return value;
  };

  const int64_t rows = kGates * sizes.hidden;
  const Value packed = call.value("weights");
  const Value flat =
      call.WithDim(b.Reshape(packed, {Builder::AsDim(b.Size(packed.shape()))}), 0, *sizes.weights().constant());
  const auto matrix = [&](int64_t skipped, int64_t columns) {
    return b.Reshape(b.SliceAxis(flat, 0, b.Index(rows * skipped), rows * columns), {rows, columns});
  };
  const auto project = [&](Value input, Value weight) { return b.Contract(input, {0, 1, 3}, weight, {2, 3}, 3); };

  // The inputs' share of the gates does not depend on the state, so it is one large product before the loop.
  Value inputs = project(x, matrix(0, sizes.input));
  if (sizes.has_bias)
    inputs = inputs + b.Broadcast(b.Reshape(matrix(sizes.input + sizes.hidden, 1), {rows}), inputs.shape(), {2});
  const Value recurrent = matrix(sizes.input, sizes.hidden);

  const Values initial{b.Full(x.dtype(), {x.dim(0), batch, sizes.hidden}, 0), state("h"), state("c")};
  Values results = b.For(b.Extent(x.dim(0)), initial, [&](Value step, const Values& carried) -> Values {
    const Value share = b.SliceAxis(inputs, 0, step, 1);
    const Value gates = project(carried[1], recurrent) + share;
    Values gate;
    for (int64_t i = 0; i < kGates; ++i) gate.push_back(b.SliceAxis(gates, 2, b.Index(i * sizes.hidden), sizes.hidden));
    const Value kept = Sigmoid(gate[1]) * carried[2];
    const Value c = kept + Sigmoid(gate[0]) * Unary(OpKind::kTanh, gate[2]);
    const Value h = Sigmoid(gate[3]) * Unary(OpKind::kTanh, c);
    return {b.Update(carried[0], h, {step, b.Index(0), b.Index(0)}), h, c};
  });
  results.resize(5, b.Full(x.dtype(), {1, 1}, 0));
  return results;
}

}  // namespace

Operators RecurrentOperators() {
  return {{"LSTM",
           "x, h, c, weights, input_size, hidden_size, has_bias=true, num_layers=1, bidirectional=false, proj_size=0",
           InferLstm, LowerLstm}};
}

}  // namespace fgc
