#include "compiler/quantization/quantize.h"

#include <algorithm>
#include <map>
#include <ranges>
#include <set>

#include "absl/log/check.h"
#include "compiler/ir/core_ops.h"
#include "compiler/ir/core_types.h"
#include "compiler/math/mathematics.h"
#include "compiler/passes/wrapper.h"
#include "compiler/quantization/blocks.h"
#include "compiler/quantization/layers.h"

namespace fgc::quantization {
namespace {

using enum DType;
using enum OpKind;

bool IsKeptWide(const Module& module, const Op& op, const std::vector<std::string>& names) {
  const Origin origin = module.origin(op);
  return std::ranges::any_of(names, [&](const std::string& name) { return origin.IsNamed(name); });
}

// The size up to which matrices keep 8 bits beside those of 4. Small ones, such as the keys' and the values' of grouped
// attention, cause far more than their share of the error. Matrices of one size are treated alike.
int64_t LargestWith8Bits(const std::vector<Layer>& layers) {
  constexpr int64_t kShare = 12;  // They may hold one in so many of the weights.
  std::map<int64_t, int64_t> totals;
  int64_t room = 0;
  for (const Layer& layer : layers) {
    if (layer.kind != Layer::Kind::kMatmul || layer.is_tied) continue;
    totals[layer.weights] += layer.weights;
    room += layer.weights;
  }
  room /= kShare;
  int64_t largest = 0;
  for (const auto& [size, total] : totals) {
    room -= total;
    if (room >= 0) largest = size;
  }
  return largest;
}

// By layer: whether it is a convolution with at most one layer between it and an image that the model is given. The
// first feature maps have a large mean beside their variation. A batch norm takes that out, and leaves its rounding
// error.
std::vector<bool> FindFirstLayers(const Module& module, const std::vector<Layer>& layers) {
  constexpr int kFar = 2;
  std::vector<int> distances(module.values.size());
  for (const ValueId value : module.values.ids()) {
    const Op* op = module.definition(value);
    const std::vector<ValueId>& inputs = module.body(Module::kEntry).parameters;
    int& distance = distances[value.index];
    if (op == nullptr || !IsTensorOp(op->kind)) {
      distance = module.values[value].is_global() || std::ranges::count(inputs, value) > 0 ? 0 : kFar;
      continue;
    }
    for (const ValueId operand : op->operands) distance = std::max(distance, distances[operand.index]);
    distance = std::min(kFar, distance + (op->kind == kConvolution || op->kind == kContract ? 1 : 0));
  }
  std::vector<bool> first;
  for (const Layer& layer : layers) {
    first.push_back(layer.kind != Layer::Kind::kMatmul && distances[layer.input.index] < kFar);
  }
  return first;
}

// Whether no element is below zero, as after a ReLU and a pooling.
bool IsNatural(Value x) {
  const Op* op = x.builder().module().definition(x.id());
  if (op == nullptr) return x.splat().value_or(-1) >= 0;
  const Values operands = x.builder().Wrap(op->operands);
  if (op->kind == kMax) return IsNatural(operands[1]);
  if (op->kind == kMin || op->kind == kPad) return IsNatural(operands[1]) && IsNatural(operands[0]);
  return (IsView(op->kind) || op->kind == kReduce) && IsNatural(operands[0]);
}

class Quantizer : public Rewriter {
 public:
  Quantizer(const Module& module, const Recipe& recipe, ValueId switches = {})
      : Rewriter(module), recipe_(recipe), layers_(FindLayers(module)), switches_(switches) {
    CHECK(layers_.size() == recipe.layers.size()) << "the recipe is for another module";
    for (const Layer& layer : layers_) {
      by_op_[layer.op] = &layer;
      readers_[layer.features].push_back(&layer);
    }
    if (switches.valid()) module.Walk(module.functions[Module::kEntry].body, [&](OpId id) { switchable_.insert(id); });
    for (const Op& op : module.ops) {
      if (IsTensorOp(op.kind)) continue;
      for (const ValueId operand : op.operands) {
        leaving_.insert(operand);
        for (const OpId view : module.ViewChain(operand)) leaving_.insert(module.ops[view].operands[0]);
      }
    }
  }

