// Splits `.fg` text into lexemes.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace fgc {

struct Lexeme {
  enum class Kind : uint8_t {
    kWord,    // Names and numbers alike.
    kString,  // Unescaped.
    kLocal,
    kFunction,
    kWeight,
    kLabel,
    kPunctuation,
    kInvalid,
    kEnd,
  };

  Kind kind = Kind::kEnd;
  std::string text;  // Without its sigil or quotes.
  int line = 1;
  int column = 1;
};

// Skips a byte-order mark, white space and `//` comments.
class Lexer {
 public:
  explicit Lexer(std::string_view text);

  Lexeme Next();

 private:
  void SkipBlanks();
  bool ReadString(std::string& text);
  std::string ReadWord();

  std::string_view text_;
  size_t at_ = 0;
  size_t line_start_ = 0;
  int line_ = 1;
};

}  // namespace fgc
