#include "tools/driver/render.h"

#include <algorithm>
#include <array>
#include <bit>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "compiler/base/file.h"

namespace fgc {
namespace {

// Of the printable character at the start, or zero.
size_t PrintableLength(std::string_view text) {
  const auto byte = [&](size_t i) { return static_cast<uint8_t>(text[i]); };
  const size_t length = std::countl_one(byte(0));
  if (length == 0) return absl::ascii_isprint(byte(0)) ? 1 : 0;
  if (byte(0) < 0xC2 || length > 4 || length > text.size()) return 0;
  for (size_t i = 1; i < length; ++i) {
    if (std::countl_one(byte(i)) != 1) return 0;
  }
  return byte(0) == 0xC2 && byte(1) < 0xA0 ? 0 : length;
}

std::string PlaceText(const Location& location) {
  std::string text = location.file;
  for (const int number : {location.line, location.column}) {
    if (number > 0) absl::StrAppend(&text, ":", number);
  }
  return Printable(text);
}

std::string OriginText(const Origin& origin, bool with_file) {
  const std::string place = with_file || origin.location.line > 0 ? PlaceText(origin.location) : "";
  return absl::StrCat(place, place.empty() || origin.scope.empty() ? "" : ", in ", Printable(origin.scope));
}

// Only places with a column are quoted. Those are in the text that was given, and never in a file that it names.
std::string Excerpt(const Location& location) {
  constexpr size_t kLongestLine = 200;
  if (location.column == 0) return {};
  Checked<std::shared_ptr<const MappedFile>> file = MappedFile::Open(location.file);
  int number = 0;
  for (std::string_view line :
       absl::StrSplit(file.ok() ? absl::StripPrefix((*file)->bytes(), "\xEF\xBB\xBF") : "", '\n')) {
    if (++number != location.line || line.size() > kLongestLine) continue;
    std::string shown(absl::StripTrailingAsciiWhitespace(line));
    std::ranges::replace(shown, '\t', ' ');
    return absl::StrCat("   | ", Printable(shown), "\n   | ", std::string(location.column - 1, ' '), "^\n");
  }
  return {};
}

std::string Heading(const Diagnostic& diagnostic) {
  const CodeInfo& info = Describe(diagnostic.code);
  return absl::StrCat(Name(info.severity()), "[", info.id, "]");
}

}  // namespace

std::string_view Name(Severity severity) {
  constexpr auto kNames = std::to_array<std::string_view>({"error", "warning", "note"});
  return kNames[static_cast<size_t>(severity)];
}

std::string Printable(std::string_view text) {
  std::string printable;
  while (!text.empty()) {
    const size_t length = PrintableLength(text);
    printable += length > 0 ? text.substr(0, length)
                            : absl::StrCat("\\x", absl::Hex(static_cast<uint8_t>(text[0]), absl::kZeroPad2));
    text.remove_prefix(std::max<size_t>(length, 1));
  }
  return printable;
}

std::string RenderText(const Diagnostic& diagnostic, bool colour) {
  const auto paint = [&](std::string_view style, const std::string& text) {
    return colour ? absl::StrCat("\x1B[", style, "m", text, "\x1B[0m") : text;
  };
  std::string out = absl::StrCat(paint(diagnostic.is_error() ? "1;31" : "1;33", Heading(diagnostic)), ": ",
                                 paint("1", Printable(diagnostic.message)), "\n");
  if (const std::string place = OriginText(diagnostic.origin, true); !place.empty())
    absl::StrAppend(&out, "  --> ", place, "\n");
  out += Excerpt(diagnostic.origin.location);
  for (const Label& label : diagnostic.labels) {
    const std::string place = OriginText(label.origin, false);
    absl::StrAppend(&out, "   = ", Printable(label.message), place.empty() ? "" : paint("2", " (" + place + ")"), "\n");
  }
  if (!diagnostic.help.empty())
    absl::StrAppend(&out, "   = ", paint("1;36", "help"), ": ", Printable(diagnostic.help), "\n");
  return out;
}

std::string RenderShort(const Diagnostic& diagnostic) {
  const auto line = [&](const Origin& origin, std::string_view heading, std::string_view message) {
    const std::string place = OriginText(origin.location.file.empty() ? diagnostic.origin : origin, true);
    return absl::StrCat(place.empty() ? "fgc" : place, ": ", heading, ": ", Printable(message), "\n");
  };
  std::string out = line(diagnostic.origin, Heading(diagnostic), diagnostic.message);
  for (const Label& label : diagnostic.labels) out += line(label.origin, "note", label.message);
  return diagnostic.help.empty() ? out : out + line(diagnostic.origin, "help", diagnostic.help);
}

}  // namespace fgc
