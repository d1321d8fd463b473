#include "compiler/training/less_bn.h"

#include <algorithm>
#include <array>
#include <map>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "compiler/primitives/graph_ops.h"
#include "compiler/primitives/traits.h"

namespace fgc::train {
namespace {

constexpr std::string_view kWeight = ".weight";
constexpr size_t kEpsilon = batch_norm::kIsTraining + 1;  // Among a batch norm's operands.

// Looks through what only reads, orders or casts a tensor.
ValueId Underlying(const Module& graph, ValueId value) {
  const auto passes_on = [](const Op* op) {
    return op != nullptr && !op->operands.empty() &&
           (op->primitive == prim::kLoad || op->primitive == prim::kDepend || op->primitive == prim::kCast);
  };
  while (passes_on(graph.definition(value))) value = graph.definition(value)->operands[0];
  return value;
}

// The name of the weight that is this operand, or nothing.
std::string WeightAt(const Module& graph, const Op& op, size_t position) {
  if (position >= op.operands.size()) return "";
  const ValueInfo& value = graph.values[Underlying(graph, op.operands[position])];
  return value.kind == ValueInfo::Kind::kWeight ? value.name : "";
}

ValueId FindWeight(const Module& graph, const std::string& name) {
  const auto found = std::ranges::find(graph.weights, name, [&](ValueId weight) { return graph.values[weight].name; });
  return found != graph.weights.end() ? *found : ValueId{};
}

// If the value is a batch norm of a convolution, gives the norm, and moves the value on to the convolution's input.
OpId TakeNormOfConvolution(const Module& graph, ValueId& value) {
  const auto take = [&](auto holds) {
    const OpId id = graph.values[Underlying(graph, value)].op;
    if (!id.valid() || graph.ops[id].operands.empty() || !holds(graph.ops[id].primitive)) return OpId{};
    value = graph.ops[id].operands[0];
    return id;
  };
  const auto with = [](PrimitiveTrait trait) {
    return [trait](std::string_view primitive) { return HasTrait(primitive, trait); };
  };
  take([](std::string_view primitive) { return primitive == prim::kRelu; });
  if (!take(with(PrimitiveTrait::kPicksItem)).valid()) return {};
  const OpId norm = take(with(PrimitiveTrait::kBatchNorm));
  take([](std::string_view primitive) { return primitive == "BiasAdd"; });
  return norm.valid() && graph.ops[norm].operands.size() > batch_norm::kVariance &&
                 take(with(PrimitiveTrait::kConvolution)).valid()
             ? norm
             : OpId{};
}

// A shortcut is the block's input itself, or a projection of it with no activation. That may pool it first.
bool IsShortcutFrom(const Module& graph, ValueId shortcut, ValueId input) {
  const auto has_arrived = [&] { return Underlying(graph, shortcut) == Underlying(graph, input); };
  if (has_arrived()) return true;
  const Op* last = graph.definition(Underlying(graph, shortcut));
  if (last == nullptr || last->primitive == prim::kRelu || !TakeNormOfConvolution(graph, shortcut).valid())
    return false;
  const Op* pool = graph.definition(Underlying(graph, shortcut));
  if (!has_arrived() && pool != nullptr && HasTrait(pool->primitive, PrimitiveTrait::kPooling) &&
      !pool->operands.empty())
    shortcut = pool->operands[0];
  return has_arrived();
}

void DropNorm(Module& graph, Op& norm) {
  const auto attribute = norm.attributes.find("epsilon");
  const Literal given = norm.operands.size() > kEpsilon      ? graph.values[norm.operands[kEpsilon]].literal
                        : attribute != norm.attributes.end() ? attribute->second
                                                             : Literal{};
  const double epsilon = given.As<double>() != nullptr ? *given.As<double>() : 1e-5;
  for (size_t position = 1; const double number : {1.0, 0.0, 0.0, 1 - epsilon}) {
    const ValueId weight = Underlying(graph, norm.operands[position++]);
    if (graph.values[weight].kind != ValueInfo::Kind::kWeight) continue;
    Tensor identity = Tensor::Zeros(graph.tensor(weight)->dtype(), graph.tensor(weight)->shape());
    for (int64_t i = 0; i < identity.size(); ++i) identity.SetReal(i, number);
    graph.values[weight].literal = {identity};
  }
  norm.primitive = prim::kMakeTuple;
  norm.operands.resize(1);
  norm.attributes.clear();
}

// The layer, if the op is the product of a Dense layer.
std::string DenseLayerOf(const Module& graph, const Op& op) {
  if (op.primitive != "MatMul" && op.primitive != "Dense") return "";
  const std::string weight = WeightAt(graph, op, 1);
  std::string_view layer = weight;
  const auto flag = op.attributes.find("transpose_b");
  const bool is_transposed = op.primitive == "Dense" ||
                             (flag != op.attributes.end() && flag->second == Literal{true}) ||
                             (op.operands.size() > 3 && graph.values[op.operands[3]].literal == Literal{true});
  return is_transposed && absl::ConsumeSuffix(&layer, kWeight) ? std::string(layer) : "";
}

// Rewrites the uses of one Dense layer in one graph.
class HeadRewriter {
 public:
  HeadRewriter(Module& graph, RegionId region, const std::string& layer, ValueId multiplier)
      : graph_(graph), region_(region), layer_(layer), multiplier_(multiplier) {}

  void Run() {
    for (const OpId id : std::exchange(graph_.regions[region_].ops, {})) {
      if (DenseLayerOf(graph_, graph_.ops[id]) == layer_) {
        Normalise(id);
      } else {
        SkipIfBiasOrActivation(graph_.ops[id]);
      }
      graph_.regions[region_].ops.push_back(id);
    }
  }

