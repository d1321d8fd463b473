// fgc explain: what a diagnostic means, with an example; or the operators that fgc has.
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "compiler/primitives/registry.h"
#include "nlohmann/json.hpp"
#include "tools/driver/render.h"
#include "tools/fgc/commands.h"

namespace fgc {
namespace {

struct ExplainInvocation {
  std::string code;
  bool operators = false;
  Format format = Format::kText;
};

std::string_view Example(const CodeInfo& info) { return absl::StripPrefix(info.example, "\n"); }

Json ToJson(const CodeInfo& info) {
  return {{"code", info.id},
          {"name", info.name},
          {"severity", Name(info.severity())},
          {"kind", info.kind},
          {"explanation", info.explanation},
          {"command", info.command},
          {"example_file", info.example_file()},
          {"example", Example(info)}};
}

std::string Wrapped(std::string_view paragraph) {
  constexpr size_t kWidth = 80;
  std::string text;
  size_t line_start = 0;
  for (const std::string_view word : absl::StrSplit(paragraph, ' ')) {
    const bool breaks = text.size() - line_start + word.size() >= kWidth;
    if (!text.empty()) text += breaks ? "\n" : " ";
    if (breaks) line_start = text.size();
    text += word;
  }
  return text;
}

std::string Explanation(const CodeInfo& info) {
  std::string text =
      absl::StrCat(Name(info.severity()), "[", info.id, "]: ", info.name, "\n\n", Wrapped(info.explanation), "\n\n");
  if (info.example.empty()) return absl::StrCat(text, "This raises it:\n\n    ", info.command, "\n");
  const std::string indented = absl::StrReplaceAll(absl::StripSuffix(info.example, "\n"), {{"\n", "\n    "}});
  return absl::StrCat(text, "With this in ", info.example_file(), ":\n", indented, "\n\nthis raises it:\n\n    ",
                      info.command, "\n");
}

void Print(Format format, const Json& json, std::string_view text) {
  PrintResult(format == Format::kJson ? JsonText(json) : text);
}

void ListCodes(Format format) {
  Json codes = Json::array();
  std::string table;
  for (const CodeInfo& info : AllCodes()) {
    codes.push_back(ToJson(info));
    absl::StrAppendFormat(&table, "%s  %-26s%s\n", info.id, info.name, info.kind);
  }
  Print(format, {{"codes", codes}}, table);
}

void ListOperators(Format format) {
  Json operators = Json::array();
  std::string table;
  for (const Operator& definition : AllOperators()) {
    operators.push_back({{"name", definition.name}, {"arguments", definition.signature.text()}});
    absl::StrAppend(&table, definition.name, "(", definition.signature.text(), ")\n");
  }
  Print(format, {{"operators", operators}}, table);
}

int ExecuteExplain(const ExplainInvocation& invocation) {
  if (invocation.code.empty()) {
    if (invocation.operators) {
      ListOperators(invocation.format);
    } else {
      ListCodes(invocation.format);
    }
    return kDone;
  }
  const CodeInfo* info = FindCode(invocation.code);
  if (info == nullptr) {
    return Conclude({Diagnostic{Code::kWrongUsage, absl::StrCat("there is no diagnostic `", invocation.code, "`")}.Help(
                        "`fgc explain` lists them all")},
                    invocation.format);
  }
  Print(invocation.format, ToJson(*info), Explanation(*info));
  return kDone;
}

}  // namespace

Command ExplainCommand() {
  Command command("explain", "Explain a diagnostic, with an example", "  fgc explain E0203\n  fgc explain");
  ExplainInvocation& invocation = command.Bind(ExecuteExplain);
  command.Add("CODE", "", &invocation.code, "A code or its name. With none, all are listed");
  command.Add("--operators", "", &invocation.operators, "List the supported primitives instead").Excludes("CODE");
  command.AddFormat();
  return command;
}

}  // namespace fgc
