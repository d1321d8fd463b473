#include "compiler/ir/lexer.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"

namespace fgc {
namespace {

bool InWord(char c) { return absl::ascii_isalnum(c) || c == '_' || c == '.' || c == '-' || c == '+'; }

}  // namespace

Lexer::Lexer(std::string_view text) : text_(text) {}

void Lexer::SkipBlanks() {
  while (at_ < text_.size()) {
    if (text_.substr(at_).starts_with("//")) {
      at_ = std::min(text_.find('\n', at_), text_.size());
    } else if (!absl::ascii_isspace(text_[at_])) {
      return;
    } else if (text_[at_++] == '\n') {
      ++line_;
      line_start_ = at_;
    }
  }
}

bool Lexer::ReadString(std::string& text) {
  const size_t begin = ++at_;
  while (at_ < text_.size() && text_[at_] != '"' && text_[at_] != '\n') at_ += text_[at_] == '\\' ? 2 : 1;
  if (at_ >= text_.size() || text_[at_] != '"') return false;
  return absl::CUnescape(text_.substr(begin, at_++ - begin), &text);
}

std::string Lexer::ReadWord() {
  const size_t begin = at_;
  while (at_ < text_.size() && InWord(text_[at_])) ++at_;
  return std::string(text_.substr(begin, at_ - begin));
}

// Bad text gives a lexeme of kind kInvalid, which the parser reports.
Lexeme Lexer::Next() {
  using enum Lexeme::Kind;
  SkipBlanks();
  Lexeme lexeme{.line = line_, .column = static_cast<int>(at_ - line_start_) + 1};
  if (at_ >= text_.size()) return lexeme;
  const char first = text_[at_];
  const size_t sigil = std::string_view("%@$^").find(first);
  if (sigil != std::string_view::npos) {
    lexeme.kind = static_cast<Lexeme::Kind>(static_cast<size_t>(kLocal) + sigil);
    ++at_;
  } else if (InWord(first) || first == '"') {
    lexeme.kind = first == '"' ? kString : kWord;
  } else {
    lexeme.kind = kPunctuation;
    lexeme.text = text_[at_++];
    return lexeme;
  }
  const bool quoted = at_ < text_.size() && text_[at_] == '"';
  if (!quoted) lexeme.text = ReadWord();
  if (quoted ? !ReadString(lexeme.text) : lexeme.text.empty()) lexeme.kind = kInvalid;
  return lexeme;
}

}  // namespace fgc