 private:
  const LayerChoice& ChoiceOf(const Layer& layer) const { return recipe_.layers[&layer - layers_.data()]; }
  bool HasGrid(const Layer& layer) const {
    return ChoiceOf(layer).precision == Precision::kInt8 && ChoiceOf(layer).ranges;
  }

  // With 4 bits the weights cause nearly all the error, so they get short blocks, and rotating would gain nothing.
  BlockFormat FormatFor(Value matrix) const {
    constexpr int64_t kShort = 32;
    if (recipe_.lowest == Precision::kInt4) return {kShort, false};
    return {matrix.dim(1).size % (2 * kShort) == 0 ? 2 * kShort : kShort, true};
  }

  Grid GridOf(const Layer& layer) const {
    const auto multiplies_bytes = [](const Layer* reader) { return reader->kind != Layer::Kind::kDepthwise; };
    return ChooseGrid(*ChoiceOf(layer).ranges, std::ranges::any_of(readers_.at(layer.features), multiplies_bytes));
  }

  // A narrow table is no quicker to look up, and its error goes through every layer. So bfloat16, which is chosen for
  // its accuracy, takes only a table that a matmul needs narrow anyway.
  bool NarrowsTable(const Op& op) const {
    if (!IsEmbedding(source(), op, layers_) || IsKeptWide(source(), op, recipe_.keep_wide)) return false;
    return recipe_.lowest != Precision::kBF16 || std::ranges::count(layers_, GatherOp(op).table, &Layer::weight) > 0;
  }

  void Rewrite(OpId id) override {
    const Op& op = source().ops[id];
    if (const auto layer = by_op_.find(id); layer != by_op_.end()) {
      RewriteLayer(*layer->second);
    } else if (!switches_.valid() && NarrowsTable(op)) {
      Bind(op.result(), Cast(LookUp(op), source().type(op.result()).dtype));
    } else {
      Rewriter::Rewrite(id);
    }
    if (IsTensorOp(op.kind) && !switches_.valid()) StoreNarrow(op.result());
  }

  // Feature maps are large, so one that only narrow convolutions multiply is stored only narrow. Its other users, such
  // as a residual sum, widen it again.
  void StoreNarrow(ValueId value) {
    const auto found = readers_.find(value);
    if (found == readers_.end() || leaving_.contains(value) || source().type(value).dtype != kF32) return;
    const Layer& first = *found->second[0];
    const auto is_alike = [&](const Layer* layer) {
      return layer->kind != Layer::Kind::kMatmul && layer->channel_axis == first.channel_axis &&
             (HasGrid(first) ? HasGrid(*layer) : ChoiceOf(*layer).precision == Precision::kBF16);
    };
    if (!std::ranges::all_of(found->second, is_alike)) return;
    const Value narrow = narrow_[value] = NarrowFeatures(first);
    Bind(value, HasGrid(first) ? Decode(narrow, first.channel_axis, GridOf(first)) : Cast(narrow, kF32));
  }

  Value NarrowFeatures(const Layer& layer) {
    if (const auto stored = narrow_.find(layer.features); stored != narrow_.end()) return stored->second;
    const Value x = Lookup(layer.features);
    return HasGrid(layer) ? Encode(x, layer.channel_axis, GridOf(layer)) : builder().Materialize(Cast(x, kBF16));
  }

  // Makes the layer's input from its narrow features, in which `zero` stands for zero.
  Value AsInput(const Layer& layer, Value x, double zero) {
    for (const OpId id : layer.moves | std::views::reverse) {
      const Op& move = source().ops[id];
      Values operands = LookupAll(move.operands);
      operands[0] = x;
      if (move.kind == kPad) operands[1] = builder().Scalar(x.dtype(), zero);
      x = builder().Emit(move, operands, {x.dtype(), MapType(move.result()).shape});
    }
    return x;
  }

