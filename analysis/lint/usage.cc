// Unused inputs and weights, layers in training mode, writes to constants, and unrolled loops.
#include <algorithm>
#include <map>
#include <set>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "analysis/lint/lint.h"
#include "compiler/primitives/draws.h"
#include "compiler/primitives/graph_ops.h"

namespace fgc::lint {
namespace {

using enum Abstract::Kind;

bool Differentiates(const Module& module) {
  const auto is_backward = [](const Op& op) {
    return HasTrait(op.primitive, PrimitiveTrait::kGradient) || HasTrait(op.primitive, PrimitiveTrait::kOptimizer);
  };
  return std::ranges::any_of(module.ops, is_backward) || std::ranges::any_of(module.origins, [](const Origin& origin) {
           return origin.scope.starts_with("Gradients/");
         });
}

// The values that something computes with, calls with or returns. To load a weight, or to order effects, does not count
// as a use.
std::set<ValueId> UsedValues(const Module& module) {
  const auto only_passes = [](const Op& op) {
    return op.primitive == prim::kLoad || op.primitive == prim::kMakeTuple || op.primitive == prim::kDepend;
  };
  std::vector<ValueId> pending;
  for (const Op& op : module.ops) {
    if (!only_passes(op) && op.primitive != prim::kUpdateState) {
      pending.insert(pending.end(), op.operands.begin(), op.operands.end());
    }
  }
  std::set<ValueId> used;
  while (!pending.empty()) {
    const ValueId value = pending.back();
    pending.pop_back();
    const Op* op = module.definition(value);
    if (used.insert(value).second && op != nullptr && only_passes(*op)) {
      pending.insert(pending.end(), op->operands.begin(), op->operands.end());
    }
  }
  return used;
}

// Warns of each input that is never read, and once of all the weights that are not.
void Unused(const Dataflow& flow, Diagnostics& found) {
  constexpr size_t kMostNamed = 4;
  const Module& module = flow.module();
  const std::set<ValueId> used = UsedValues(module);
  const bool differentiates = Differentiates(module);
  for (const ValueId input : module.body(Module::kEntry).parameters) {
    // A gradient need not depend on all that its function does.
    if (used.contains(input) || differentiates) continue;
    found.push_back(
        Diagnostic{Code::kUnusedInput, absl::StrCat("the input `", module.values[input].name, "` is never read")}
            .InFile(module.path)
            .Help("use it, or take it out of construct()"));
  }
  std::vector<std::string> layers;
  int64_t elements = 0;
  for (const ValueId weight : module.weights) {
    const std::string& name = module.values[weight].name;
    // Optimizers keep counters and rates that not every step reads.
    if (used.contains(weight) || module.tensor(weight)->size() <= 1) continue;
    elements += module.tensor(weight)->size();
    const std::string layer = absl::StrCat("`", name.substr(0, name.rfind('.')), "`");
    if (std::ranges::count(layers, layer) == 0) layers.push_back(layer);
  }
  if (layers.empty()) return;
  if (layers.size() > kMostNamed) {
    layers[kMostNamed] = absl::StrCat("and ", layers.size() - kMostNamed, " more");
    layers.resize(kMostNamed + 1);
  }
  found.push_back(
      Diagnostic{Code::kUnusedWeight, absl::StrCat("the results do not depend on the weights of ",
                                                   absl::StrJoin(layers, ", "), " (", Count(elements, "element"), ")")}
          .InFile(module.path)
          .Help("if a layer's result was meant to be used, look for the line that overwrites it; if not, leave the "
                "layer out of the export"));
}

// Warns of dropout or batch statistics in a model that computes no gradient.
void TrainingMode(const Dataflow& flow, Diagnostics& found) {
  if (Differentiates(flow.module())) return;
  for (const Node& node : flow.nodes()) {
    const bool drops = node.Has(PrimitiveTrait::kDropout);
    const std::optional<Call> call = drops || node.Has(PrimitiveTrait::kBatchNorm) ? flow.View(node) : std::nullopt;
    if (!call) continue;
    Checked<double> kept = drops ? ReadShareKept(*call) : 1.0;
    Checked<bool> trains = drops ? Checked(kept.ok() && *kept < 1) : call->Flag("is_training");
    if (!trains.ok() || !*trains) continue;
    found.push_back(
        flow.At(node, Code::kTrainingMode,
                absl::StrCat("is in training mode, and ",
                             drops ? "drops values at random" : "normalises with the batch's own statistics",
                             ", in a model that computes no gradient"))
            .Help("for inference, call set_train(False) before the export"));
  }
}

// Warns of a write to a constant, which MindSpore keeps from one call to the next.
void MutatedConstants(const Dataflow& flow, Diagnostics& found) {
  const Module& module = flow.module();
  for (const Node& node : flow.nodes()) {
    if (!flow.graph().writes.ops.contains(node.id) || node.op->operands.empty()) continue;
    const Abstract target = flow.ValueIn(flow.graph().blocks[node.block], node.op->operands[0]);
    const Op* copy = module.definition(target.is(kReference) ? target.location().site : node.op->operands[0]);
    // The frontend has put a copy, which has no origin, in the constant's place.
    if (copy == nullptr || copy->primitive != prim::kTensorMove || copy->origin.valid() || copy->operands.empty() ||
        module.values[copy->operands[0]].kind != ValueInfo::Kind::kConstant) {
      continue;
    }
    found.push_back(
        flow.At(node, Code::kConstantMutated,
                absl::StrCat("writes to a constant ", flow.Text(node.operands[0]),
                             ", which MindSpore 2.10 does not restore, so its next call gives another answer"))
            .Help("make a new value, as with `i = i + 1` in place of `i += 1`"));
  }
}

// Each copy of a loop's body has the same operators, in the same layers, on the same types.
void UnrolledLoops(const Dataflow& flow, Diagnostics& found) {
  std::map<std::tuple<std::string, std::string_view, size_t>, std::vector<const Node*>> copies;
  int64_t total = 0;
  for (const Node& node : flow.nodes()) {
    if (!Computes(*node.op)) continue;
    const Origin origin = flow.module().origin(*node.op);
    copies[{origin.scope.substr(0, origin.scope.rfind('/')), node.op->primitive, node.result.Hash()}].push_back(&node);
  }
  const std::vector<const Node*>* rarest = nullptr;
  for (const auto& [key, nodes] : copies) {
    if (std::ssize(nodes) < limits::kUnrolledCopies) continue;
    total += std::ssize(nodes);
    if (rarest == nullptr || std::pair(nodes.size(), nodes[0]->id) < std::pair(rarest->size(), (*rarest)[0]->id)) {
      rarest = &nodes;
    }
  }
  // A helper that every layer calls repeats too, but unlike a loop it makes up little of the model.
  if (rarest == nullptr || 4 * total < std::ssize(flow.nodes())) return;
  found.push_back(
      flow.At(*(*rarest)[0], Code::kUnrolledLoop,
              absl::StrCat("is repeated ", rarest->size(), " times, in a loop that was unrolled into ", total,
                           " nodes"))
          .Help("count with a tensor, as in `t = Tensor(0)` and `while t < n`, so that the body is compiled once"));
}

}  // namespace

void LintUsage(const Dataflow& flow, Diagnostics& found) {
  for (const auto lint : {Unused, TrainingMode, MutatedConstants, UnrolledLoops}) lint(flow, found);
}

}  // namespace fgc::lint
