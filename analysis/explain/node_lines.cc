#include "analysis/explain/node_lines.h"

#include <map>

namespace fgc::explain {
namespace {

// The frontend's own copies of written constants are in no dump.
std::vector<OpId> ListedOps(const Module& module, FuncId graph) {
  std::vector<OpId> ops = module.body(graph).ops;
  std::erase_if(ops,
                [&](OpId op) { return module.ops[op].primitive == "TensorMove" && !module.ops[op].origin.valid(); });
  return ops;
}

}  // namespace

bool AttachLines(Module& model, const Dump& dump) {
  const Module& listed = dump.module;
  std::map<std::string_view, FuncId> graphs;
  for (const FuncId graph : listed.functions.ids()) graphs.emplace(listed.functions[graph].name, graph);
  std::vector<std::pair<OpId, OpId>> pairs;
  for (const FuncId graph : model.functions.ids()) {
    const auto twin = graphs.find(model.functions[graph].name);
    if (twin == graphs.end()) return false;
    const std::vector<OpId> ours = ListedOps(model, graph);
    const std::vector<OpId>& theirs = listed.body(twin->second).ops;
    if (ours.size() != theirs.size()) return false;
    for (size_t i = 0; i < ours.size(); ++i) {
      if (model.ops[ours[i]].kind != listed.ops[theirs[i]].kind) return false;
      pairs.emplace_back(ours[i], theirs[i]);
    }
  }
  for (const auto& [ours, theirs] : pairs) {
    const Location place = listed.origin(listed.ops[theirs]).location;
    if (place.line > 0 && !IsLibraryPath(place.file)) {
      model.ops[ours].origin = model.origins.Add({place, model.origin(model.ops[ours]).scope});
    }
  }
  return true;
}

}  // namespace fgc::explain
