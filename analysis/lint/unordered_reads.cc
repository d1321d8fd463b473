// Reads of a weight that nothing orders against a write to it.
#include <algorithm>
#include <map>
#include <set>

#include "absl/strings/str_cat.h"
#include "analysis/lint/lint.h"
#include "compiler/primitives/registry.h"

namespace fgc::lint {
namespace {

// Whether `later` depends on the result of `earlier`, through values or effect tokens.
bool Follows(const Module& module, const Op& later, const Op& earlier) {
  std::set<ValueId> seen;
  std::vector<ValueId> pending = later.operands;
  while (!pending.empty()) {
    const ValueId value = pending.back();
    pending.pop_back();
    const Op* op = module.definition(value);
    if (op == &earlier) return true;
    if (op != nullptr && seen.insert(value).second) {
      pending.insert(pending.end(), op->operands.begin(), op->operands.end());
    }
  }
  return false;
}

// An op with a token is in the chain of effects, and one that gives no tensor reads no elements.
bool ReadsWithoutToken(const Dataflow& flow, const Node& node) {
  const auto is_token = [](const Abstract& operand) { return operand.Constant<Token>() != nullptr; };
  return Computes(*node.op) && !node.Has(PrimitiveTrait::kIgnoresValues) && node.result.is(Abstract::Kind::kTensor) &&
         !flow.graph().writes.ops.contains(node.id) &&
         FindOperator(node.op->primitive)->role != Operator::Role::kViews &&
         std::ranges::none_of(node.operands, is_token);
}

}  // namespace

// MindSpore usually puts a Load, with a token, between a weight and its reader. This looks for the readers without one.
void LintUnorderedReads(const Dataflow& flow, Diagnostics& found) {
  // The weight that an operand is, or is a reference to.
  const auto weight_at = [&](const Node& node, size_t position) {
    const ValueId operand = node.op->operands[position];
    const Abstract value = flow.ValueIn(flow.graph().blocks[node.block], operand);
    const ValueId site = value.is(Abstract::Kind::kReference) ? value.location().site : operand;
    return site.valid() && flow.module().values[site].kind == ValueInfo::Kind::kWeight ? site : ValueId();
  };
  std::map<std::pair<BlockId, ValueId>, const Node*> writers;  // The first in each block, for each weight.
  for (const Node& node : flow.nodes()) {
    if (flow.graph().writes.ops.contains(node.id) && !node.op->operands.empty() && weight_at(node, 0).valid()) {
      writers.try_emplace({node.block, weight_at(node, 0)}, &node);
    }
  }
  if (writers.empty()) return;
  int searches_left = 256;  // Each may walk the whole graph. An export has few readers without a Load.
  for (const Node& node : flow.nodes()) {
    for (size_t i = 0; i < node.op->operands.size(); ++i) {
      const auto written = writers.find({node.block, weight_at(node, i)});
      if (written == writers.end() || !ReadsWithoutToken(flow, node)) continue;
      if (searches_left-- == 0) return;
      const Op& write = *written->second->op;
      if (Follows(flow.module(), *node.op, write) || Follows(flow.module(), write, *node.op)) continue;
      found.push_back(flow.At(node, Code::kUnorderedRead,
                              absl::StrCat("reads `", flow.module().values[written->first.second].name,
                                           "` with no order against the ", write.primitive,
                                           " that writes it, so it may see the old values"))
                          .With({"written here", flow.module().origin(write)})
                          .Help("read the value that the write returns, or order the two with ops.depend"));
      writers.erase(written);
    }
  }
}

}  // namespace fgc::lint
