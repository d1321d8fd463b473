// fgc show: a summary of a model or of a file of weights, a model's IR at any stage, or a page that draws it.
#include <algorithm>
#include <map>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "compiler/base/decoding.h"
#include "compiler/base/file.h"
#include "compiler/frontend/opener.h"
#include "compiler/ir/printer.h"
#include "compiler/pipeline/pipeline.h"
#include "compiler/primitives/registry.h"
#include "compiler/schedule/planner.h"
#include "compiler/specializer/printer.h"
#include "nlohmann/json.hpp"
#include "tools/driver/checks.h"
#include "tools/driver/model.h"
#include "tools/driver/render.h"
#include "tools/driver/weights.h"
#include "tools/fgc/commands.h"
#include "tools/fgc/ir_output.h"
#include "tools/fgc/model_flags.h"
#include "tools/fgc/summary.h"
#include "tools/page/page.h"

namespace fgc {
namespace {

enum class IrStage : uint8_t { kGraph, kTyped, kCore, kScheduled, kPlan, kC };

struct ShowInvocation {
  std::string path;
  bool wants_ir = false;
  std::optional<IrStage> stage;
  std::string output;
  std::string profile;
  std::string cpu = "native";
  ModelOptions model;
  Format format = Format::kText;

  bool shows_ir() const { return wants_ir || stage || !output.empty(); }
};

// A model with errors still has a summary, which then lacks its result.
Json Summarise(Module module) {
  Json summary{{"file", module.path},
               {"release", module.release.empty() ? Json() : Json(module.release)},
               {"inputs", Json::array()}};
  for (const auto& [name, type] : InputsOf(module)) {
    summary["inputs"].push_back({{"name", name}, {"type", type.Text()}});
  }
  int64_t elements = 0;
  int64_t bytes = 0;
  for (const ValueId weight : module.weights) {
    elements += module.tensor(weight)->size();
    bytes += module.tensor(weight)->byte_size();
  }
  summary["weights"] = {{"tensors", module.weights.size()}, {"elements", elements}, {"bytes", bytes}};
  summary["graphs"] = module.functions.size();
  std::map<std::string, int> counts;
  for (const Op& op : module.ops) {
    if (op.kind == OpKind::kPrimitive) ++counts[op.primitive];
  }
  summary["primitives"] = counts;
  summary["unsupported"] = Json::array();
  for (const auto& [name, count] : counts) {
    if (FindOperator(name) == nullptr) summary["unsupported"].push_back(name);
  }
  Diagnostics ignored;
  const std::optional<Analysis> analysis = Analyse(std::move(module), true, ignored);
  summary["result"] = analysis ? Json(analysis->graph.result().Text(analysis->graph.symbols)) : Json();
  return summary;
}

std::string SummaryText(const Json& summary) {
  std::string text;
  const auto line = [&](std::string_view title, const std::string& value) {
    absl::StrAppend(&text, title, std::string(13 - title.size(), ' '), Printable(value), "\n");
  };
  const auto word = [](const Json& json) { return json.get<std::string>(); };
  if (!summary["release"].is_null()) line("exported by", "MindSpore " + word(summary["release"]));
  for (const Json& input : summary["inputs"]) line("input", word(input["name"]) + ": " + word(input["type"]));
  line("result", summary["result"].is_null() ? "not known; `fgc check` says why" : word(summary["result"]));
  const Json& weights = summary["weights"];
  line("weights", absl::StrCat(Count(weights["tensors"], "tensor"), ", ", Count(weights["elements"], "element"), ", ",
                               Count(weights["bytes"], "byte")));
  line("graphs", summary["graphs"].dump());
  std::vector<std::string> uses;
  for (const auto& [name, count] : summary["primitives"].items()) {
    uses.push_back(absl::StrCat(name, " x", count.dump()));
  }
  line("primitives", absl::StrJoin(uses, ", "));
  if (!summary["unsupported"].empty()) {
    line("unsupported", absl::StrJoin(summary["unsupported"].get<std::vector<std::string>>(), ", "));
  }
  return text;
}

Checked<std::string> LateStageText(const ShowInvocation& invocation, const Analysis& analysis,
                                   const PrintOptions& options) {
  const Target& of_engine = invocation.model.native.code.target;
  const Target target = of_engine.device ? of_engine : TargetNamed(invocation.cpu);
  Diagnostics notes;
  const Module core = FGC_TRY(AtPrecision(FGC_TRY(LowerToCore(analysis.graph)), invocation.model, notes));
  if (invocation.stage == IrStage::kCore) return Print(core, options);
  const FoldedModule folded = Schedule(core, target);
  if (invocation.stage == IrStage::kScheduled) return Print(folded.main, options);
  if (invocation.stage == IrStage::kPlan) return Print(MakePlan(folded.main, target));
  std::string text;
  for (const native::Unit& unit : Generate(folded.main, target, {.single_unit = true}).units) text += unit.text;
  return text;
}

std::optional<std::string> IrText(const ShowInvocation& invocation, Module module, Diagnostics& diagnostics) {
  const PrintOptions options = PrintOptionsFor(invocation.output);
  if (invocation.stage.value_or(IrStage::kGraph) == IrStage::kGraph) return Print(module, options);
  const std::optional<Analysis> analysis = Analyse(std::move(module), true, diagnostics);
  if (!analysis) return std::nullopt;
  if (invocation.stage == IrStage::kTyped) return Print(analysis->graph);
  return Collect(LateStageText(invocation, *analysis, options), diagnostics);
}

// Milliseconds by layer, or null if there is no file.
Checked<Json> ReadProfile(const std::string& path) {
  if (path.empty()) return Json();
  const Json report = Json::parse(DecodeText(FGC_TRY(MappedFile::Open(path))->bytes(), path).text, nullptr, false);
  Json layers = Json::object();
  const auto is_row = [](const Json& row) {
    return row.contains("layer") && row["layer"].is_string() && row.contains("ms") && row["ms"].is_number();
  };
  if (!report.contains("layers") || !report["layers"].is_array() || !std::ranges::all_of(report["layers"], is_row)) {
    return Diagnostic{Code::kMalformedFile, "this is not a profile"}.InFile(path).Help(
        "save what `fgc bench MODEL --profile --format json` prints");
  }
  for (const Json& row : report["layers"]) layers[row["layer"].get<std::string>()] = row["ms"];
  return layers;
}

// A model with errors is drawn too, with them in place.
Checked<> WritePage(const ShowInvocation& invocation, const Module& module) {
  if (module.dialect == Dialect::kCore) {
    return Diagnostic{Code::kWrongUsage, "core IR cannot be drawn"}
        .InFile(module.path)
        .Help("use the model that it was made from");
  }
  const Json profile = FGC_TRY(ReadProfile(invocation.profile));
  Gathered gathered;
  FGC_TRY(AddPath(invocation.path, gathered));
  const Diagnostics diagnostics =
      Check(std::move(gathered), invocation.model.source, {}, [](std::string_view) {}).diagnostics;
  return WriteFile(invocation.output, DrawPage(module, diagnostics, ToJson(diagnostics), profile));
}

Checked<> ShowWeights(const Checkpoint& weights, Format format) {
  Json json{{"tensors", Json::object()},
            {"texts", Json::object()},
            {"unsupported", weights.unread},
            {"strategies", weights.strategies.size()},
            {"layouts", weights.layouts.size()}};
  std::string text;
  for (const auto& [name, tensor] : weights.tensors) {
    if (format == Format::kJson) {
      json["tensors"][name] = ToJson(tensor);
    } else {
      absl::StrAppend(&text, Printable(name), ": ", Summary(tensor), "\n");
    }
  }
  for (const auto& [name, value] : weights.texts) {
    json["texts"][name] = value;
    absl::StrAppend(&text, Printable(name), ": \"", Printable(value), "\"\n");
  }
  for (const std::string& name : weights.unread) {
    absl::StrAppend(&text, Printable(name), ": of a type that fgc does not read\n");
  }
  if (!weights.strategies.empty() || !weights.layouts.empty()) {
    text = absl::StrCat("a strategy checkpoint: ", Count(std::ssize(weights.strategies), "strategy", "strategies"),
                        " of operators, and ", Count(std::ssize(weights.layouts), "layout"), " of weights\n");
  }
  FGC_TRY(RequireWatchedUnchanged());
  PrintResult(format == Format::kJson ? JsonText(json) : text);
  return {};
}

// Returns whether the file holds weights, and not a model.
Checked<bool> ShowIfWeights(const ShowInvocation& invocation) {
  const File file = FGC_TRY(FGC_TRY(Opener::Create(invocation.model.source.key_file)).Open(invocation.path));
  if (invocation.shows_ir() || !LooksLikeWeights(*file)) return false;
  FGC_TRY(ShowWeights(FGC_TRY(ReadWeights(file)), invocation.format));
  return true;
}

int ExecuteShow(const ShowInvocation& invocation) {
  Diagnostics diagnostics;
  const std::optional<bool> shown = Collect(ShowIfWeights(invocation), diagnostics);
  if (shown == true) return kDone;
  std::optional<Module> module =
      shown ? ReadModule(invocation.path, invocation.model.source, diagnostics) : std::nullopt;
  if (!module) return Conclude(diagnostics, invocation.format);
  if (invocation.output.ends_with(".html") || invocation.output.ends_with(".htm")) {
    return Collect(WritePage(invocation, *module), diagnostics) ? kDone : Conclude(diagnostics, invocation.format);
  }
  if (!invocation.profile.empty()) {
    return Conclude({Diagnostic{Code::kWrongUsage, "a profile is shown only on a page"}.Help("add -o graph.html")},
                    invocation.format);
  }
  if (!invocation.shows_ir()) {
    const Json summary = Summarise(*std::move(module));
    PrintResult(invocation.format == Format::kJson ? JsonText(summary) : SummaryText(summary));
    return kDone;
  }
  // The module is kept, and so its files are still watched.
  const std::optional<std::string> text = IrText(invocation, *module, diagnostics);
  if (!text || !Collect(DeliverIr(*text, invocation.output, invocation.format), diagnostics)) {
    return Conclude(diagnostics, invocation.format);
  }
  return kDone;
}

}  // namespace

Command ShowCommand() {
  Command command("show", "Summarise a model or a checkpoint, print a model's IR, or draw it",
                  "  fgc show model.mindir\n"
                  "  fgc show model.mindir --ir -o model.fg\n"
                  "  fgc show model.mindir --stage plan\n"
                  "  fgc show model.mindir -o graph.html");
  ShowInvocation& invocation = command.Bind(ExecuteShow);
  AddModelArgument(command, invocation.path);
  command.Add("--ir", "", &invocation.wants_ir, "Print the text IR");
  command.AddChoice("--stage", invocation.stage, {"graph", "typed", "core", "scheduled", "plan", "c"},
                    "Print the IR at this stage (default: graph)");
  command
      .Add("-o,--output", "FILE", &invocation.output,
           "Write the IR here, with its large tensors in full; or a page, if the name ends in .html")
      .Writes();
  AddEngineFlags(command, invocation.model);
  AddPrecisionFlags(command, invocation.model);
  AddCpuFlag(command, invocation.cpu);
  command
      .Add("--profile", "FILE", &invocation.profile, "For the page: what `fgc bench --profile --format json` printed")
      .Reads();
  AddSourceFlags(command, invocation.model.source);
  command.AddFormat();
  return command;
}

}  // namespace fgc
