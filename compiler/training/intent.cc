#include "compiler/training/intent.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "compiler/primitives/annotations.h"
#include "compiler/primitives/graph_ops.h"
#include "compiler/primitives/registry.h"
#include "compiler/primitives/traits.h"

namespace fgc::train {
namespace {

using enum OptimizerOptions::Statistics;

using batch_norm::kMean, batch_norm::kVariance;

bool IsSet(const Attributes& attributes, std::string_view name) {
  const auto found = attributes.find(name);
  return found != attributes.end() && found->second == Literal{true};
}

std::vector<std::string> Names(const Attributes& attributes, std::string_view name) {
  const auto found = attributes.find(name);
  const auto* items = found != attributes.end() ? found->second.As<Literal::Tuple>() : nullptr;
  std::vector<std::string> names;
  for (size_t i = 0; items != nullptr && i < items->size(); ++i) {
    if (const auto* text = (*items)[i].As<std::string>()) names.push_back(*text);
  }
  return names;
}

// An argument is the operand at its position, or else the attribute of its name. This gives the first, if there is one.
ValueId* ConstantArgument(const Module& graph, Op& op, size_t position) {
  if (position >= op.operands.size()) return nullptr;
  // The last operand may be a token, which is no argument.
  const ValueInfo& given = graph.values[op.operands[position]];
  return given.kind == ValueInfo::Kind::kConstant && given.literal.As<Token>() == nullptr ? &op.operands[position]
                                                                                          : nullptr;
}

std::optional<size_t> PositionOf(const Op& op, std::string_view name) {
  const Operator* definition = FindOperator(op.primitive);
  if (definition == nullptr) return std::nullopt;
  const std::vector<Parameter>& parameters = definition->signature.parameters();
  const size_t position = std::ranges::find(parameters, name, &Parameter::name) - parameters.begin();
  return position < parameters.size() ? std::optional(position) : std::nullopt;
}

void SetArgument(Module& graph, Op& op, std::string_view name, const Literal& value) {
  const std::optional<size_t> position = PositionOf(op, name);
  if (!position) return;
  op.attributes.insert_or_assign(std::string(name), value);
  if (ValueId* operand = ConstantArgument(graph, op, *position)) *operand = graph.AddConstant(value);
}

bool IsBatchNorm(const Op& op) {
  return HasTrait(op.primitive, PrimitiveTrait::kBatchNorm) && op.operands.size() > kVariance;
}

bool UsesBatchStatistics(const Module& graph, Op& norm) {
  const ValueId* operand = ConstantArgument(graph, norm, batch_norm::kIsTraining);
  return operand != nullptr ? graph.values[*operand].literal == Literal{true} : IsSet(norm.attributes, "is_training");
}

// In inference mode a norm gets copies of its statistics, and in training mode the weights themselves.
ValueId Unloaded(const Module& graph, ValueId value) {
  const Op* load = DefiningLoad(graph, value);
  return load != nullptr ? load->operands[0] : value;
}

// Whether set_train() could have switched it. Statistics that are constants are fixed in any mode.
bool MayFollowMode(const Module& graph, const Op& norm) {
  return !IsSet(norm.attributes, annotation::kFixedStatistics) &&
         std::ranges::none_of(std::array{kMean, kVariance}, [&](size_t position) {
           return graph.values[Unloaded(graph, norm.operands[position])].kind == ValueInfo::Kind::kConstant;
         });
}

void SwitchToBatchStatistics(Module& graph, Op& norm) {
  SetArgument(graph, norm, "is_training", {true});
  for (const size_t position : {kMean, kVariance}) norm.operands[position] = Unloaded(graph, norm.operands[position]);
  const ValueInfo& last = graph.values[norm.operands.back()];
  const bool has_token = norm.operands.size() > kVariance + 1 &&
                         (last.kind != ValueInfo::Kind::kConstant || last.literal.As<Token>() != nullptr);
  if (!has_token) norm.operands.push_back(graph.AddConstant({Token{}}));
}

// Switches the batch norms as --batch-norm asks. Without that flag, it refuses an export that set_train() never
// reached.
Checked<> SettleNorms(Module& graph, bool is_training, const OptimizerOptions& options, const Notify& notify) {
  std::vector<Op*> active;
  std::vector<Op*> idle;
  bool has_norms = false;
  for (Op& op : graph.ops) {
    is_training |= HasTrait(op.primitive, PrimitiveTrait::kDropout);
    if (!IsBatchNorm(op)) continue;
    has_norms = true;
    if (UsesBatchStatistics(graph, op)) {
      active.push_back(&op);
    } else if (MayFollowMode(graph, op)) {
      idle.push_back(&op);
    }
  }
  if (!options.statistics) {
    // A norm with use_batch_statistics=True is active in any mode, so it shows nothing if the mode is on record.
    if (idle.empty() || is_training ||
        (!active.empty() && !idle[0]->attributes.contains(annotation::kFixedStatistics))) {
      return {};
    }
    return Diagnostic{Code::kWrongUsage,
                      "the model was exported without set_train(), so its batch norms are in inference mode"}
        .At(graph.origin(*idle[0]))
        .Help(
            "export it after net.set_train(); or pass `--batch-norm batch` to use and learn each batch's statistics, "
            "as Model.train does, or `--batch-norm running` to keep the running ones as they are");
  }
  if (!has_norms) {
    return Diagnostic{Code::kWrongUsage, "--batch-norm needs a model that has one"}
        .InFile(graph.path)
        .Help("leave it out");
  }
  for (Op* norm : options.statistics == kRunning ? active : idle) {
    if (options.statistics == kRunning) {
      SetArgument(graph, *norm, "is_training", {false});
      continue;
    }
    SwitchToBatchStatistics(graph, *norm);
    if (!norm->attributes.contains(annotation::kFixedStatistics)) {
      notify(
          "an export in inference mode has no dropout, and its batch norms may have the default momentum in place of "
          "their own; to keep those, export after set_train()");
    }
  }
  return {};
}

}  // namespace

TrainingIntent IntentOf(const Module& graph) {
  const Attributes& record = graph.ops[graph.body(Module::kEntry).ops.back()].attributes;
  return {record.contains("frozen"),         IsSet(record, "training"), Names(record, "frozen"),
          Names(record, "custom_gradients"), Names(record, "left_out"), Names(record, "initializers")};
}

void StopMarkedGradients(Module& graph) {
  for (Op& op : graph.ops) {
    if (op.primitive != prim::kDepend || op.operands.empty() || !IsSet(op.attributes, annotation::kStopsGradient)) {
      continue;
    }
    op.primitive = prim::kStopGradient;
    op.operands.resize(1);
  }
}

void SwitchToInference(Module& graph) {
  for (Op& op : graph.ops) {
    if (HasTrait(op.primitive, PrimitiveTrait::kGradient)) continue;
    SetArgument(graph, op, "is_training", {false});
    SetArgument(graph, op, "keep_prob", {1.0});
  }
}

Checked<> PrepareForOptimizer(Module& graph, const OptimizerOptions& options, const Notify& notify) {
  if (!options.method) return {};
  const TrainingIntent intent = IntentOf(graph);
  if (!intent.custom_gradients.empty()) {
    return Diagnostic{
        Code::kUnsupportedFeature,
        absl::StrCat("the export cannot hold the custom bprop or gradient hook of `",
                     absl::StrJoin(intent.custom_gradients, "`, `"), "`, so --optimizer would train another model")}
        .InFile(graph.path)
        .Help("export the whole step, such as a TrainOneStepCell, and leave out --optimizer");
  }
  FGC_TRY(SettleNorms(graph, intent.is_training, options, notify));
  if (!intent.left_out.empty()) {
    notify(absl::StrCat("the model was exported without set_train(), so it trains without its ",
                        absl::StrJoin(intent.left_out, " and ")));
  }
  return {};
}

}  // namespace fgc::train
