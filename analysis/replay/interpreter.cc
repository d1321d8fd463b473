// Modules, the stack, and reports.
#include "analysis/replay/interpreter.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "analysis/replay/builtins.h"
#include "analysis/replay/library/library.h"
#include "analysis/replay/wording.h"
#include "compiler/base/limits.h"

namespace fgc::replay {
namespace {

using enum Value::Kind;

// What the user would call the operation at a node.
std::string CalleeAt(const Syntax& node) {
  constexpr size_t kLongest = 30;
  const auto is_short = [](const Syntax& part) {
    return part.text.size() <= kLongest && !absl::StrContains(part.text, '\n');
  };
  if (node.type == "call") {
    const Syntax& function = node["function"];
    const bool plain = is_short(function) && !absl::StrContains(function.text, '(');
    return std::string(plain || function.type != "attribute" ? function.text.substr(0, kLongest)
                                                             : function["attribute"].text);
  }
  if (const Syntax* symbol = node.Find(node.type == "comparison_operator" ? "operators" : "operator")) {
    return std::string(symbol->text);
  }
  return is_short(node) ? std::string(node.text) : "[...]";
}

}  // namespace

Interpreter::Interpreter(Sources& sources, const Options& options)
    : sources_(sources), options_(options), injected_(options.recorded_arguments.size()), in_graph_(options.in_graph) {}

bool Interpreter::CountStep() { return ++observed.steps < limits::kReplaySteps; }

bool Interpreter::IsCertain() const {
  // Past the last step, statements are skipped.
  return uncertainty_.unknown_conditions == 0 && uncertainty_.persistent == 0 && observed.uncertain_from == nullptr &&
         observed.steps < limits::kReplaySteps;
}

void Interpreter::RunScript(const SourceFile& script) {
  script_ = &script;
  Load(script, "__main__");
}

// Runs a file as a module the first time that it is asked for. It is entered before it runs, so that a cycle of imports
// ends.
Value Interpreter::Load(const SourceFile& file, std::string_view name) {
  const auto [entry, is_new] = modules_.try_emplace(&file);
  if (!is_new) return entry->second;
  const int control_path = std::exchange(heap.control_path, 0);
  const Value module = entry->second = heap.New(kModule);
  module.object->name = name;
  module.object->syntax = &file.root;
  module.object->fields["__name__"] = Value::String(std::string(name));
  module.object->incomplete = file.is_library || file.FirstError() != nullptr;
  Frame top{module.object, &file};
  frames_.push_back(&top);
  const Uncertainty uncertainty = uncertainty_;
  const int imports = std::exchange(imports_running_, imports_running_ + (file.is_library || &file == script_ ? 0 : 1));
  Execute(file.root);
  imports_running_ = imports;
  uncertainty_ = uncertainty;
  frames_.pop_back();
  heap.control_path = control_path;
  return module;
}

Value Interpreter::ImportModel(std::string_view model) { return Load(*sources_.Library(model), ModuleOfModel(model)); }

Value Interpreter::Import(std::string_view name, const SourceFile* from) {
  const std::string_view model =
      from != nullptr && from->is_library && name.starts_with('.') ? name.substr(1) : ModelOfModule(name);
  if (!LibraryText(model).empty()) return ImportModel(model);
  if (from != nullptr && from->is_library) return Value::Unknown(std::string(name));
  std::vector<const SourceFile*> neighbours;
  if (from != nullptr) neighbours.push_back(from);
  if (script_ != nullptr && !name.starts_with('.')) neighbours.insert(neighbours.begin(), script_);
  const SourceFile* file =
      neighbours.empty() || name.starts_with("mindspore.") ? nullptr : sources_.Import(name, neighbours);
  const bool is_readable = file != nullptr && (modules_.contains(file) || file->FirstError() == nullptr);
  return is_readable ? Load(*file, name) : Value::Unknown(std::string(name));
}

Value Interpreter::Builtin(std::string_view name) {
  if (FindBuiltin(name) != nullptr) return {.kind = kBuiltin, .text = std::string(name)};
  const Names& prelude = ImportModel("prelude").object->fields;
  const auto found = prelude.find(name);
  return found != prelude.end() && found->second.is(kFunction) ? found->second : Value::Unknown(std::string(name));
}

// Walks the stack from the top. The frames of the model of MindSpore say which layer is running, and the user's give
// the chain of calls.
Site Interpreter::CurrentSite() {
  Site site = recorded_site;
  const Frame* entered = nullptr;
  const Frame* layer = nullptr;
  bool in_user = false;
  for (const Frame* at : frames_ | std::views::reverse) {
    if (!at->file->is_library) {
      if (at->at != nullptr) site.calls.push_back(at->at);
      in_user = true;
    } else if (!in_user && at->function != nullptr) {
      entered = at;
      const std::string& name = at->function->name;
      const bool on_cell = !at->arguments.empty() && at->arguments[0].is_cell();
      if (layer == nullptr && on_cell && (name == "construct" || name == "__init__")) layer = at;
    }
  }
  if (layer != nullptr) {
    site.layer = layer->arguments[0].object;
    site.callee = site.layer->outer->name;
    site.arguments = layer->arguments;
  } else if (in_user && site.at() != nullptr) {
    site.callee = CalleeAt(*site.at());
    if (entered != nullptr) site.arguments = entered->arguments;
  }
  return site;
}

void Interpreter::Report(Finding finding) {
  constexpr size_t kMostFindings = 500;
  finding.sure &= IsCertain();
  finding.dynamic_shape_source = observed.dynamic_shape_source;
  finding.time = observed.steps;
  const auto same = std::ranges::find_if(observed.findings, [&](const Finding& other) {
    return other.diagnostic.code == finding.diagnostic.code && other.diagnostic.origin == finding.diagnostic.origin;
  });
  if (same == observed.findings.end()) {
    if (finding.sure || observed.findings.size() < kMostFindings) observed.findings.push_back(std::move(finding));
  } else if (finding.sure && !same->sure) {
    *same = std::move(finding);
  }
}

void Interpreter::Report(Diagnostic diagnostic, bool sure, std::string name) {
  const Site site = CurrentSite();
  if (diagnostic.origin.location.line == 0) diagnostic.origin = At(site.at());
  Report({std::move(diagnostic), sure, std::move(name), site.calls});
}

Value Interpreter::CallNetwork(const Value& network, Arguments arguments, bool compiles) {
  if (networks_running_ == 0) {
    ++observed.networks_called;
    const Syntax* call = CurrentSite().at();
    for (Value& argument : arguments.positional) {
      if (argument.assigned == nullptr) argument.assigned = call;
    }
    if (arguments.may_have_more || std::ranges::count(arguments.positional, kUnknown, &Value::kind) > 0) {
      observed.untyped_call = call;
    }
  }
  for (const Value& input : compiles && !in_graph_ ? TensorsIn(arguments.positional) : Values()) {
    graph_inputs_.insert(input.step.index);
  }
  // Whether the script gets this far is not in question: if it does, this is what it compiles.
  const Uncertainty uncertainty = uncertainty_;
  if (networks_running_++ == 0) uncertainty_.unknown_conditions = 0;
  const bool was_in_graph = std::exchange(in_graph_, in_graph_ || compiles);
  Value result = Call(network, std::move(arguments));
  in_graph_ = was_in_graph;
  --networks_running_;
  uncertainty_ = uncertainty;
  return result;
}

void Interpreter::GiveUp() {
  if (frames_.empty()) return;
  frame().gave_up = true;
  frame().live = false;
}

}  // namespace fgc::replay
