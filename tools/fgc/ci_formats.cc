#include "tools/fgc/ci_formats.h"

#include <algorithm>
#include <map>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "nlohmann/json.hpp"
#include "tools/driver/render.h"
#include "tools/fgc/console.h"

namespace fgc {
namespace {

std::string Uri(const std::string& path) {
  const bool has_drive = path.size() > 2 && path[1] == ':' && (path[2] == '\\' || path[2] == '/');
  std::string uri = path.starts_with('/') ? "file://" : "";
  if (has_drive) uri = "file:///" + path.substr(0, 2);
  for (const char byte : absl::StrReplaceAll(path.substr(has_drive ? 2 : 0), {{"\\", "/"}})) {
    const bool is_plain = absl::ascii_isalnum(byte) || absl::StrContains("/-._~", byte);
    uri += is_plain ? std::string(1, byte)
                    : "%" + absl::AsciiStrToUpper(absl::StrCat(absl::Hex(static_cast<uint8_t>(byte), absl::kZeroPad2)));
  }
  return uri;
}

// Columns are bytes in fgc, and characters in both formats.
int Characters(const Location& place, int bytes) {
  const std::string_view start = std::string_view(place.quote).substr(0, bytes);
  return bytes - static_cast<int>(std::ranges::count_if(start, [](char byte) { return (byte & 0xC0) == 0x80; }));
}

// SARIF viewers would show `[a](b)` as a link. Braces need no escape, since these messages have no arguments.
Json Message(const std::string& text) { return {{"text", absl::StrReplaceAll(text, {{"](", "] ("}})}}; }

// GitHub requires a line, so a place in a file that has none, such as an export, is on the first.
Json SarifLocation(const Origin& origin) {
  const Location& place = origin.location;
  Json region{{"startLine", std::max(place.line, 1)}};
  if (place.line > 0 && place.column > 0) {
    region["startColumn"] = Characters(place, place.column - 1) + 1;
    if (place.width > 0) region["endColumn"] = Characters(place, place.column - 1 + place.width) + 1;
  }
  Json location{{"physicalLocation", {{"artifactLocation", {{"uri", Uri(place.file)}}}, {"region", region}}}};
  if (!origin.scope.empty()) location["logicalLocations"] = Json::array({{{"fullyQualifiedName", origin.scope}}});
  return location;
}

// With its labels and help, for a reader who sees nothing else.
std::string FullText(const Diagnostic& diagnostic) {
  const auto at = [](const Location& place) {
    return place.line > 0 ? absl::StrCat(" (", Printable(place.file), ":", place.line, ")") : "";
  };
  std::string text = Printable(diagnostic.message);
  for (const Label& label : diagnostic.labels) {
    absl::StrAppend(&text, "\n", Printable(label.message), at(label.origin.location));
  }
  return diagnostic.help.empty() ? text
                                 : absl::StrCat(text, "\nhelp", at(diagnostic.edit), ": ", Printable(diagnostic.help));
}

Json Rule(const CodeInfo& info) {
  return {{"id", info.id},
          {"name", info.name},
          {"shortDescription", {{"text", absl::StrReplaceAll(info.name, {{"-", " "}})}}},
          {"fullDescription", {{"text", info.explanation}}},
          {"help", {{"text", absl::StrCat(info.explanation, " `fgc explain ", info.id, "` gives an example.")}}},
          {"defaultConfiguration", {{"level", Name(info.severity())}}},
          {"properties", {{"tags", {info.kind}}}}};
}

Json RelatedLocations(const Diagnostic& diagnostic) {
  std::vector<Label> labels = diagnostic.labels;
  labels.push_back({"the line to edit", {diagnostic.edit}});
  Json related = Json::array();
  for (const Label& label : labels) {
    if (label.origin.location.file.empty() || label.origin.location.line == 0) continue;
    Json& location = related.emplace_back(SarifLocation(label.origin));
    location["id"] = related.size();
    location["message"] = Message(label.message);
  }
  return related;
}

Json CostRecord(const cost::Cost& cost) {
  return {{"layer", cost.layer},
          {"nodes", cost.nodes},
          {"weights", cost.weights},
          {"flops", cost.flops},
          {"memory", cost.memory}};
}

}  // namespace

std::string JsonReport(const CheckReport& report) {
  Json json{{"diagnostics", ToJson(report.diagnostics)}};
  for (const auto& [path, costs] : report.costs) {
    Json& entry = json["costs"].emplace_back(
        Json{{"model", path}, {"exact", costs.exact}, {"total", CostRecord(costs.total)}, {"layers", Json::array()}});
    entry["total"].erase("layer");
    for (const cost::Cost& layer : costs.layers) entry["layers"].push_back(CostRecord(layer));
  }
  return JsonText(json);
}

std::string SarifReport(const Diagnostics& diagnostics) {
  Json rules = Json::array();
  Json results = Json::array();
  Json notifications = Json::array();
  bool is_complete = true;
  std::map<Code, size_t> positions;
  for (const Diagnostic& diagnostic : diagnostics) {
    const CodeInfo& info = Describe(diagnostic.code);
    const auto [rule, is_new] = positions.try_emplace(diagnostic.code, rules.size());
    if (is_new) rules.push_back(Rule(info));
    if (info.severity() == Severity::kError && !info.blames_model()) is_complete = false;
    // GitHub rejects a whole report in which one result is in no file.
    if (diagnostic.origin.location.file.empty()) {
      notifications.push_back({{"associatedRule", {{"id", info.id}, {"index", rule->second}}},
                               {"level", Name(diagnostic.severity())},
                               {"message", Message(FullText(diagnostic))}});
      continue;
    }
    results.push_back({{"ruleId", info.id},
                       {"ruleIndex", rule->second},
                       {"level", Name(diagnostic.severity())},
                       {"message", Message(FullText(diagnostic))},
                       {"locations", Json::array({SarifLocation(diagnostic.origin)})},
                       {"relatedLocations", RelatedLocations(diagnostic)}});
  }
  const Json invocation{{"executionSuccessful", is_complete}, {"toolExecutionNotifications", notifications}};
  const Json run{{"tool", {{"driver", {{"name", "fgc"}, {"version", kVersion}, {"rules", rules}}}}},
                 {"invocations", Json::array({invocation})},
                 {"columnKind", "unicodeCodePoints"},
                 {"results", results}};
  return JsonText(
      {{"$schema", "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"},
       {"version", "2.1.0"},
       {"runs", Json::array({run})}});
}

std::string ToAnnotation(const Diagnostic& diagnostic) {
  const auto escaped = [](const std::string& text) { return absl::StrReplaceAll(text, {{"%", "%25"}, {"\n", "%0A"}}); };
  const CodeInfo& info = Describe(diagnostic.code);
  const Location& place = diagnostic.origin.location;
  std::string line =
      absl::StrCat("::", diagnostic.severity() == Severity::kNote ? "notice" : Name(diagnostic.severity()), " ");
  if (!place.file.empty()) {
    absl::StrAppend(&line, "file=", absl::StrReplaceAll(escaped(Printable(place.file)), {{":", "%3A"}, {",", "%2C"}}),
                    ",");
  }
  if (place.line > 0) absl::StrAppend(&line, "line=", place.line, ",");
  if (place.column > 0) absl::StrAppend(&line, "col=", Characters(place, place.column - 1) + 1, ",");
  return absl::StrCat(line, "title=", info.id, " ", info.name, "::", escaped(FullText(diagnostic)), "\n");
}

}  // namespace fgc
