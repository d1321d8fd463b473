#include "compiler/base/process.h"

#include <spawn.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <system_error>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"

namespace fgc {
namespace {

std::optional<ProcessExit> Wait(pid_t process, int options) {
  int status = 0;
  pid_t ended = 0;
  do {
    ended = waitpid(process, &status, options);
  } while (ended < 0 && errno == EINTR);
  if (ended == 0) return std::nullopt;
  return WIFSIGNALED(status) ? ProcessExit{.signal = WTERMSIG(status)} : ProcessExit{.status = WEXITSTATUS(status)};
}

bool IsExecutableFile(const std::string& path) {
  struct stat facts{};
  return stat(path.c_str(), &facts) == 0 && S_ISREG(facts.st_mode) && access(path.c_str(), X_OK) == 0;
}

}  // namespace

Checked<pid_t> StartProcess(const std::vector<std::string>& command, const StandardStreams& streams, Code failure) {
  std::vector<char*> words;
  for (const std::string& word : command) words.push_back(const_cast<char*>(word.c_str()));
  words.push_back(nullptr);
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  if (streams.input) posix_spawn_file_actions_adddup2(&actions, *streams.input, STDIN_FILENO);
  if (streams.output) posix_spawn_file_actions_adddup2(&actions, *streams.output, STDOUT_FILENO);
  if (streams.errors) posix_spawn_file_actions_adddup2(&actions, *streams.errors, STDERR_FILENO);
  pid_t process = 0;
  const int error = posix_spawnp(&process, command.at(0).c_str(), &actions, nullptr, words.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (error == 0) return process;
  return Diagnostic{failure, absl::StrCat("cannot run `", command[0], "`: ", std::generic_category().message(error))};
}

ProcessExit WaitForExit(pid_t process) { return *Wait(process, 0); }

std::optional<ProcessExit> PollForExit(pid_t process) { return Wait(process, WNOHANG); }

std::vector<std::string> FindPrograms(const std::string& name) {
  std::vector<std::string> paths{name};
  if (!absl::StrContains(name, '/')) {
    const char* folders = std::getenv("PATH");
    paths = absl::StrSplit(folders != nullptr ? folders : "/usr/local/bin:/usr/bin:/bin", ':', absl::SkipEmpty());
    for (std::string& path : paths) absl::StrAppend(&path, "/", name);
  }
  std::erase_if(paths, [](const std::string& path) { return !IsExecutableFile(path); });
  return paths;
}

}  // namespace fgc
