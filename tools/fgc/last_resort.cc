#include "tools/fgc/last_resort.h"

#include <unistd.h>

#include <csignal>
#include <new>
#include <string_view>
#include <tuple>

#include "tools/fgc/console.h"

namespace fgc {
namespace {

[[noreturn]] void Leave(std::string_view message, ExitStatus status) {
  std::ignore = write(STDERR_FILENO, message.data(), message.size());
  _exit(status);
}

void OnFatalSignal(int signal) {
  if (signal == SIGBUS)
    Leave("fgc: a file was cut short or became unreadable while it was in use; run the command again\n", kUsageOrFile);
  Leave("fgc: internal error. This is a bug in fgc; please report it with the command and the model\n", kBugInFgc);
}

}  // namespace

void InstallLastResort() {
  std::set_new_handler([] { Leave("fgc: out of memory; use smaller inputs or a larger machine\n", kModelIsWrong); });
  std::ignore = std::signal(SIGXFSZ, SIG_IGN);  // The write then fails, and is reported like any other.
#ifndef __SANITIZE_ADDRESS__
  for (const int signal : {SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGSEGV}) std::ignore = std::signal(signal, OnFatalSignal);
#endif
}

}  // namespace fgc
