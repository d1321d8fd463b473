#include "tools/fgc/console.h"

#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "nlohmann/json.hpp"
#include "tools/driver/render.h"

namespace fgc {
namespace {

bool progress_showing = false;

bool IsTerminal(std::FILE* stream) {
  const char* kind = std::getenv("TERM");
  return isatty(fileno(stream)) != 0 && (kind == nullptr || std::string_view(kind) != "dumb");
}

// A failure to write stays on the stream, where main finds it.
void Write(std::FILE* stream, std::string_view text) {
  if (std::exchange(progress_showing, false)) Write(stderr, "\r\x1B[K");
  std::ignore = std::fwrite(text.data(), 1, text.size(), stream);
  std::ignore = std::fflush(stream);
}

Json OrNull(const std::string& text) { return text.empty() ? Json() : Json(text); }
Json OrNull(int number) { return number == 0 ? Json() : Json(number); }

// `file` and `line` are places in source, so a model that has no lines gives neither.
void AddOrigin(const Origin& origin, bool file_is_at_fault, Json& json) {
  json["file"] = OrNull(file_is_at_fault || origin.location.line > 0 ? origin.location.file : "");
  json["line"] = OrNull(origin.location.line);
  json["column"] = OrNull(origin.location.column);
  json["scope"] = OrNull(origin.scope);
}

}  // namespace

Json ToJson(const Diagnostic& diagnostic) {
  const CodeInfo& info = Describe(diagnostic.code);
  Json json{{"code", info.id},
            {"name", info.name},
            {"severity", Name(info.severity())},
            {"kind", info.kind},
            {"message", diagnostic.message}};
  AddOrigin(diagnostic.origin, !info.blames_model(), json);
  json["model"] = OrNull(json["file"].is_null() ? diagnostic.origin.location.file : "");
  json["labels"] = Json::array();
  for (const Label& label : diagnostic.labels)
    AddOrigin(label.origin, false, json["labels"].emplace_back(Json{{"message", label.message}}));
  json["help"] = OrNull(diagnostic.help);
  json["edit"] =
      diagnostic.edit.line > 0 ? Json{{"file", diagnostic.edit.file}, {"line", diagnostic.edit.line}} : Json();
  return json;
}

void PrintResult(std::string_view text) { Write(stdout, text); }

void PrintJson(const Json& json) { Write(stdout, json.dump(2, ' ', false, Json::error_handler_t::replace) + "\n"); }

void PrintAside(std::string_view text) { Write(stderr, Printable(text) + "\n"); }

void ShowProgress(std::string_view text) {
  if (!IsTerminal(stderr)) return;
  Write(stderr, text);
  progress_showing = !text.empty();
}

int Conclude(const Diagnostics& diagnostics, Format format, bool are_results) {
  int status = kDone;
  Json list = Json::array();
  for (const Diagnostic& diagnostic : diagnostics) {
    const bool blames_model = Describe(diagnostic.code).blames_model();
    if (diagnostic.is_error()) status = std::max<int>(status, blames_model ? kModelIsWrong : kUsageOrFile);
    std::FILE* stream = are_results && blames_model ? stdout : stderr;
    if (format == Format::kJson) {
      list.push_back(ToJson(diagnostic));
    } else if (format == Format::kShort) {
      Write(stream, RenderShort(diagnostic));
    } else {
      Write(stream, RenderText(diagnostic, IsTerminal(stream) && std::getenv("NO_COLOR") == nullptr));
    }
  }
  if (format == Format::kJson) PrintJson(Json{{"diagnostics", std::move(list)}});
  return status;
}

}  // namespace fgc
