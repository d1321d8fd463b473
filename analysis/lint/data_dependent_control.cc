// Branches and loops that depend on data.
#include <algorithm>
#include <map>

#include "absl/strings/str_cat.h"
#include "analysis/lint/lint.h"
#include "compiler/frontend/graph_names.h"
#include "compiler/primitives/graph_ops.h"
#include "compiler/specializer/closure_conversion.h"

namespace fgc::lint {
namespace {

using enum Abstract::Kind;

// Finds the graphs that are only a few elementwise steps without effects, and the type that each returns.
class CheapArms {
 public:
  explicit CheapArms(const Dataflow& flow) {
    constexpr int kMostSteps = 4;
    std::map<BlockId, int> steps;
    for (const Node& node : flow.nodes()) {
      const FuncId graph = flow.graph().blocks[node.block].graph;
      std::optional<Abstract>& type = types_.try_emplace(graph, Abstract()).first->second;
      const auto has_shape = [&](const Abstract& operand) {
        return operand.is(kTensor) && operand.shape() == node.result.shape() && !operand.weight().valid();
      };
      const bool is_elementwise = node.result.is(kTensor) && std::ranges::any_of(node.operands, has_shape) &&
                                  !node.Has(PrimitiveTrait::kExpensive);
      if (node.op->kind == OpKind::kReturn && type && node.operands[0].is(kTensor)) {
        type = Abstract::Tensor(node.operands[0].dtype(), node.operands[0].shape());
      } else if (!is_elementwise || node.op->kind != OpKind::kPrimitive || flow.graph().writes.graphs.contains(graph) ||
                 ++steps[node.block] > kMostSteps) {
        type.reset();
      }
    }
  }

  // Whether the function is one of two such graphs, which return the same static type.
  bool Agree(const Abstract& function) const {
    if (!function.is(kFunction) || function.items().size() != 2) return false;
    const auto first = types_.find(function.items()[0].graph());
    const auto second = types_.find(function.items()[1].graph());
    return first != types_.end() && second != types_.end() && first->second && first->second == second->second &&
           Product(first->second->shape()).constant();
  }

 private:
  std::map<FuncId, std::optional<Abstract>> types_;
};

}  // namespace

// Notes each branch or loop whose condition is known only at run time, and warns of a branch that could be a select.
void LintDataDependentControl(const Dataflow& flow, Diagnostics& found) {
  const Module& module = flow.module();
  const Components cycles = StrongComponents(GraphReferences(module));
  const CheapArms cheap(flow);
  for (const Node& node : flow.nodes()) {
    if (!node.Has(PrimitiveTrait::kBranches) || !node.result.is(kFunction) || node.result.items().size() < 2) continue;
    const FuncId graph = flow.graph().blocks[node.block].graph;
    const int64_t staying = std::ranges::count_if(node.result.items(), [&](const Abstract& arm) {
      return cycles.of_node[arm.graph().index] == cycles.of_node[graph.index];
    });
    const GraphName name = DecodeGraphName(module.functions[graph].name);
    const bool loops = (staying > 0 && staying < std::ssize(node.result.items())) ||
                       (name.is_loop && name.meaning.starts_with("the header"));
    const Node* test = node.producer(0);
    Diagnostic note{Code::kDataDependentControl,
                    absl::StrCat(loops ? "a loop or a recursion" : "a branch", " in `", name.function, "` depends on ",
                                 test != nullptr && Computes(*test->op) ? "the result of " + test->op->primitive
                                                                        : "a value that is known only at run time"),
                    module.origin(*node.op)};
    if (node.Is(prim::kSwitch) && cheap.Agree(node.result)) {
      found.push_back(Diagnostic{
          Code::kBranchCouldSelect,
          absl::StrCat("both arms of this branch in `", name.function, "` are a few elementwise steps with no effects"),
          note.origin}
                          .Help("compute both, and choose with ops.where (Select), so that MindSpore need not wait for "
                                "the condition"));
    }
    found.push_back(std::move(note));
  }
}

}  // namespace fgc::lint
