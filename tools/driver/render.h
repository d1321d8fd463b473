// Diagnostics as text for people.
#pragma once

#include <string>
#include <string_view>

#include "compiler/base/diagnostic.h"

namespace fgc {

std::string_view Name(Severity severity);

// With control characters and invalid UTF-8 escaped, so that a name from a model cannot command a terminal.
std::string Printable(std::string_view text);

// With the source line, where there is one.
std::string RenderText(const Diagnostic& diagnostic, bool colour);
// One line for the message, and one for each label and the help, each starting with its place.
std::string RenderShort(const Diagnostic& diagnostic);

}  // namespace fgc
