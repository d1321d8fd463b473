// Recovers what a program printed, a log or a dump, from the form in which a user has saved or pasted it.
#pragma once

#include <string>
#include <string_view>

#include "compiler/base/decoding.h"
#include "compiler/base/file.h"

namespace fgc {

// Decodes the text, and drops what terminals, CI services and issue trackers put around each line: colour codes,
// timestamps, quotation marks and HTML's escapes.
DecodedText DecodeLog(std::string_view bytes, const std::string& path, const std::string& encoding = {});

// The same for a file. It gives no text for a binary file, and only the end of one that is past the limit.
DecodedText DecodeLogFile(const MappedFile& file, const std::string& encoding = {});

}  // namespace fgc
