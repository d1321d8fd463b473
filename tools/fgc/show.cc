// fgc show: a summary of a model or of a file of weights, a model's IR at any stage, or a page that draws it.
#include <algorithm>
#include <map>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "compiler/base/decoding.h"
#include "compiler/base/file.h"
#include "compiler/frontend/opener.h"
#include "compiler/ir/printer.h"
#include "compiler/primitives/registry.h"
#include "compiler/schedule/planner.h"
#include "compiler/schedule/schedule.h"
#include "compiler/specializer/printer.h"
#include "nlohmann/json.hpp"
#include "tools/driver/render.h"
#include "tools/driver/weights.h"
#include "tools/fgc/commands.h"
#include "tools/fgc/summary.h"
#include "tools/page/page.h"

namespace fgc {
namespace {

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

Checked<std::string> LateStageText(const Invocation& invocation, const Analysis& analysis,
                                   const PrintOptions& options) {
  const Target& target = invocation.model.native.target;
  const Module core = FGC_TRY(LowerToCore(analysis));
  if (invocation.stage == IrStage::kCore) return Print(core, options);
  const FoldedModule split = Schedule(core, target);
  if (invocation.stage == IrStage::kScheduled) return Print(split.main, options);
  if (invocation.stage == IrStage::kPlan) return Print(MakePlan(split.main, target));
  std::string text;
  for (const native::Unit& unit : Generate(split.main, target, {.single_unit = true}).units) text += unit.text;
  return text;
}

std::optional<std::string> IrText(const Invocation& invocation, Module module, Diagnostics& diagnostics) {
  constexpr int64_t kMostShownElements = 64;
  const PrintOptions options = invocation.output.empty() ? PrintOptions{kMostShownElements} : PrintOptions{};
  if (invocation.stage == IrStage::kGraph) return Print(module, options);
  const std::optional<Analysis> analysis = Analyse(std::move(module), true, diagnostics);
  if (!analysis) return std::nullopt;
  if (invocation.stage == IrStage::kTyped) return Print(analysis->graph);
  return Collect(LateStageText(invocation, *analysis, options), diagnostics);
}

// Milliseconds by layer, or null if there is no file.
Checked<Json> ReadProfile(const std::string& path) {
  if (path.empty()) return Json();
  const Json report = Json::parse(DecodeText(FGC_TRY(MappedFile::Open(path))->bytes()), nullptr, false);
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
Checked<> WritePage(const Invocation& invocation, const Module& module) {
  if (module.dialect == Dialect::kCore) {
    return Diagnostic{Code::kWrongUsage, "core IR cannot be drawn"}
        .InFile(module.path)
        .Help("use the model that it was made from");
  }
  const Json profile = FGC_TRY(ReadProfile(invocation.profile));
  Gathered gathered;
  FGC_TRY(AddPath(invocation.subject, gathered));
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
    format == Format::kJson ? void(json["tensors"][name] = ToJson(tensor))
                            : absl::StrAppend(&text, Printable(name), ": ", Summary(tensor), "\n");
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
Checked<bool> ShowIfWeights(const Invocation& invocation) {
  const File file = FGC_TRY(FGC_TRY(Opener::Create(invocation.model.source.key_file)).Open(invocation.subject));
  if (invocation.ir || !LooksLikeWeights(*file)) return false;
  FGC_TRY(ShowWeights(FGC_TRY(ReadWeights(file)), invocation.format));
  return true;
}

}  // namespace

int ShowCommand(const Invocation& invocation) {
  Diagnostics diagnostics;
  const std::optional<bool> shown = Collect(ShowIfWeights(invocation), diagnostics);
  if (shown == true) return kDone;
  std::optional<Module> module =
      shown ? ReadModule(invocation.subject, invocation.model.source, diagnostics) : std::nullopt;
  if (!module) return Conclude(diagnostics, invocation.format);
  if (invocation.output.ends_with(".html") || invocation.output.ends_with(".htm")) {
    return Collect(WritePage(invocation, *module), diagnostics) ? kDone : Conclude(diagnostics, invocation.format);
  }
  if (!invocation.profile.empty()) {
    return Conclude({Diagnostic{Code::kWrongUsage, "a profile is shown only on a page"}.Help("add -o graph.html")},
                    invocation.format);
  }
  if (!invocation.ir) {
    const Json summary = Summarise(*std::move(module));
    invocation.format == Format::kJson ? PrintJson(summary) : PrintResult(SummaryText(summary));
    return kDone;
  }
  // The module is kept, and so its files are still watched.
  const std::optional<std::string> text = IrText(invocation, *module, diagnostics);
  if (!text || !Collect(RequireWatchedUnchanged(), diagnostics) ||
      (!invocation.output.empty() && !Collect(WriteFile(invocation.output, *text), diagnostics))) {
    return Conclude(diagnostics, invocation.format);
  }
  if (invocation.output.empty()) invocation.format == Format::kJson ? PrintJson({{"ir", *text}}) : PrintResult(*text);
  return kDone;
}

}  // namespace fgc
