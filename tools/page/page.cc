#include "tools/page/page.h"

#include <map>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "compiler/base/words.h"
#include "compiler/frontend/dump.h"
#include "compiler/frontend/graph_names.h"
#include "compiler/specializer/specializer.h"
#include "nlohmann/json.hpp"

namespace fgc {
namespace {

using Json = nlohmann::ordered_json;

constexpr std::string_view kFrame =
#include "tools/page/frame.inc"
    ;
constexpr std::string_view kStyle =
#include "tools/page/style.inc"
    ;
constexpr std::string_view kScript =
#include "tools/page/script.inc"
    ;

std::string ConstantText(const Literal& literal) {
  if (const auto* items = literal.As<Literal::Tuple>()) {
    return "(" +
           absl::StrJoin(*items, ", ", [](std::string* out, const Literal& item) { *out += ConstantText(item); }) + ")";
  }
  if (const auto* tensor = literal.As<Tensor>()) {
    return tensor->rank() == 0 && !tensor->elided() ? tensor->ElementText(0) : tensor->TypeText();
  }
  if (const auto* flag = literal.As<bool>()) return *flag ? "true" : "false";
  if (const auto* integer = literal.As<int64_t>()) return absl::StrCat(*integer);
  if (const auto* real = literal.As<double>()) return absl::StrCat(*real);
  if (const auto* dtype = literal.As<DType>()) return std::string(Name(*dtype));
  return literal.As<std::string>() != nullptr ? *literal.As<std::string>() : Abstract::Of(literal).Text();
}

// The inferred type of each value, in the first context that reaches it.
std::map<ValueId, std::string> InferTypes(Module module) {
  const int own_values = module.values.size();
  const Specialized specialized = Specialize(module, {.cross_check = false});
  std::map<ValueId, std::string> types;
  if (specialized.graph.blocks.size() == 0) return types;
  for (const BlockId id : specialized.graph.LiveBlocks()) {
    const Block& block = specialized.graph.blocks[id];
    if (block.is_instance()) continue;
    const auto add = [&](ValueId value, const Abstract& type) {
      const bool has_data = !type.has_error() && !type.has_function() && !type.is(Abstract::Kind::kStatic) &&
                            !type.is(Abstract::Kind::kNothing);
      if (value.index < own_values && has_data) types.try_emplace(value, type.Text(specialized.graph.symbols));
    };
    const Region& body = module.body(block.graph);
    for (size_t i = 0; i < block.parameters.size(); ++i) add(body.parameters[i], block.parameters[i]);
    for (size_t i = 0; i < block.results.size(); ++i) add(module.ops[body.ops[i]].result(), block.results[i]);
  }
  return types;
}

class Drawing {
 public:
  explicit Drawing(const Module& module) : module_(module), types_(InferTypes(module)) {
    for (const ValueId weight : module.weights) AddValue(weight, Module::kEntry, "weight");
    for (const FuncId graph : module.functions.ids()) {
      for (const ValueId parameter : module.body(graph).parameters) AddValue(parameter, graph, "input");
      const std::vector<bool> shown = ShownOps(graph);
      for (size_t i = 0; i < shown.size(); ++i) {
        if (shown[i]) AddOp(graph, module.body(graph).ops[i]);
      }
    }
    for (const auto& [node, id] : ops_) Connect(nodes_[node], module.ops[id]);
  }

  const Json& nodes() const { return nodes_; }

  // The node on which to mark a diagnostic: that at its column or in its scope, or else the first on its line.
  Json NodeAt(const Origin& origin) const {
    Json on_the_line;
    for (const auto& [node, id] : ops_) {
      const Origin own = module_.origin(module_.ops[id]);
      const bool same_line =
          origin.location.line > 0 && own.location.line == origin.location.line && !IsLibraryPath(own.location.file);
      if (same_line && on_the_line.is_null()) on_the_line = node;
      if (origin.location.line > 0 ? same_line && own.location.column == origin.location.column
                                   : !origin.scope.empty() && own.scope == origin.scope) {
        return node;
      }
    }
    return on_the_line;
  }

 private:
  static bool PassesOn(const Op& op) {
    return (op.primitive == "Load" || op.primitive == "Depend") && !op.operands.empty();
  }

  // What only orders effects is left out.
  std::vector<bool> ShownOps(FuncId graph) const {
    const std::vector<OpId>& ops = module_.body(graph).ops;
    std::map<ValueId, bool> only_orders;
    for (const OpId id : ops) {
      const Op& op = module_.ops[id];
      for (size_t i = 0; i < op.operands.size(); ++i) {
        only_orders.try_emplace(op.operands[i], true).first->second &=
            op.primitive == "UpdateState" || (op.primitive == "Depend" && i > 0);
      }
    }
    std::vector<bool> shown;
    for (const OpId id : ops) {
      const Op& op = module_.ops[id];
      shown.push_back(!PassesOn(op) && op.primitive != "UpdateState" &&
                      (op.primitive != "MakeTuple" || !only_orders[op.result()]));
    }
    return shown;
  }

