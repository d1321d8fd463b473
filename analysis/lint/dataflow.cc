#include "analysis/lint/dataflow.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "compiler/ir/references.h"
#include "compiler/primitives/graph_ops.h"
#include "compiler/primitives/registry.h"

namespace fgc::lint {

bool Computes(const Op& op) {
  const Operator* definition = FindOperator(op.primitive);
  return op.kind == OpKind::kPrimitive && op.primitive != prim::kLoad &&
         (definition == nullptr || !definition->carries());
}

Dataflow::Dataflow(const TypedGraph& graph) : graph_(graph) {
  for (const BlockId block : graph.LiveBlocks()) {
    if (!graph.blocks[block].is_instance()) AddBlock(block);
  }
}

// Adds a node for each op that the block reaches, and links it to the nodes that make its operands.
void Dataflow::AddBlock(BlockId id) {
  const Block& block = graph_.blocks[id];
  std::vector<Node*> makers;  // By position: the node whose result the op gives.
  for (const OpId op_id : module().body(block.graph).ops) {
    if (makers.size() > block.results.size()) break;
    const Op& op = module().ops[op_id];
    const Abstract result = makers.size() < block.results.size() ? block.results[makers.size()] : Abstract();
    Node& node = nodes_.emplace_back(Node{op_id, &op, id, {}, Convert(result, ReadReference)});
    const bool passes_on =
        (node.Is(prim::kLoad) || node.Is(prim::kDepend) || node.Is(prim::kTupleGetItem)) && !op.operands.empty();
    Node* first = nullptr;
    for (const ValueId operand : op.operands) {
      node.operands.push_back(Convert(ValueIn(block, operand), ReadReference));
      Node* producer = module().values[operand].op.valid() ? makers[graph_.positions[operand.index]] : nullptr;
      if (node.producers.empty()) first = producer;
      node.producers.push_back(producer);
      if (producer != nullptr && !passes_on && !node.Is(prim::kUpdateState)) producer->users.push_back(&node);
    }
    makers.push_back(passes_on ? first : &node);
  }
}

Abstract Dataflow::ValueIn(const Block& block, ValueId value) const {
  const ValueInfo& info = module().values[value];
  if (!info.is_global()) {
    const Abstracts& locals = info.kind == ValueInfo::Kind::kResult ? block.results : block.parameters;
    return graph_.positions[value.index] < std::ssize(locals) ? locals[graph_.positions[value.index]] : Abstract();
  }
  const Abstract constant = Abstract::Of(info.literal);
  return info.kind == ValueInfo::Kind::kWeight ? Abstract::Weight(value, constant.dtype(), constant.shape()) : constant;
}

std::optional<Call> Dataflow::View(const Node& node) const {
  const Operator* definition = FindOperator(node.op->primitive);
  if (definition == nullptr || std::ranges::any_of(node.operands, &Abstract::has_choice)) return std::nullopt;
  return Call(module(), node.id, *definition, node.operands, graph_.symbols, nullptr);
}

Diagnostic Dataflow::At(const Node& node, Code code, std::string_view message) const {
  const std::optional<Call> call = View(node);
  return {code, absl::StrCat(call ? call->Subject() : node.op->primitive, " ", message), module().origin(*node.op)};
}

}  // namespace fgc::lint
