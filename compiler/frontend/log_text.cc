#include "compiler/frontend/log_text.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "compiler/base/limits.h"
#include "re2/re2.h"

namespace fgc {
namespace {

std::string_view WithoutMargins(std::string_view line) {
  static const RE2 kMargin(
      // A CI service's date and time. GitHub may put the job and the step before it, and GitLab the stream after it.
      R"((?:(?:[^\t]{1,80}\t[^\t]{1,80}\t)?\[?\d{4}-\d\d-\d\d[T ][\d:.,]+(?:Z|[+-]\d\d:?\d\d)?\]?(?: \d\d[OE]\+?)? ?)"
      // A time alone, Markdown's quotation mark, pytest's mark of an error, or the name of a service of Docker Compose.
      R"(|\[?\d\d:\d\d:\d\d(?:\.\d+)?\]? |> ?|E   |[\w.-]+ +\| ))",
      RE2::Latin1);
  // Nearly every line of a dump starts with a space or a `#`, and no margin does.
  while (!line.empty() && line[0] != ' ' && line[0] != '#') {
    if (!RE2::Consume(&line, kMargin)) break;
  }
  return absl::StripTrailingAsciiWhitespace(line);
}

// Text that was copied from a web page has no-break spaces, and may have HTML's escapes.
void RemoveMarkup(std::string& text) {
  if (absl::StrContains(text, "\u00A0")) absl::StrReplaceAll({{"\u00A0", " "}}, &text);
  if (absl::StrContains(text, "&gt;") || absl::StrContains(text, "&quot;")) {
    absl::StrReplaceAll({{"&lt;", "<"}, {"&gt;", ">"}, {"&quot;", "\""}, {"&#39;", "'"}, {"&amp;", "&"}}, &text);
  }
}

// A log may have a stray control character, even a NUL, but about a tenth of the bytes of weights or of an archive are
// such.
bool LooksBinary(std::string_view head) {
  constexpr int kMostPercent = 2;
  const auto is_control = [](char byte) {
    return absl::ascii_iscntrl(byte) && !absl::ascii_isspace(byte) && byte != '\b' && byte != '\x1b';
  };
  return 100 * std::ranges::count_if(head, is_control) > kMostPercent * std::ssize(head);
}

}  // namespace

DecodedText DecodeLog(std::string_view bytes, const std::string& path, const std::string& encoding) {
  static const RE2 kColour(R"(\x1b\[[0-9;?]*[A-Za-z])", RE2::Latin1);
  DecodedText log = DecodeText(bytes, path, encoding);
  if (absl::StrContains(log.text, '\x1b')) RE2::GlobalReplace(&log.text, kColour, "");
  std::string plain;
  plain.reserve(log.text.size() + 1);
  for (const std::string_view line : absl::StrSplit(log.text, '\n')) {
    absl::StrAppend(&plain, WithoutMargins(line), "\n");
  }
  RemoveMarkup(plain);
  log.text = std::move(plain);
  return log;
}

DecodedText DecodeLogFile(const MappedFile& file, const std::string& encoding) {
  constexpr size_t kHeadBytes = 1024;
  const std::string_view bytes = file.bytes();
  const DecodedText head = DecodeText(bytes.substr(0, kHeadBytes), file.path(), encoding);
  if (LooksBinary(head.text)) return {.note = head.note};
  // The cut is at an even offset, so that it does not fall inside a unit of UTF-16.
  const int64_t skipped = std::max<int64_t>(std::ssize(bytes) - limits::kEvidenceBytes, 0) & ~int64_t{1};
  return DecodeLog(bytes.substr(skipped), file.path(), encoding);
}

}  // namespace fgc