 private:
  ValueId Add(Op op) { return graph_.AddResult(graph_.AddOp(region_, std::move(op)), Type::Unstated()); }

  // The op itself becomes the last of the new ones, so that its users need no change.
  void Normalise(OpId id) {
    Op product = graph_.ops[id];
    product.results.clear();
    if (product.primitive == "Dense") product.operands.resize(2);
    for (ValueId& operand : std::span(product.operands).first(2)) {
      operand = Add({.operands = {operand},
                     .attributes = {{"axis", Literal{int64_t{-1}}}},
                     .primitive = "L2Normalize",
                     .origin = product.origin});
    }
    const ValueId cosines = Add(std::move(product));
    Op& op = graph_.ops[id];
    op.primitive = "Mul";
    op.operands = {cosines, multiplier_};
    op.attributes.clear();
    outputs_.insert(op.result());
    activation_ = graph_.origin(op).Layer() + ".activation";
  }

  void SkipIfBiasOrActivation(Op& op) {
    const auto input = std::ranges::find_if(op.operands, [&](ValueId operand) { return outputs_.contains(operand); });
    if (input == op.operands.end() || op.kind != OpKind::kPrimitive ||
        (WeightAt(graph_, op, 1) != layer_ + ".bias" && graph_.origin(op).Layer() != activation_)) {
      return;
    }
    op.operands = {ValueId(*input)};
    op.primitive = "Identity";
    op.attributes.clear();
    outputs_.insert(op.result());
  }

  Module& graph_;
  RegionId region_;
  const std::string& layer_;
  ValueId multiplier_;
  std::string activation_;
  std::set<ValueId> outputs_;
};

}  // namespace

std::vector<std::string> DropResidualNorms(Module& graph) {
  std::set<OpId> dropped;
  for (const Op& op : graph.ops) {
    if ((op.primitive != "Add" && op.primitive != "AddExt" && op.primitive != "InplaceAddExt") ||
        op.operands.size() < 2)
      continue;
    for (const size_t side : {0, 1}) {
      ValueId input = op.operands[side];
      std::array<OpId, 3> norms;
      const auto take = [&](OpId& norm) { return (norm = TakeNormOfConvolution(graph, input)).valid(); };
      if (std::ranges::all_of(norms, take) && IsShortcutFrom(graph, op.operands[1 - side], input))
        dropped.insert({norms[1], norms[2]});
    }
  }
  std::vector<std::string> layers;
  for (const OpId norm : dropped) {
    const std::string gamma = WeightAt(graph, graph.ops[norm], 1);
    layers.push_back(gamma.substr(0, gamma.rfind('.')));
    DropNorm(graph, graph.ops[norm]);
  }
  return layers;
}

std::vector<std::string> DenseLayers(const Module& graph) {
  std::set<std::string> used;
  for (const Op& op : graph.ops) used.insert(DenseLayerOf(graph, op));
  std::vector<std::string> layers;
  for (const ValueId weight : graph.weights) {
    std::string_view layer = graph.values[weight].name;
    if (absl::ConsumeSuffix(&layer, kWeight) &&
        (used.contains(std::string(layer)) || FindWeight(graph, absl::StrCat(layer, kMultiplier)).valid())) {
      layers.emplace_back(layer);
    }
  }
  return layers;
}

std::vector<std::string> Heads(const Module& graph) {
  std::vector<std::string> heads;
  const auto parent = [](const std::string& layer) { return layer.substr(0, layer.rfind('.') + 1); };
  for (const std::string& layer : DenseLayers(graph)) {
    std::erase_if(heads, [&](const std::string& earlier) { return parent(earlier) == parent(layer); });
    heads.push_back(layer);
  }
  return heads;
}

void NormaliseHead(Module& graph, const std::string& layer) {
  const std::string name = absl::StrCat(layer, kMultiplier);
  if (FindWeight(graph, name).valid()) return;
  const ValueId weight = FindWeight(graph, absl::StrCat(layer, kWeight));
  const ValueId multiplier = graph.AddWeight(name, Tensor::Scalar(graph.type(weight).dtype, 1).Reshaped({1}));
  std::rotate(std::ranges::find(graph.weights, weight) + 1, graph.weights.end() - 1, graph.weights.end());
  for (const Function& function : graph.functions) HeadRewriter(graph, function.body, layer, multiplier).Run();
  // Effect tokens still mention the bias, so it stays as a constant.
  if (const ValueId bias = FindWeight(graph, layer + ".bias"); bias.valid()) {
    graph.values[bias].kind = ValueInfo::Kind::kConstant;
    std::erase(graph.weights, bias);
  }
}

std::set<std::string> CentralisedWeights(const Module& graph) {
  constexpr int64_t kMultiple = 16;
  std::set<std::string> names;
  for (const ValueId weight : graph.weights) {
    const ValueInfo& info = graph.values[weight];
    const auto has = [&](std::string_view part) { return absl::StrContains(info.name, part); };
    const bool is_head = FindWeight(graph, absl::StrCat(absl::StripSuffix(info.name, kWeight), kMultiplier)).valid();
    if (info.type.rank() >= 2 && info.type.shape[1].size % kMultiple == 0 && !has("beta") && !has("gamma") &&
        !has("bias") && !is_head) {
      names.insert(info.name);
    }
  }
  for (const Op& op : graph.ops) {
    const auto groups = op.attributes.find("group");
    if (HasTrait(op.primitive, PrimitiveTrait::kConvolution) && groups != op.attributes.end() &&
        groups->second != Literal{int64_t{1}}) {
      names.erase(WeightAt(graph, op, 1));
    }
  }
  return names;
}

}  // namespace fgc::train