  void RewriteLayer(const Layer& layer) {
    const Op& op = source().ops[layer.op];
    const Type type = MapType(op.result());
    const auto compute = [&](int lowers) -> Values {
      if (lowers == 0 || ChoiceOf(layer).precision == Precision::kF32) {
        return {builder().Emit(op, LookupAll(op.operands), type)};
      }
      return {Cast(layer.kind == Layer::Kind::kMatmul ? Multiply(layer) : Convolve(layer), type.dtype)};
    };
    if (!switchable_.contains(layer.op)) return Bind(op.result(), compute(1)[0]);
    const Value lowers = Row(Lookup(switches_), 0, builder().Index(&layer - layers_.data()));
    Bind(op.result(), builder().Choose(lowers, 2, {type}, compute)[0]);
  }

  static Value Rescale(Value sums, const ByteFilter& filter) {
    const int64_t last = sums.rank() - 1;
    return Cast(sums, kF32) * Along(filter.scales, sums.shape(), last) + Along(filter.bias, sums.shape(), last);
  }

  Value Convolve(const Layer& layer) {
    Builder& b = builder();
    const ConvolutionOp attrs(source().ops[layer.op]);
    const auto convolve = [&](Value x, Value filter, DType dtype) {
      return b.Convolution(Cast(x, dtype), Cast(filter, dtype), attrs.strides, attrs.dilations, attrs.groups);
    };
    const Value filter = Cast(Lookup(layer.weight), kF32);
    const auto convolve_bytes = [&](Value codes, const Grid& grid) {
      const bool is_float = layer.kind == Layer::Kind::kDepthwise;
      const ByteFilter bytes = (is_float ? RescaleFilter : QuantizeFilter)(filter, attrs.groups, grid);
      return Rescale(convolve(AsInput(layer, codes, grid.zero), bytes.codes, is_float ? kF32 : kI32), bytes);
    };
    if (ChoiceOf(layer).precision == Precision::kBF16) {
      return convolve(AsInput(layer, NarrowFeatures(layer), 0),
                      layer.kind == Layer::Kind::kDepthwise ? filter : Cast(filter, kBF16), kF32);
    }
    if (HasGrid(layer)) return convolve_bytes(NarrowFeatures(layer), GridOf(layer));
    if (layer.kind == Layer::Kind::kDepthwise) return convolve(Lookup(layer.input), filter, kF32);

    const Value x = Cast(Lookup(layer.features), kF32);
    const Grid grid = UnitGrid(x.dim(layer.channel_axis).size, !IsNatural(x));
    // Threads share the first pass, which leaves a number for each line of the image.
    const Value by_line = b.Materialize(Reduce(kMax, Abs(x), AxisRange(2, x.rank())));
    const Value steps = StepFor(Reduce(kMax, by_line, {1}), UINT8_MAX - grid.zero);
    const Value y = convolve_bytes(Encode(x * Along(1 / steps, x.shape(), 0), layer.channel_axis, grid), grid);
    return y * Along(steps, y.shape(), 0);
  }

  Value Multiply(const Layer& layer) {
    Builder& b = builder();
    const Op& op = source().ops[layer.op];
    const ContractOp contract(op);
    const bool is_lhs = contract.lhs == layer.input;
    const Ints& labels = is_lhs ? contract.lhs_labels : contract.rhs_labels;
    const Ints& weight_labels = is_lhs ? contract.rhs_labels : contract.lhs_labels;
    const int rank = source().type(op.result()).rank();
    const Value weight = Lookup(layer.weight);
    const Precision precision = ChoiceOf(layer).precision;
    if (precision == Precision::kBF16) {
      return b.Contract(Cast(Lookup(layer.input), kBF16), labels, Cast(weight, kBF16), weight_labels, rank, kF32);
    }

    // The others work on [rows..., depth] and [columns, depth], and give [rows..., columns].
    const int64_t depth_axis = AxesOfLabels(labels, {{rank}})[0];
    const bool is_by_column = weight_labels[1] == rank;
    const Value matrix = Cast(is_by_column ? weight : b.Transpose(weight, {1, 0}), kF32);
    Ints made = Pick(labels, OtherAxes(rank, {depth_axis}));
    made.push_back(weight_labels[is_by_column ? 0 : 1]);
    const Shape shape = Pick(MapType(op.result()).shape, made);
    Value y;
    if (HasGrid(layer)) {
      const Grid grid = GridOf(layer);
      const Value x = MoveAxis(AsInput(layer, NarrowFeatures(layer), grid.zero), depth_axis, rank - 1);
      const ByteFilter bytes = QuantizeFilter(b.Transpose(matrix, {1, 0}), 1, grid);
      y = Rescale(b.Contract(x, Joined(Axes(rank - 1), {rank}), bytes.codes, {rank, rank - 1}, rank, kI32), bytes);
    } else {
      const Value rows = MergeAxes(MoveAxis(Lookup(layer.input), depth_axis, rank - 1), 0, rank - 1);
      y = MultiplyByBlocks(rows, QuantizeBlocks(matrix, FormatFor(matrix), precision == Precision::kInt4 ? 4 : 8));
    }
    return b.Transpose(Reshape(y, shape), InversePermutation(made));
  }

