#include "compiler/base/decoding.h"

#include <iconv.h>
#include <unicode/ucsdet.h>
#include <unicode/ustring.h>
#include <unicode/utf8.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <memory>
#include <span>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"

namespace fgc {
namespace {

class Converter {
 public:
  explicit Converter(std::string_view encoding) {
    // Python writes latin-1 and euc_kr where iconv wants latin1 and euc-kr.
    const std::string name =
        absl::StrReplaceAll(absl::AsciiStrToLower(encoding), {{"latin-", "latin"}, {"latin_", "latin"}, {"_", "-"}});
    // iconv would take an empty name for the locale's encoding.
    if (name.empty()) return;
    iconv_t handle = iconv_open("UTF-8", name.c_str());
    if (reinterpret_cast<intptr_t>(handle) != -1) handle_.reset(handle);
  }

  bool is_open() const { return handle_ != nullptr; }

  // Gives nothing if the bytes are not valid in the encoding. A character that the end cuts in two is dropped.
  std::optional<std::string> ToUtf8(std::string_view bytes) {
    if (!is_open()) return std::nullopt;
    std::string text(U8_MAX_LENGTH * bytes.size(), '\0');
    char* from = const_cast<char*>(bytes.data());
    char* to = text.data();
    size_t left = bytes.size();
    size_t room = text.size();
    if (iconv(handle_.get(), &from, &left, &to, &room) == static_cast<size_t>(-1) && errno != EINVAL) {
      return std::nullopt;
    }
    text.resize(text.size() - room);
    return text;
  }

 private:
  struct Closer {
    void operator()(iconv_t handle) const { iconv_close(handle); }
  };

  std::unique_ptr<void, Closer> handle_;
};

// A NUL is valid UTF-8, but text has one only as half of a UTF-16 character.
bool IsUtf8Text(std::string_view bytes) {
  UErrorCode status = U_ZERO_ERROR;
  u_strFromUTF8(nullptr, 0, nullptr, bytes.data(), static_cast<int32_t>(bytes.size()), &status);
  return status != U_INVALID_CHAR_FOUND && !absl::StrContains(bytes, '\0');
}

// Each line comes with the newline before it. Little-endian UTF-16 is thus never cut inside its own newline.
std::string_view TakeLine(std::string_view& bytes) {
  const std::string_view line = bytes.substr(0, bytes.find('\n', 1));
  bytes.remove_prefix(line.size());
  return line;
}

// The first lines that need converting, which are all that says anything about their encoding.
std::string SampleOf(std::string_view bytes) {
  constexpr size_t kSampleBytes = size_t{1} << 16;
  std::string sample;
  while (!bytes.empty() && sample.size() < kSampleBytes) {
    if (const std::string_view line = TakeLine(bytes); !IsUtf8Text(line)) sample += line.substr(0, kSampleBytes);
  }
  return sample;
}

// Gives ICU's best match among the encodings that docs/checking.md lists, or nothing. Its other matches are no guide:
// it takes most lines of code that have a short comment in GBK for Latin-1.
std::string DetectEncoding(std::string_view sample) {
  struct Candidate {
    std::string_view name;
    int least_confidence;
  };
  // ICU gives UTF-16 a confidence of 10 with no evidence either way, and one stray NUL can raise that to 20.
  constexpr auto kCandidates =
      std::to_array<Candidate>({{"UTF-8", 1}, {"GB18030", 1}, {"UTF-16LE", 30}, {"UTF-16BE", 30}});
  UErrorCode status = U_ZERO_ERROR;
  const std::unique_ptr<UCharsetDetector, decltype(&ucsdet_close)> detector(ucsdet_open(&status), ucsdet_close);
  ucsdet_setText(detector.get(), sample.data(), static_cast<int32_t>(sample.size()), &status);
  int32_t count = 0;
  const UCharsetMatch** best_first = ucsdet_detectAll(detector.get(), &count, &status);
  for (const UCharsetMatch* match : std::span(best_first, count)) {
    const auto* candidate =
        std::ranges::find(kCandidates, std::string_view(ucsdet_getName(match, &status)), &Candidate::name);
    if (candidate != kCandidates.end() && ucsdet_getConfidence(match, &status) >= candidate->least_confidence) {
      return std::string(candidate->name);
    }
  }
  return {};
}

Diagnostic Undecodable(const std::string& what, const std::string& named_encoding) {
  std::string message = absl::StrCat(what, " is not valid `", named_encoding, "`");
  if (named_encoding.empty()) {
    message = absl::StrCat("fgc cannot tell the encoding of ", what, ", which is not text in UTF-8, UTF-16 or GBK");
  } else if (!IsKnownEncoding(named_encoding)) {
    message = absl::StrCat(what, " is declared to be in `", named_encoding, "`, an encoding that fgc does not know");
  }
  return Diagnostic{Code::kPartialEvidence, std::move(message)}.Help(
      "name its encoding, as in `fgc check --encoding latin-1`, or save it as UTF-8");
}

// A line that cannot be converted is kept as it is, so that the rest of a log is still of use.
DecodedText ConvertLines(std::string_view bytes, const std::string& path, const std::string& named) {
  const std::string encoding = named.empty() ? DetectEncoding(SampleOf(bytes)) : named;
  Converter converter(encoding);
  // In UTF-16 a newline is not one byte, so the whole file is one piece.
  const bool goes_by_lines = !converter.is_open() || converter.ToUtf8("\n") == "\n";
  DecodedText decoded;
  while (!bytes.empty()) {
    const std::string_view piece = goes_by_lines ? TakeLine(bytes) : std::exchange(bytes, {});
    if (IsUtf8Text(piece)) {
      decoded.text += piece;
      continue;
    }
    const std::optional<std::string> converted = converter.ToUtf8(piece);
    decoded.text += converted ? WithoutByteOrderMark(*converted) : piece;
    if (decoded.note || (converted && IsUtf8Text(*converted))) continue;
    const std::string what =
        goes_by_lines ? absl::StrCat("line ", 1 + std::ranges::count(decoded.text, '\n')) : "the file";
    decoded.note = Undecodable(what, named).InFile(path);
  }
  return decoded;
}

}  // namespace

DecodedText DecodeText(std::string_view bytes, const std::string& path, const std::string& encoding) {
  bytes = WithoutByteOrderMark(bytes);
  DecodedText decoded = IsUtf8Text(bytes) ? DecodedText{std::string(bytes)} : ConvertLines(bytes, path, encoding);
  if (absl::StrContains(decoded.text, '\r')) {
    absl::StrReplaceAll({{"\r\r\n", "\n"}, {"\r\n", "\n"}, {"\r", "\n"}}, &decoded.text);
  }
  return decoded;
}

bool IsKnownEncoding(std::string_view encoding) { return Converter(encoding).is_open(); }

std::string_view WithoutByteOrderMark(std::string_view bytes) { return absl::StripPrefix(bytes, "\xEF\xBB\xBF"); }

}  // namespace fgc
