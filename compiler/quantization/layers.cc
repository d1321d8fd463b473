#include "compiler/quantization/layers.h"

#include <algorithm>
#include <optional>
#include <set>

#include "compiler/ir/core_ops.h"
#include "compiler/ir/core_types.h"
#include "compiler/schedule/weight_folding.h"

namespace fgc::quantization {
namespace {

using enum OpKind;

bool IsLookUp(const Module& module, const Op& op) {
  if (op.kind != kGather || GatherOp(op).axis != 0) return false;
  const ValueInfo& table = module.values[GatherOp(op).table];
  return table.kind == ValueInfo::Kind::kWeight && table.type.rank() == 2;
}

bool CanBeNarrowed(DType dtype) { return dtype == DType::kF32 || IsHalf(dtype); }

// Where an axis of the op's result is in its operand, if the op only moves whole channels or pads them with zeros.
std::optional<int64_t> ChannelsBefore(const Module& module, const Op& op, int64_t axis) {
  const Shape& shape = module.type(op.result()).shape;
  if (op.kind == kTranspose) {
    const Ints order = TransposeOp(op).order;
    return order[0] == 0 ? std::optional(order[axis]) : std::nullopt;
  }
  if (op.kind == kPad) {
    const PadOp pad(op);
    const Shape& inner = module.type(pad.input).shape;
    const bool fills_with_zero =
        module.values[pad.fill].kind == ValueInfo::Kind::kConstant && module.tensor(pad.fill)->Real(0) == 0;
    return fills_with_zero && inner[axis] == shape[axis] && inner[0] == shape[0] ? std::optional(axis) : std::nullopt;
  }
  if (op.kind != kReshape || axis + 1 != std::ssize(shape)) return std::nullopt;
  const Shape& inner = module.type(op.operands[0]).shape;
  return !inner.empty() && inner.back() == shape.back() ? std::optional(std::ssize(inner) - 1) : std::nullopt;
}

void FindFeatures(const Module& module, Layer& layer) {
  layer.features = layer.input;
  while (const Op* op = module.definition(layer.features)) {
    // A convolution scales each image by itself, so its batch must stay the first axis.
    if (!IsIndexMap(op->kind) || (op->kind == kReshape && layer.kind != Layer::Kind::kMatmul)) return;
    const std::optional<int64_t> axis = ChannelsBefore(module, *op, layer.channel_axis);
    if (!axis) return;
    layer.moves.push_back(module.values[layer.features].op);
    layer.features = op->operands[0];
    layer.channel_axis = *axis;
  }
}

// By value: whether any stored tensor goes into it. A matrix that is made by a formula, as those of a Fourier transform
// are, is no weight, and its digits matter.
std::vector<bool> FindStored(const Module& module) {
  std::vector<bool> stored(module.values.size());
  for (const ValueId value : module.values.ids()) {
    const Op* op = module.definition(value);
    stored[value.index] =
        op == nullptr ? module.type(value).rank() > 0
                      : std::ranges::any_of(op->operands, [&](ValueId operand) { return stored[operand.index]; });
  }
  return stored;
}

std::optional<Layer> AsLayer(const Module& module, const Op& op, const std::vector<bool>& precomputable) {
  constexpr int64_t kNarrowestGroup = 4;
  if ((op.kind != kContract && op.kind != kConvolution) || op.operands.size() != 2) return std::nullopt;
  const int side = op.kind == kContract && precomputable[op.operands[0].index] ? 1 : 0;
  Layer layer{.input = op.operands[side], .weight = op.operands[1 - side]};
  if (precomputable[layer.input.index] || !precomputable[layer.weight.index]) return std::nullopt;
  const Ints weight = *StaticExtents(module.type(layer.weight).shape);
  layer.weights = Product(weight);
  if (layer.weights == 0) return std::nullopt;
  if (op.kind == kConvolution) {
    const int64_t groups = ConvolutionOp(op).groups;
    const bool is_narrow =
        weight.back() / groups < kNarrowestGroup || (groups > 1 && weight.end()[-2] % kNarrowestGroup != 0);
    layer.kind = is_narrow ? Layer::Kind::kDepthwise : Layer::Kind::kConvolution;
    layer.channel_axis = module.type(layer.input).rank() - 1;
    layer.depth = layer.weights / weight.back();
    return layer;
  }
  const LabelRoles roles = Roles(module, op);
  if (!roles.batch.empty() || roles.summed.size() != 1 || weight.size() != 2) return std::nullopt;
  const ContractOp contract(op);
  layer.channel_axis = AxesOfLabels(side == 0 ? contract.lhs_labels : contract.rhs_labels, {roles.summed})[0];
  layer.depth = module.type(layer.input).shape[layer.channel_axis].size;
  return layer.weights / layer.depth >= kNarrowestGroup ? std::optional(layer) : std::nullopt;
}

}  // namespace

std::vector<Layer> FindLayers(const Module& module) {
  constexpr int64_t kFewestWeights = 256;
  constexpr int64_t kShortestSum = 8;
  const std::vector<bool> precomputable = FindPrecomputable(module);
  const std::vector<bool> stored = FindStored(module);
  const std::vector<OpId>& body = module.body(Module::kEntry).ops;
  const std::set<OpId> outermost(body.begin(), body.end());
  std::set<ValueId> tables;
  for (const Op& op : module.ops) {
    if (IsLookUp(module, op)) tables.insert(GatherOp(op).table);
  }
  std::vector<Layer> layers;
  for (const OpId id : module.ops.ids()) {
    std::optional<Layer> layer = AsLayer(module, module.ops[id], precomputable);
    if (!layer || !stored[layer->weight.index] || layer->weights < kFewestWeights || layer->depth < kShortestSum) {
      continue;
    }
    const Type& result = module.type(module.ops[id].result());
    if (!CanBeNarrowed(result.dtype)) continue;
    layer->op = id;
    layer->is_outermost = outermost.contains(id);
    layer->is_tied = tables.contains(layer->weight);
    layer->work = static_cast<double>(layer->depth);
    for (const Dim dim : result.shape) layer->work *= static_cast<double>(dim.is_static() ? dim.size : 1);
    FindFeatures(module, *layer);
    layers.push_back(*std::move(layer));
  }
  return layers;
}

bool IsEmbedding(const Module& module, const Op& op, const std::vector<Layer>& layers) {
  constexpr int64_t kLarge = 1 << 20;  // Elements.
  constexpr int64_t kShortestRow = 64;
  if (!IsLookUp(module, op)) return false;
  const ValueId table = GatherOp(op).table;
  const Type& type = module.type(table);
  const bool is_large = StaticSize(type.shape) >= kLarge && type.shape[1].size >= kShortestRow;
  return CanBeNarrowed(type.dtype) && (is_large || std::ranges::count(layers, table, &Layer::weight) > 0);
}

}  // namespace fgc::quantization