  // A table takes the form that a layer of 8 bits would give it, so that a tied one is stored once.
  Value LookUp(const Op& op) {
    const Value table = Lookup(GatherOp(op).table);
    const Value indices = Lookup(GatherOp(op).indices);
    if (recipe_.lowest == Precision::kBF16) {
      return builder().Gather(IsHalf(table.dtype()) ? table : Cast(table, kBF16), indices, 0);
    }
    const BlockMatrix matrix = QuantizeBlocks(Cast(table, kF32), FormatFor(table), 8);
    return Reshape(LookUpBlocks(matrix, Flatten(indices), table.dim(1).size), MapType(op.result()).shape);
  }

  const Recipe& recipe_;
  std::vector<Layer> layers_;
  ValueId switches_;
  std::set<OpId> switchable_;
  std::map<OpId, const Layer*> by_op_;
  std::map<ValueId, std::vector<const Layer*>> readers_;  // By their features.
  std::set<ValueId> leaving_;                             // Results, state and other values that must stay as they are.
  std::map<ValueId, Value> narrow_;                       // The features that are stored only narrow.
};

}  // namespace

std::vector<std::string> PrecisionNames() { return {"f32", "bf16", "int8", "int4"}; }

Recipe DefaultRecipe(const Module& module, Precision lowest, std::vector<std::string> keep_wide) {
  constexpr int64_t kDeepestByteSum = INT32_MAX / (UINT8_MAX * INT8_MAX);  // A longer one could overflow.
  const std::vector<Layer> layers = FindLayers(module);
  const int64_t largest_with_8_bits = LargestWith8Bits(layers);
  const std::vector<bool> is_first = FindFirstLayers(module, layers);
  // They stay wide only while that costs little.
  constexpr double kMostWideShare = 0.1;
  double room = 0;
  for (const Layer& layer : layers) room += kMostWideShare * layer.work;
  Recipe recipe{lowest, std::move(keep_wide)};
  for (const Layer& layer : layers) {
    Precision precision = lowest;
    if (layer.kind != Layer::Kind::kMatmul || layer.is_tied || layer.weights <= largest_with_8_bits) {
      precision = std::min(precision, Precision::kInt8);
    }
    if (layer.depth > kDeepestByteSum) precision = std::min(precision, Precision::kBF16);
    if (precision == Precision::kBF16 && is_first[recipe.layers.size()] && layer.work <= room) {
      room -= layer.work;
      precision = Precision::kF32;
    }
    const bool is_half_already = precision == Precision::kBF16 && IsHalf(module.type(layer.weight).dtype);
    if (is_half_already || IsKeptWide(module, module.ops[layer.op], recipe.keep_wide)) precision = Precision::kF32;
    recipe.layers.push_back({precision});
  }
  return recipe;
}

Module Quantize(const Module& module, const Recipe& recipe) { return Quantizer(module, recipe).Run(); }

Module QuantizeSwitchably(const Module& module, const Recipe& recipe) {
  Wrapper wrapper(module);
  const Values inputs = wrapper.CopyInputs();
  const Value switches = wrapper.AddInput("switches", {kBool, {std::ssize(recipe.layers)}});
  const Module wrapped = wrapper.Finish(wrapper.Call(inputs));
  return Quantizer(wrapped, recipe, switches.id()).Run();
}

}  // namespace fgc::quantization
