#include "compiler/specializer/closure_conversion.h"

#include <map>
#include <set>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "compiler/primitives/graph_ops.h"

namespace fgc {
namespace {

void CollectGraphs(const Literal& literal, std::vector<int>& graphs) {
  if (const auto* graph = literal.As<FuncId>()) graphs.push_back(graph->index);
  if (const auto* items = literal.As<Literal::Tuple>()) {
    for (const Literal& item : *items) CollectGraphs(item, graphs);
  }
}

class Converter {
 public:
  explicit Converter(Module& module)
      : module_(module), owners_(module.values.size()), captures_(module.functions.size()) {}

  Checked<> Run() {
    FindCaptures();
    if (!captures_[Module::kEntry.index].empty()) {
      return Error(Module::kEntry, "uses a value of a graph that is not running");
    }
    for (const FuncId graph : module_.functions.ids()) {
      MakeCapturesExplicit(graph);
      FGC_TRY(Reorder(graph));
    }
    return {};
  }

 private:
  Diagnostic Error(FuncId graph, std::string_view error) const {
    return Diagnostic{Code::kMalformedFile, absl::StrCat("@", module_.functions[graph].name, " ", error)}
        .InFile(module_.path)
        .Help("a graph may capture only values of the graphs that make its closure");
  }

  // A graph captures the outside values that it uses, and those that the graphs which it names capture.
  void FindCaptures() {
    std::vector<std::pair<int, ValueId>> pending;
    for (const FuncId graph : module_.functions.ids()) {
      for (const ValueId parameter : module_.body(graph).parameters) owners_[parameter.index] = graph;
      for (const OpId id : module_.body(graph).ops) {
        for (const ValueId result : module_.ops[id].results) owners_[result.index] = graph;
        for (const ValueId operand : module_.ops[id].operands) pending.emplace_back(graph.index, operand);
      }
    }
    const Digraph named = GraphReferences(module_);
    Digraph namers(named.size());
    for (int graph = 0; graph < std::ssize(named); ++graph) {
      for (const int other : named[graph]) namers[other].push_back(graph);
    }
    while (!pending.empty()) {
      const auto [graph, value] = pending.back();
      pending.pop_back();
      const FuncId owner = owners_[value.index];
      if (!owner.valid() || owner.index == graph || !captures_[graph].insert(value).second) continue;
      for (const int namer : namers[graph]) pending.emplace_back(namer, value);
    }
  }

  // Gives the graph a parameter for each value that it captures, and binds the captures of the graphs that it names.
  void MakeCapturesExplicit(FuncId graph) {
    const RegionId body = module_.functions[graph].body;
    Region& region = module_.regions[body];
    const std::vector<ValueId> own = std::exchange(region.parameters, {});
    std::map<ValueId, ValueId> parameters;
    for (const ValueId captured : captures_[graph.index]) {
      parameters[captured] = module_.AddParameter(body, Type::Unstated());
    }
    region.parameters.insert(region.parameters.end(), own.begin(), own.end());
    const auto local = [&](ValueId value) { return parameters.contains(value) ? parameters[value] : value; };

    for (const OpId id : std::exchange(region.ops, {})) {
      for (ValueId& operand : module_.ops[id].operands) {
        const auto* named = module_.values[operand].literal.As<FuncId>();
        if (named == nullptr || captures_[named->index].empty()) {
          operand = local(operand);
          continue;
        }
        Op partial{.operands = {operand}, .primitive = std::string(prim::kPartial), .origin = module_.ops[id].origin};
        for (const ValueId captured : captures_[named->index]) partial.operands.push_back(local(captured));
        operand = module_.AddResult(module_.AddOp(body, std::move(partial)), Type::Unstated());
      }
      region.ops.push_back(id);
    }
  }

  // A captured node may be listed after the closure that captures it. Such nodes move up, and the rest keep their
  // order.
  Checked<> Reorder(FuncId graph) {
    enum class Mark : uint8_t { kNew, kOpen, kPlaced };
    Region& region = module_.regions[module_.functions[graph].body];
    std::map<OpId, Mark> marks;
    const std::vector<OpId> listed = std::exchange(region.ops, {});
    for (std::vector<OpId> stack(listed.rbegin(), listed.rend()); !stack.empty();) {
      const OpId id = stack.back();
      if (marks[id] != Mark::kNew) {
        if (std::exchange(marks[id], Mark::kPlaced) == Mark::kOpen) region.ops.push_back(id);
        stack.pop_back();
        continue;
      }
      marks[id] = Mark::kOpen;
      for (const ValueId operand : module_.ops[id].operands) {
        const OpId source = module_.values[operand].op;
        if (!source.valid() || marks[source] == Mark::kPlaced) continue;
        if (marks[source] == Mark::kOpen) return Error(graph, "makes a closure that captures a result of its own");
        stack.push_back(source);
      }
    }
    return {};
  }

  Module& module_;
  std::vector<FuncId> owners_;
  std::vector<std::set<ValueId>> captures_;
};

}  // namespace

Digraph GraphReferences(const Module& module) {
  Digraph named(module.functions.size());
  for (const FuncId graph : module.functions.ids()) {
    for (const OpId op : module.body(graph).ops) {
      for (const ValueId operand : module.ops[op].operands) {
        CollectGraphs(module.values[operand].literal, named[graph.index]);
      }
    }
  }
  return named;
}

Checked<> ConvertClosures(Module& module) { return Converter(module).Run(); }

}  // namespace fgc
