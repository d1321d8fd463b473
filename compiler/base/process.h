// Starts other programs and waits for them. No shell is involved, so nothing in an argument is ever interpreted.
#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <vector>

#include "compiler/base/diagnostic.h"

namespace fgc {

// The descriptors that a child gets as its standard streams. It shares those that are not given with this process.
struct StandardStreams {
  std::optional<int> input;
  std::optional<int> output;
  std::optional<int> errors;
};

struct ProcessExit {
  int status = 0;
  int signal = 0;  // That killed it, or zero.

  bool succeeded() const { return status == 0 && signal == 0; }
};

// A program whose name has no slash is looked for on the PATH. If it cannot be started, the diagnostic has this code.
Checked<pid_t> StartProcess(const std::vector<std::string>& command, const StandardStreams& streams, Code failure);
ProcessExit WaitForExit(pid_t process);
// Gives nothing while the process is still running.
std::optional<ProcessExit> PollForExit(pid_t process);

// The executable files that a program's name may stand for, in the order of the PATH. This is for callers that need the
// file without running it, which posix_spawnp does not tell them.
std::vector<std::string> FindPrograms(const std::string& name);

}  // namespace fgc
