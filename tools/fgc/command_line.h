// Parses a command line with CLI11.
#pragma once

#include <span>

#include "tools/fgc/command.h"

namespace fgc {

struct ParsedCommandLine {
  Command* command = nullptr;  // Null if there is nothing to run: the help or an error has been printed.
  int status = kDone;          // To exit with, in that case.
  bool is_verbose = false;
};

// Fills in the variables of the chosen command's flags, and calls their actions.
ParsedCommandLine ParseCommandLine(std::span<Command> commands, int argc, char** argv);

}  // namespace fgc
