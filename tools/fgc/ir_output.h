// How `show` and `opt` give their IR: to the file of -o, or else to standard output.
#pragma once

#include <string>

#include "compiler/ir/printer.h"
#include "tools/fgc/console.h"

namespace fgc {

// A file gets every tensor in full, and a terminal only the small ones.
PrintOptions PrintOptionsFor(const std::string& output);

// Fails if a file that the text was made from has changed meanwhile.
Checked<> DeliverIr(const std::string& text, const std::string& output, Format format);

}  // namespace fgc
