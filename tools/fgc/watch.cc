#include "tools/fgc/watch.h"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <csignal>
#include <cstring>

#include "absl/strings/str_cat.h"

namespace fgc {
namespace {

constexpr size_t kKeptBytes = size_t{1} << 22;
constexpr int kSignalled = 128;

std::atomic<pid_t> child = 0;

void Forward(int signal) {
  if (child > 0) kill(child, signal);
}

// Returns false at the end of the stream.
bool Relay(int from, int to, std::string& kept) {
  std::array<char, 1 << 16> buffer{};
  const ssize_t size = read(from, buffer.data(), buffer.size());
  if (size <= 0) return size < 0 && errno == EINTR;
  for (ssize_t done = 0, written = 0; done < size && (written >= 0 || errno == EINTR);
       done += std::max<ssize_t>(written, 0)) {
    written = write(to, buffer.data() + done, size - done);
  }
  kept.append(buffer.data(), size);
  if (kept.size() > 2 * kKeptBytes) kept.erase(0, kept.size() - kKeptBytes);
  return true;
}

Checked<pid_t> Spawn(const std::vector<std::string>& command, std::array<pollfd, 2>& streams) {
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  std::vector<int> write_ends;
  int failure = 0;
  for (int i = 0; i < 2; ++i) {
    std::array<int, 2> ends{-1, -1};
    if (pipe2(ends.data(), O_CLOEXEC) != 0) failure = errno;
    streams[i] = {ends[0], POLLIN};
    posix_spawn_file_actions_adddup2(&actions, write_ends.emplace_back(ends[1]), STDOUT_FILENO + i);
  }
  std::vector<char*> words;
  for (const std::string& word : command) words.push_back(const_cast<char*>(word.c_str()));
  words.push_back(nullptr);
  // Python holds back what it prints to a pipe, which would stall the user's progress lines.
  setenv("PYTHONUNBUFFERED", "1", 0);
  pid_t process = 0;
  if (failure == 0) failure = posix_spawnp(&process, words[0], &actions, nullptr, words.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  for (const int end : write_ends) close(end);
  if (failure == 0) return process;
  return Diagnostic{Code::kWrongUsage, absl::StrCat("cannot run `", command[0], "`: ", std::strerror(failure))}.Help(
      "give the command after --, as in `fgc check -- python train.py`");
}

}  // namespace

Checked<Watched> Watch(const std::vector<std::string>& command) {
  constexpr int kPatienceMs = 100;
  constexpr int kMostReadsAfterEnd = 64;
  std::array<pollfd, 2> streams{};
  child = FGC_TRY(Spawn(command, streams));
  // A terminal sends its interrupt to the command too.
  const auto on_interrupt = std::signal(SIGINT, SIG_IGN);
  const auto on_terminate = std::signal(SIGTERM, Forward);
  Watched watched;
  int status = 0;
  // A process that the command leaves behind may keep the pipes open, so the command's own end is what counts.
  for (int reads_after_end = 0; reads_after_end < kMostReadsAfterEnd;) {
    const bool is_open = streams[0].fd >= 0 || streams[1].fd >= 0;
    if (child > 0 && waitpid(child, &status, is_open ? WNOHANG : 0) != 0) child = 0;
    const int ready = poll(streams.data(), streams.size(), child > 0 ? kPatienceMs : 0);
    if (child == 0) reads_after_end = ready > 0 ? reads_after_end + 1 : kMostReadsAfterEnd;
    for (int i = 0; i < 2 && ready > 0; ++i) {
      if (streams[i].revents != 0 &&
          !Relay(streams[i].fd, STDOUT_FILENO + i, i == 0 ? watched.output : watched.errors)) {
        close(std::exchange(streams[i].fd, -1));
      }
    }
  }
  std::ignore = std::signal(SIGINT, on_interrupt);
  std::ignore = std::signal(SIGTERM, on_terminate);
  watched.status = WIFSIGNALED(status) ? kSignalled + WTERMSIG(status) : WEXITSTATUS(status);
  if (watched.status == kSignalled + SIGSEGV) watched.errors += "\nSegmentation fault\n";
  return watched;
}

}  // namespace fgc
