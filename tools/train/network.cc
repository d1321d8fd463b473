#include "tools/train/network.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "analysis/sharding/plan.h"
#include "compiler/lower/lower.h"
#include "compiler/ops/registry.h"
#include "compiler/passes/simplify.h"

namespace fgc::train {
namespace {

// An argument is the operand at its position, or else the attribute of its name.
void SetArgument(Module& graph, Op& op, std::string_view name, const Literal& value) {
  const Operator* definition = FindOperator(op.primitive);
  if (definition == nullptr) return;
  const std::vector<Parameter>& parameters = definition->signature.parameters();
  const size_t position = std::ranges::find(parameters, name, &Parameter::name) - parameters.begin();
  if (position == parameters.size()) return;
  op.attributes.insert_or_assign(std::string(name), value);
  if (position >= op.operands.size()) return;
  // The last operand may be a token, which is no argument.
  const ValueInfo& given = graph.values[op.operands[position]];
  if (given.kind == ValueInfo::Kind::kConstant && given.literal.As<Token>() == nullptr)
    op.operands[position] = graph.AddConstant(value);
}

void SwitchToInference(Module& graph) {
  for (Op& op : graph.ops) {
    if (op.primitive.ends_with("Grad")) continue;
    SetArgument(graph, op, "is_training", {false});
    SetArgument(graph, op, "keep_prob", {1.0});
  }
}

// A shape or a number starts with it. It may have been multiplied by other extents, or inverted.
bool MayHold(const Literal& literal, double extent) {
  constexpr int64_t kLongestShape = 8;
  if (const auto* items = literal.As<Literal::Tuple>()) {
    return !items->empty() &&
           (MayHold(items->front(), extent) || std::ranges::count(*items, Literal{static_cast<int64_t>(extent)}) > 0);
  }
  const auto* tensor = literal.As<Tensor>();
  double number = tensor != nullptr && !tensor->elided() && tensor->size() > 0 && tensor->size() <= kLongestShape
                      ? tensor->Real(0)
                      : 0;
  if (const auto* integer = literal.As<int64_t>()) number = static_cast<double>(*integer);
  if (const auto* real = literal.As<double>()) number = *real;
  return (number >= extent && std::fmod(number, extent) == 0) ||
         static_cast<float>(number) == static_cast<float>(1 / extent);
}

Checked<Module> Whole(const TypedGraph& graph) { return Simplify(FGC_TRY(Lower(graph, true))); }

Checked<Module> Sharded(const TypedGraph& graph, sharding::Options options, bool is_full_batch) {
  options.is_lenient = !is_full_batch;
  Diagnostics found;
  std::optional<sharding::Plan> plan = sharding::MakePlan(graph, options, found);
  if (plan) return std::move(plan->module);
  Diagnostic first = *std::ranges::find_if(found, &Diagnostic::is_error);
  return std::ranges::count_if(found, &Diagnostic::is_error) > 1
             ? std::move(first).With({"there are more, which `fgc shard` lists"})
             : first;
}

}  // namespace

bool Network::MayHoldExtent(int64_t extent) const {
  for (const Op& op : graph_.ops) {
    // The constants of these are positions, or the geometry of a window.
    if (op.primitive.ends_with("GetItem") || op.primitive == "Transpose" || op.primitive.starts_with("Conv") ||
        op.primitive.find("Pool") != std::string::npos)
      continue;
    for (const ValueId operand : op.operands) {
      const ValueInfo& value = graph_.values[operand];
      if (value.kind == ValueInfo::Kind::kConstant && MayHold(value.literal, static_cast<double>(extent))) return true;
    }
    if (const auto shape = op.attributes.find("shape");
        shape != op.attributes.end() && MayHold(shape->second, static_cast<double>(extent)))
      return true;
  }
  return false;
}

Network Network::ForFilledBatch(int64_t examples, int64_t room) const {
  Network filled = *this;
  for (Op& op : filled.graph_.ops) {
    if (examples < room && op.primitive.starts_with("BatchNorm"))
      op.attributes.insert_or_assign("filled_batch", Literal::Of(Ints{examples, room}));
  }
  return filled;
}

Checked<Module> Network::Forward(const std::vector<Type>& types, Mode mode, bool is_full_batch) const {
  Module graph = graph_;
  for (size_t i = 0; graph.dialect == Dialect::kGraph && i < graph.body(Module::kEntry).parameters.size(); ++i) {
    Type& type = graph.values[graph.body(Module::kEntry).parameters[i]].type;
    if (type.kind != Type::Kind::kNumber) type = {type.dtype, types[i].shape};
  }
  if (mode == Mode::kInference) SwitchToInference(graph);
  Diagnostics found;
  const std::optional<Analysis> analysis = Analyse(std::move(graph), true, found);
  if (!analysis) return *std::ranges::find_if(found, &Diagnostic::is_error);
  Module core = FGC_TRY(shard_.devices > 1 ? Sharded(analysis->graph, shard_, is_full_batch) : Whole(analysis->graph));
  FGC_TRY(RequireElements(core));
  return precision_.mixes() ? MixPrecision(core, precision_) : std::move(core);
}

NamedTensors Network::Weights(const NamedTensors& state) const {
  std::map<std::string_view, Tensor> newer;
  for (const auto& [name, tensor] : state) newer[name] = tensor;
  NamedTensors weights;
  for (const ValueId weight : graph_.weights) {
    const std::string& name = graph_.values[weight].name;
    const Tensor& tensor = newer.contains(name) ? newer[name] : *graph_.tensor(weight);
    if (!tensor.elided()) weights.push_back({name, tensor});
  }
  return weights;
}

}  // namespace fgc::train
