// Turns the bytes of a user's text file into UTF-8. ICU detects the encoding, and iconv converts from it.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "compiler/base/diagnostic.h"

namespace fgc {

struct DecodedText {
  std::string text;  // With plain newlines and no byte order mark. A line that could not be decoded keeps its bytes.
  std::optional<Diagnostic> note;  // Tells the user about the first such line.
};

// Lines that are valid UTF-8 are kept, and the others are converted from `encoding`, which is detected if it is empty.
// One file can need both: MindSpore writes its dumps in UTF-8, but copies the user's source lines into them
// unconverted.
DecodedText DecodeText(std::string_view bytes, const std::string& path, const std::string& encoding = {});

// Takes iconv's names, and Python's usual spellings of them.
bool IsKnownEncoding(std::string_view encoding);

// For formats that are always UTF-8, such as text IR, but that an editor may have saved with a byte order mark.
std::string_view WithoutByteOrderMark(std::string_view bytes);

}  // namespace fgc
