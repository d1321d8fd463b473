#include "tools/fgc/last_resort.h"

#include <unistd.h>

#include <csignal>
#include <new>
#include <string_view>
#include <tuple>

#include "compiler/base/temporary.h"
#include "tools/fgc/console.h"

namespace fgc {
namespace {

[[noreturn]] void Leave(std::string_view message, ExitStatus status) {
  Temporary::RemoveAll();
  std::ignore = write(STDERR_FILENO, message.data(), message.size());
  _exit(status);
}

void OnFatalSignal(int signal) {
  if (signal == SIGBUS) {
    Leave("fgc: a file was cut short or became unreadable while it was in use; run the command again\n", kUsageOrFile);
  }
  Leave("fgc: internal error. This is a bug in fgc; please report it with the command and the model\n", kBugInFgc);
}

// The process then dies of the signal, as its parent expects. The first process of a container cannot.
void OnRequestToEnd(int signal) {
  constexpr int kSignalled = 128;
  Temporary::RemoveAll();
  std::ignore = std::signal(signal, SIG_DFL);
  sigset_t only;
  sigemptyset(&only);
  sigaddset(&only, signal);
  pthread_sigmask(SIG_UNBLOCK, &only, nullptr);
  std::ignore = std::raise(signal);
  _exit(kSignalled + signal);
}

}  // namespace

void InstallLastResort() {
  std::set_new_handler([] { Leave("fgc: out of memory; use smaller inputs or a larger machine\n", kModelIsWrong); });
  std::ignore = std::signal(SIGXFSZ, SIG_IGN);  // The write then fails, and is reported like any other.
  for (const int signal : {SIGHUP, SIGINT, SIGPIPE, SIGQUIT, SIGTERM}) {
    // What the parent has ignored, as nohup does, stays ignored.
    if (std::signal(signal, OnRequestToEnd) == SIG_IGN) std::ignore = std::signal(signal, SIG_IGN);
  }
#ifndef __SANITIZE_ADDRESS__
  for (const int signal : {SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGSEGV}) std::ignore = std::signal(signal, OnFatalSignal);
#endif
}

}  // namespace fgc
