#include "tools/fgc/watch.h"

#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <tuple>
#include <utility>

#include "compiler/base/file.h"
#include "compiler/base/process.h"

namespace fgc {
namespace {

constexpr size_t kKeptBytes = size_t{1} << 22;
constexpr int kSignalled = 128;

// The ends from which the command's standard output and standard error are read, in that order.
using Pipes = std::array<pollfd, 2>;

std::atomic<pid_t> child = 0;

void Forward(int signal) {
  if (child > 0) kill(child, signal);
}

// Copies what is ready from one descriptor to another, and keeps the end of it. Returns false at the end of the stream.
bool Relay(int from, int to, std::string& kept) {
  std::array<char, 1 << 16> buffer{};
  const ssize_t size = read(from, buffer.data(), buffer.size());
  if (size <= 0) return size < 0 && errno == EINTR;
  const std::string_view bytes(buffer.data(), size);
  WriteAll(to, bytes);
  kept += bytes;
  if (kept.size() > 2 * kKeptBytes) kept.erase(0, kept.size() - kKeptBytes);
  return true;
}

// Returns false if neither pipe had anything within the time.
bool RelayReady(Pipes& pipes, int milliseconds, Watched& watched) {
  if (poll(pipes.data(), pipes.size(), milliseconds) <= 0) return false;
  for (int i = 0; i < std::ssize(pipes); ++i) {
    if (pipes[i].revents != 0 && !Relay(pipes[i].fd, STDOUT_FILENO + i, i == 0 ? watched.output : watched.errors)) {
      close(std::exchange(pipes[i].fd, -1));
    }
  }
  return true;
}

Checked<pid_t> StartWithPipes(const std::vector<std::string>& command, Pipes& pipes) {
  std::array<int, 2> output{};
  std::array<int, 2> errors{};
  if (pipe2(output.data(), O_CLOEXEC) != 0 || pipe2(errors.data(), O_CLOEXEC) != 0) {
    return Diagnostic{Code::kWrongUsage, "cannot make a pipe for the command's output: " + LastError()}.Help(
        "raise the limit on open files");
  }
  pipes = {pollfd{output[0], POLLIN}, pollfd{errors[0], POLLIN}};
  // Python holds back what it prints to a pipe, which would stall the user's progress lines.
  setenv("PYTHONUNBUFFERED", "1", 0);
  Checked<pid_t> process = StartProcess(command, {.output = output[1], .errors = errors[1]}, Code::kWrongUsage);
  close(output[1]);
  close(errors[1]);
  if (process.ok()) return process;
  return std::move(process).failure().Help("give the command after --, as in `fgc check -- python train.py`");
}

// A process that the command leaves behind may keep the pipes open and go on writing, so it is the command's own exit
// that ends this, and only so much is read afterwards.
ProcessExit RelayUntilExit(Pipes& pipes, Watched& watched) {
  constexpr int kPollMilliseconds = 100;
  constexpr int kMostReadsAfterExit = 64;
  std::optional<ProcessExit> exit;
  while (!exit) {
    RelayReady(pipes, kPollMilliseconds, watched);
    const bool is_open = pipes[0].fd >= 0 || pipes[1].fd >= 0;
    exit = is_open ? PollForExit(child) : WaitForExit(child);
  }
  child = 0;
  for (int reads = 0; reads < kMostReadsAfterExit; ++reads) {
    if (!RelayReady(pipes, 0, watched)) break;
  }
  return *exit;
}

}  // namespace

Checked<Watched> Watch(const std::vector<std::string>& command) {
  Pipes pipes{};
  child = FGC_TRY(StartWithPipes(command, pipes));
  // A terminal sends its interrupt to the command too.
  const auto on_interrupt = std::signal(SIGINT, SIG_IGN);
  const auto on_terminate = std::signal(SIGTERM, Forward);
  Watched watched;
  const ProcessExit exit = RelayUntilExit(pipes, watched);
  std::ignore = std::signal(SIGINT, on_interrupt);
  std::ignore = std::signal(SIGTERM, on_terminate);
  watched.status = exit.signal != 0 ? kSignalled + exit.signal : exit.status;
  // A shell would print this line, and the log reader looks for it.
  if (watched.status == kSignalled + SIGSEGV) watched.errors += "\nSegmentation fault\n";
  return watched;
}

}  // namespace fgc
