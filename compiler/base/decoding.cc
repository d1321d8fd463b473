#include "compiler/base/decoding.h"

#include <iconv.h>

#include <algorithm>
#include <optional>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "compiler/base/limits.h"
#include "re2/re2.h"

namespace fgc {
namespace {

// A character that the end cuts in two is dropped.
std::optional<std::string> ToUtf8(std::string_view bytes, const char* encoding) {
  iconv_t converter = iconv_open("UTF-8", encoding);
  if (reinterpret_cast<intptr_t>(converter) == -1) return std::nullopt;
  std::string text(2 * bytes.size(), '\0');
  char* from = const_cast<char*>(bytes.data());
  char* to = text.data();
  size_t left = bytes.size();
  size_t room = text.size();
  const bool whole = iconv(converter, &from, &left, &to, &room) != static_cast<size_t>(-1) || errno == EINVAL;
  iconv_close(converter);
  text.resize(text.size() - room);
  return whole ? std::optional(std::move(text)) : std::nullopt;
}

bool IsAscii(std::string_view text) { return std::ranges::all_of(text, absl::ascii_isascii); }

// Line by line, because a dump is UTF-8 but quotes the user's source in whatever encoding that has.
std::string FromMixedEncodings(std::string_view bytes) {
  if (IsAscii(bytes) || ToUtf8(bytes, "UTF-8")) return std::string(bytes);
  std::string text;
  for (const std::string_view line : absl::StrSplit(bytes, '\n')) {
    const bool fine = IsAscii(line) || ToUtf8(line, "UTF-8");
    absl::StrAppend(&text, fine ? std::string(line) : ToUtf8(line, "GB18030").value_or(std::string(line)), "\n");
  }
  return text;
}

}  // namespace

std::string DecodeText(std::string_view bytes) {
  std::optional<std::string> wide;
  if (bytes.starts_with("\xFF\xFE") || bytes.starts_with("\xFE\xFF")) {
    wide = ToUtf8(bytes, "UTF-16");
  } else if (bytes.size() > 3 && bytes[0] != 0 && bytes[1] == 0 && bytes[2] != 0 && bytes[3] == 0) {
    wide = ToUtf8(bytes, "UTF-16LE");
  }
  std::string text = wide ? *std::move(wide) : FromMixedEncodings(absl::StripPrefix(bytes, "\xEF\xBB\xBF"));
  if (text.find('\r') != std::string::npos) {
    absl::StrReplaceAll({{"\r\r\n", "\n"}, {"\r\n", "\n"}, {"\r", "\n"}}, &text);
  }
  return text;
}

std::string DecodeOutput(std::string_view bytes) {
  static const RE2 kColour(R"(\x1b\[[0-9;?]*[A-Za-z])", RE2::Latin1);
  static const RE2 kMargin(
      R"((?:(?:[^\t]{1,80}\t[^\t]{1,80}\t)?\[?\d{4}-\d\d-\d\d[T ][\d:.,]+(?:Z|[+-]\d\d:?\d\d)?\]?(?: \d\d[OE]\+?)? ?)"
      R"(|\[?\d\d:\d\d:\d\d(?:\.\d+)?\]? |> ?|E   |[\w.-]+ +\| ))",
      RE2::Latin1);
  std::string text = DecodeText(bytes);
  if (text.find('\x1b') != std::string::npos) RE2::GlobalReplace(&text, kColour, "");
  std::string plain;
  plain.reserve(text.size() + 1);
  for (std::string_view line : absl::StrSplit(text, '\n')) {
    while (!line.empty() && line[0] != ' ' && line[0] != '#' && RE2::Consume(&line, kMargin)) {
    }
    absl::StrAppend(&plain, absl::StripTrailingAsciiWhitespace(line), "\n");
  }
  if (plain.find("\xC2\xA0") != std::string::npos) absl::StrReplaceAll({{"\xC2\xA0", " "}}, &plain);
  if (plain.find("&gt;") != std::string::npos || plain.find("&quot;") != std::string::npos) {
    absl::StrReplaceAll({{"&lt;", "<"}, {"&gt;", ">"}, {"&quot;", "\""}, {"&#39;", "'"}, {"&amp;", "&"}}, &plain);
  }
  return plain;
}

std::string ReadOutput(const MappedFile& file) {
  const std::string_view bytes = file.bytes();
  const std::string start = DecodeText(bytes.substr(0, 1024));
  const auto is_control = [](char byte) {
    return absl::ascii_iscntrl(byte) && !absl::ascii_isspace(byte) && byte != '\b' && byte != '\x1b';
  };
  if (50 * std::ranges::count_if(start, is_control) > std::ssize(start)) return {};
  // An even cut keeps UTF-16 in step.
  return DecodeOutput(bytes.substr(std::max<int64_t>(std::ssize(bytes) - limits::kEvidenceBytes, 0) & ~int64_t{1}));
}

}  // namespace fgc