  std::string TypeOf(ValueId value) const {
    const auto inferred = types_.find(value);
    if (inferred != types_.end()) return inferred->second;
    return module_.type(value).kind == Type::Kind::kUnstated ? "" : module_.type(value).Text();
  }

  Json& Add(FuncId graph, std::string_view kind, std::string_view name, const Origin& origin, const std::string& type) {
    const std::vector<std::string> layer = absl::StrSplit(origin.Layer(), '.', absl::SkipEmpty());
    return nodes_.emplace_back(
        Json{{"graph", graph.index},
             {"kind", kind},
             {"name", name},
             {"layer", layer},
             {"type", type},
             {"inputs", Json::array()},
             {"details", ""},
             {"calls", Json::array()},
             {"place", origin.location.line > 0 ? absl::StrCat(origin.location.file, ":", origin.location.line) : ""}});
  }

  void AddValue(ValueId value, FuncId graph, std::string_view kind) {
    const std::string& name = module_.values[value].name;
    if (TypeOf(value).empty() && name.empty()) return;
    positions_[value] = nodes_.size();
    Add(graph, kind, name.empty() ? "argument" : name, {}, TypeOf(value));
  }

  void AddOp(FuncId graph, OpId id) {
    const Op& op = module_.ops[id];
    ops_.emplace_back(nodes_.size(), id);
    if (op.results.empty()) {
      Add(graph, "return", "return", {}, "");
      return;
    }
    positions_[op.result()] = nodes_.size();
    Add(graph, op.kind == OpKind::kApply ? "call" : "op", op.kind == OpKind::kApply ? "call" : op.primitive,
        module_.origin(op), TypeOf(op.result()));
  }

  // Sorts an op's operands into edges, called graphs and constants. An edge skips the Load and Depend ops on its way.
  void Connect(Json& node, const Op& op) {
    constexpr size_t kLongestDetail = 80;
    std::vector<std::string> details;
    for (ValueId operand : op.operands) {
      while (module_.definition(operand) != nullptr && PassesOn(*module_.definition(operand)) &&
             module_.definition(operand)->operands[0] < operand) {
        operand = module_.definition(operand)->operands[0];
      }
      if (module_.definition(operand) != nullptr && PassesOn(*module_.definition(operand))) {
        operand = module_.definition(operand)->operands[0];
      }
      const ValueInfo& value = module_.values[operand];
      if (const auto* graph = value.literal.As<FuncId>()) {
        node["calls"].push_back(graph->index);
      } else if (const auto found = positions_.find(operand); found != positions_.end()) {
        node["inputs"].push_back(found->second);
      } else if (value.kind == ValueInfo::Kind::kConstant && value.literal.As<Token>() == nullptr) {
        details.push_back(Shortened(ConstantText(value.literal), kLongestDetail));
      }
    }
    for (const auto& [name, literal] : op.attributes) {
      details.push_back(absl::StrCat(name, " = ", Shortened(ConstantText(literal), kLongestDetail)));
    }
    node["details"] = absl::StrJoin(details, ", ");
  }

  const Module& module_;
  std::map<ValueId, std::string> types_;
  Json nodes_ = Json::array();
  std::map<ValueId, size_t> positions_;
  std::vector<std::pair<size_t, OpId>> ops_;
};

}  // namespace

std::string DrawPage(const Module& module, const Diagnostics& diagnostics, Json records, const Json& profile) {
  const Drawing drawing(module);
  Json graphs = Json::array();
  for (const Function& graph : module.functions) {
    graphs.push_back({{"name", graph.name}, {"meaning", DecodeGraphName(graph.name).meaning}});
  }
  for (size_t i = 0; i < diagnostics.size(); ++i) {
    records[i]["node"] = drawing.NodeAt(diagnostics[i].origin);
    for (size_t at = 0; at < diagnostics[i].labels.size(); ++at) {
      const auto& [message, origin] = diagnostics[i].labels[at];
      if (origin.location.line > 0) {
        records[i]["labels"][at]["message"] =
            absl::StrCat(message, " (", origin.location.file, ":", origin.location.line, ")");
      }
    }
  }
  const Json data{{"title", module.path},
                  {"graphs", graphs},
                  {"nodes", drawing.nodes()},
                  {"diagnostics", records},
                  {"profile", profile}};
  // With no `<`, no name can end the element that holds the data.
  const std::string text =
      absl::StrReplaceAll(data.dump(-1, ' ', false, Json::error_handler_t::replace), {{"<", "\\u003c"}});
  return absl::StrReplaceAll(kFrame, {{"/*STYLE*/", kStyle}, {"/*SCRIPT*/", kScript}, {"/*DATA*/", text}});
}

}  // namespace fgc
