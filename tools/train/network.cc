#include "tools/train/network.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "analysis/sharding/plan.h"
#include "compiler/pipeline/pipeline.h"
#include "compiler/pipeline/preconditions.h"
#include "compiler/primitives/annotations.h"
#include "compiler/primitives/graph_ops.h"
#include "compiler/primitives/traits.h"

namespace fgc::train {
namespace {

// The literal's number, or the first element of a tensor that is short enough to be a shape. Anything else gives 0.
double LeadingNumber(const Literal& literal) {
  constexpr int64_t kLongestShape = 8;
  if (const auto* integer = literal.As<int64_t>()) return static_cast<double>(*integer);
  if (const auto* real = literal.As<double>()) return *real;
  const auto* tensor = literal.As<Tensor>();
  return tensor != nullptr && !tensor->elided() && tensor->size() > 0 && tensor->size() <= kLongestShape
             ? tensor->Real(0)
             : 0;
}

// Whether a constant may have been made from the extent: it is a shape that holds it, a multiple of it, or its inverse.
bool MayHold(const Literal& literal, double extent) {
  if (const auto* items = literal.As<Literal::Tuple>()) {
    return !items->empty() &&
           (MayHold(items->front(), extent) || std::ranges::count(*items, Literal{static_cast<int64_t>(extent)}) > 0);
  }
  const double number = LeadingNumber(literal);
  return (number >= extent && std::fmod(number, extent) == 0) ||
         static_cast<float>(number) == static_cast<float>(1 / extent);
}

bool MayHold(const Module& graph, const Op& op, int64_t extent) {
  // The constants of these are positions, or the geometry of a window.
  if (op.primitive == prim::kTupleGetItem || op.primitive == prim::kTranspose ||
      HasTrait(op.primitive, PrimitiveTrait::kConvolution) || HasTrait(op.primitive, PrimitiveTrait::kPooling)) {
    return false;
  }
  for (const ValueId operand : op.operands) {
    const ValueInfo& value = graph.values[operand];
    if (value.kind == ValueInfo::Kind::kConstant && MayHold(value.literal, static_cast<double>(extent))) return true;
  }
  const auto shape = op.attributes.find("shape");
  return shape != op.attributes.end() && MayHold(shape->second, static_cast<double>(extent));
}

// The extents that a Reshape has as a constant.
const Literal::Tuple* FixedShape(const Module& graph, const Op& op) {
  return op.primitive == prim::kReshape && op.operands.size() > 1
             ? graph.values[op.operands[1]].literal.As<Literal::Tuple>()
             : nullptr;
}

Checked<Module> Sharded(const TypedGraph& graph, sharding::Options options, bool is_full_batch) {
  options.is_lenient = !is_full_batch;
  Diagnostics found;
  std::optional<sharding::ShardingPlan> plan = sharding::PlanSharding(graph, options, found);
  if (plan) return std::move(plan->module);
  Diagnostic first = *std::ranges::find_if(found, &Diagnostic::is_error);
  return std::ranges::count_if(found, &Diagnostic::is_error) > 1
             ? std::move(first).With({"there are more, which `fgc shard` lists"})
             : first;
}

}  // namespace

bool Network::MayHoldExtent(int64_t extent) const {
  return std::ranges::any_of(graph_.ops, [&](const Op& op) { return MayHold(graph_, op, extent); });
}

bool Network::MayHoldCount(const BatchFlow& flow, int64_t room) const {
  std::set<int64_t> counts = flow.counts;
  if (!counts.empty()) counts.insert(room);
  std::set<float> factors;
  for (const int64_t count : counts) {
    const auto n = static_cast<double>(count);
    for (const double factor : {n, n - 1, n / (n - 1)}) {
      factors.insert({static_cast<float>(factor), static_cast<float>(1 / factor)});
    }
  }
  factors.erase(1);
  const auto is_factor = [&](ValueId operand) {
    const ValueInfo& value = graph_.values[operand];
    const auto number = static_cast<float>(value.kind == ValueInfo::Kind::kConstant ? LeadingNumber(value.literal) : 0);
    return !std::isnan(number) && factors.contains(number);
  };
  return std::ranges::any_of(graph_.ops, [&](const Op& op) {
    return HasTrait(op.primitive, PrimitiveTrait::kScales) && std::ranges::any_of(op.operands, is_factor);
  });
}

Network Network::ForFilledBatch(const BatchFlow& flow, int64_t examples, int64_t room) const {
  Network filled = *this;
  for (const auto& [id, at] : flow.taken) {
    Op& op = filled.graph_.ops[id];
    if (IsBatchNormOrGradient(op.primitive) && at.kind == BatchAxis::Kind::kKnown) {
      op.attributes.insert_or_assign(annotation::kFilledBatch, Literal::Of(Ints{examples, room, at.axis, at.stride}));
    }
  }
  return filled;
}

std::optional<Network> Network::ForShortBatch(const BatchFlow& flow, int64_t examples, int64_t room) const {
  Network resized = *this;
  for (const OpId id : graph_.ops.ids()) {
    const Op& op = graph_.ops[id];
    // A slice of the whole batch is cut to fit a shorter one, and the other constants here belong to other axes.
    if (flow.keep_all.contains(id) && HasTrait(op.primitive, PrimitiveTrait::kSlicing)) {
      continue;
    }
    const Literal::Tuple* shape = FixedShape(graph_, op);
    const BatchAxis at = flow.given.contains(id) ? flow.given.at(id) : BatchAxis{};
    if ((shape == nullptr || at.kind == BatchAxis::Kind::kLost) && MayHold(graph_, op, room)) return std::nullopt;
    if (shape == nullptr || at.kind != BatchAxis::Kind::kKnown || at.axis >= std::ssize(*shape)) continue;
    const auto* extent = (*shape)[at.axis].As<int64_t>();
    if (extent == nullptr || *extent < 0) continue;
    Literal::Tuple shorter = *shape;
    shorter[at.axis] = {*extent / room * examples};
    resized.graph_.ops[id].operands[1] = resized.graph_.AddConstant({std::move(shorter)});
  }
  return resized;
}

Checked<Analysis> Network::Typed(const std::vector<Type>& types, ForwardMode mode) const {
  Module graph = graph_;
  for (size_t i = 0; graph.dialect == Dialect::kGraph && i < graph.body(Module::kEntry).parameters.size(); ++i) {
    Type& type = graph.values[graph.body(Module::kEntry).parameters[i]].type;
    if (type.kind != Type::Kind::kNumber) type = {type.dtype, types[i].shape};
    if (IsComplex(type.dtype) && type.rank() > 0) type.shape.pop_back();
  }
  if (mode == ForwardMode::kInference) SwitchToInference(graph);
  Diagnostics found;
  std::optional<Analysis> analysis = Analyse(std::move(graph), true, found);
  if (!analysis) return *std::ranges::find_if(found, &Diagnostic::is_error);
  return *std::move(analysis);
}

Checked<BatchFlow> Network::Trace(const std::vector<Type>& types, ForwardMode mode, int64_t room) const {
  const Analysis analysis = FGC_TRY(Typed(types, mode));
  PrimitiveUses uses;
  const Module marked = FGC_TRY(LowerWithMarks(analysis.graph, uses));
  return TraceBatch(marked, uses, room);
}

Checked<Module> Network::Forward(const std::vector<Type>& types, ForwardMode mode, bool is_full_batch) const {
  const Analysis analysis = FGC_TRY(Typed(types, mode));
  Module core =
      FGC_TRY(shard_.devices > 1 ? Sharded(analysis.graph, shard_, is_full_batch) : LowerForTraining(analysis.graph));
  FGC_TRY(RequireElements(core, served_));
  return ApplyPrecision(std::move(core), precision_);
}

NamedTensors Network::Weights(const NamedTensors& state) const {
  std::map<std::string_view, Tensor> newer;
  for (const auto& [name, tensor] : state) newer[name] = tensor;
  NamedTensors weights;
  for (const ValueId weight : graph_.weights) {
    const std::string& name = graph_.values[weight].name;
    const Tensor& first = *graph_.tensor(weight);
    const Tensor tensor = newer.contains(name) ? newer[name].FromPairs(first.dtype()) : first;
    if (!tensor.elided() || served_.contains(name)) weights.push_back({name, tensor});
  }
  return weights;
}

}  // namespace fgc::train
