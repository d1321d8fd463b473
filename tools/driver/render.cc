#include "tools/driver/render.h"

#include <algorithm>
#include <array>
#include <bit>
#include <map>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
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
  // A CI service takes a line that starts with two colons for a command.
  std::string text =
      absl::StripLeadingAsciiWhitespace(location.file).starts_with("::") ? "./" + location.file : location.file;
  for (const int number : {location.line, location.column}) {
    if (number > 0) absl::StrAppend(&text, ":", number);
  }
  return Printable(text);
}

std::string OriginText(const Origin& origin, bool with_file) {
  const std::string place = with_file || origin.location.line > 0 ? PlaceText(origin.location) : "";
  return absl::StrCat(place, place.empty() || origin.scope.empty() ? "" : ", in ", Printable(origin.scope));
}

// A place with a column and no quote is in text IR that was given, and never in a file that such text names.
std::string QuoteOf(const Location& location) {
  constexpr size_t kLongestLine = 200;
  std::string quote = location.quote;
  if (quote.empty() && location.column > 0) {
    Checked<File> file = MappedFile::Open(location.file);
    int number = 0;
    for (const std::string_view line :
         absl::StrSplit(file.ok() ? absl::StripPrefix((*file)->bytes(), "\xEF\xBB\xBF") : "", '\n')) {
      if (++number == location.line) quote = line;
    }
  }
  std::ranges::replace(quote, '\t', ' ');
  return quote.size() > kLongestLine ? "" : std::string(absl::StripTrailingAsciiWhitespace(quote));
}

// The cells of a terminal that the text takes. Characters from U+3000 on are mostly wide.
size_t Cells(std::string_view text) {
  size_t cells = 0;
  for (const char byte : Printable(text)) {
    cells += (byte & 0xC0) == 0x80 ? 0 : static_cast<uint8_t>(byte) >= 0xE3 ? 2 : 1;
  }
  return cells;
}

// The source lines that a diagnostic speaks of, each once, with its marks under it.
class Excerpts {
 public:
  Excerpts(const Diagnostic& diagnostic, bool colour) : diagnostic_(diagnostic), colour_(colour) {}

  std::string Paint(std::string_view style, std::string_view text) const {
    return colour_ ? absl::StrCat("\x1B[", style, "m", text, "\x1B[0m") : std::string(text);
  }

  // Returns false if there is no line to show it under.
  bool Add(const Location& place, std::string_view message, bool is_primary) {
    const std::string quote = QuoteOf(place);
    if (quote.empty()) return false;
    Line& line = lines_[{place.file == diagnostic_.origin.location.file ? "" : place.file, place.line}];
    if (line.quote.empty()) line.quote = quote;
    const bool has_column = place.column > 0 && place.column <= std::ssize(line.quote) && line.quote == quote;
    const size_t start = has_column ? place.column - 1 : line.quote.find_first_not_of(' ');
    const size_t width = Cells(line.quote.substr(
        start, !has_column || (place.width == 0 && !place.quote.empty()) ? std::string::npos : place.width));
    const std::string marks(std::max<size_t>(width, 1), is_primary ? '^' : '-');
    line.marks.push_back(
        std::string(Cells(line.quote.substr(0, start)), ' ') +
        Paint(is_primary ? Tone() : "1;34", absl::StrCat(marks, message.empty() ? "" : " ", Printable(message))));
    gutter_ = std::max(gutter_, absl::StrCat(place.line).size());
    return true;
  }

  std::string_view Tone() const {
    return diagnostic_.is_error() ? "1;31" : diagnostic_.severity() == Severity::kWarning ? "1;33" : "1;32";
  }
  std::string Margin(std::string_view sign, std::string_view number = "") const {
    return Paint("1;34", absl::StrCat(std::string(gutter_ - number.size(), ' '), number, sign));
  }

  std::string Text() const {
    std::string text;
    std::pair<std::string, int> last;
    for (const auto& [place, line] : lines_) {
      if (place.first != last.first) {
        absl::StrAppend(&text, Margin("::: "), PlaceText({place.first, place.second}), "\n");
      } else if (last.second > 0 && place.second > last.second + 1) {
        absl::StrAppend(&text, Margin(" :"), "\n");
      }
      last = place;
      absl::StrAppend(&text, Margin(" | ", absl::StrCat(place.second)), Printable(line.quote), "\n");
      for (const std::string& marks : line.marks) absl::StrAppend(&text, Margin(" | "), marks, "\n");
    }
    return text;
  }

 private:
  struct Line {
    std::string quote;
    std::vector<std::string> marks;
  };

  const Diagnostic& diagnostic_;
  bool colour_;
  size_t gutter_ = 2;
  // The diagnostic's own file has no name here, and so comes first.
  std::map<std::pair<std::string, int>, Line> lines_;
};

std::string Heading(const Diagnostic& diagnostic) {
  return absl::StrCat(Name(diagnostic.severity()), "[", Describe(diagnostic.code).id, "]");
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
  Excerpts excerpts(diagnostic, colour);
  excerpts.Add(diagnostic.origin.location, "", true);
  std::vector<std::string> notes;
  std::vector<std::string> callers;
  bool shows_edit = diagnostic.edit.line == 0 || diagnostic.edit.line == diagnostic.origin.location.line;
  for (const Label& label : diagnostic.labels) {
    const std::string place = OriginText(label.origin, false);
    if (label.message == kCalledFrom) {
      callers.push_back(PlaceText({label.origin.location.file, label.origin.location.line}));
    } else if (excerpts.Add(label.origin.location, label.message, false)) {
      shows_edit |= label.origin.location.line == diagnostic.edit.line;
    } else {
      notes.push_back(Printable(label.message) + (place.empty() ? "" : excerpts.Paint("2", " (" + place + ")")));
    }
  }
  if (!shows_edit) excerpts.Add(diagnostic.edit, "the line to edit", false);
  if (!callers.empty()) notes.push_back("called from " + absl::StrJoin(callers, ", from "));
  const std::string edit =
      diagnostic.edit.line > 0 ? absl::StrCat(" (", PlaceText({diagnostic.edit.file, diagnostic.edit.line}), ")") : "";
  if (!diagnostic.help.empty()) {
    notes.push_back(absl::StrCat(excerpts.Paint("1;36", "help"), edit, ": ", Printable(diagnostic.help)));
  }
  std::string out = absl::StrCat(excerpts.Paint(excerpts.Tone(), Heading(diagnostic)), ": ",
                                 excerpts.Paint("1", Printable(diagnostic.message)), "\n");
  if (const std::string place = OriginText(diagnostic.origin, true); !place.empty()) {
    absl::StrAppend(&out, excerpts.Margin("--> "), place, "\n");
  }
  out += excerpts.Text();
  for (const std::string& note : notes) absl::StrAppend(&out, excerpts.Margin(" = "), note, "\n");
  return out;
}

std::string RenderShort(const Diagnostic& diagnostic) {
  const auto line = [&](const Origin& origin, std::string_view heading, std::string_view message) {
    const std::string place = OriginText(origin.location.file.empty() ? diagnostic.origin : origin, true);
    return absl::StrCat(place.empty() ? "fgc" : place, ": ", heading, ": ", Printable(message), "\n");
  };
  std::string out = line(diagnostic.origin, Heading(diagnostic), diagnostic.message);
  for (const Label& label : diagnostic.labels) out += line(label.origin, "note", label.message);
  return diagnostic.help.empty() ? out
                                 : out + line(diagnostic.edit.line > 0 ? Origin{diagnostic.edit} : diagnostic.origin,
                                              "help", diagnostic.help);
}

}  // namespace fgc
