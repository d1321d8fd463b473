#include "backends/host/toolchain.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <cstdlib>
#include <mutex>
#include <optional>
#include <system_error>
#include <thread>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "backends/runtime/fgc_runtime.h"
#include "compiler/base/file.h"

namespace fgc::host {
namespace {

using Command = std::vector<std::string>;

constexpr std::string_view kHelp = "install GCC or Clang, name one with --cc, or use --engine interpreter";

std::optional<std::string> FindProgram(const std::string& name, struct stat& facts) {
  const char* search = std::getenv("PATH");
  Command candidates{name};
  if (name.find('/') == std::string::npos) {
    candidates = absl::StrSplit(search != nullptr ? search : "/usr/local/bin:/usr/bin:/bin", ':', absl::SkipEmpty());
    for (std::string& folder : candidates) folder += "/" + name;
  }
  for (const std::string& path : candidates) {
    if (stat(path.c_str(), &facts) == 0 && S_ISREG(facts.st_mode) && access(path.c_str(), X_OK) == 0) return path;
  }
  return std::nullopt;
}

// No shell is involved, so nothing in a path is ever interpreted.
Checked<> Run(Command command, const Command& more, const std::string& log) {
  command.insert(command.end(), more.begin(), more.end());
  std::vector<char*> words;
  for (std::string& word : command) words.push_back(word.data());
  words.push_back(nullptr);
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, log.c_str(), O_WRONLY | O_CREAT, S_IRUSR | S_IWUSR);
  posix_spawn_file_actions_adddup2(&actions, STDOUT_FILENO, STDERR_FILENO);
  pid_t child = 0;
  const int error = posix_spawn(&child, words[0], &actions, nullptr, words.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  int status = 0;
  while (error == 0 && waitpid(child, &status, 0) < 0 && errno == EINTR) continue;
  if (error == 0 && status == 0) return {};

  std::string cause = absl::StrCat("failed with status ", WEXITSTATUS(status));
  if (WIFSIGNALED(status)) cause = absl::StrCat("was killed by signal ", WTERMSIG(status));
  if (error != 0) cause = "could not be started: " + std::generic_category().message(error);
  Diagnostic fault{Code::kCompilerUnavailable, absl::StrCat("the C compiler `", command[0], "` ", cause)};
  constexpr size_t kMostLines = 4;
  Checked<std::shared_ptr<const MappedFile>> output = MappedFile::Open(log);
  for (const std::string_view line :
       absl::StrSplit(output.ok() ? (*output)->bytes() : "", '\n', absl::SkipWhitespace())) {
    if (fault.labels.size() < kMostLines) fault.labels.push_back({std::string(line.substr(0, 300))});
  }
  return std::move(fault).Help(std::string(kHelp));
}

}  // namespace

Checked<Toolchain> Toolchain::Find(std::string wanted, const Target& target) {
  if (const char* variable = std::getenv("CC"); wanted.empty() && variable != nullptr) wanted = variable;
  Toolchain toolchain;
  Command& command = toolchain.command_ = absl::StrSplit(wanted, ' ', absl::SkipEmpty());
  const Command names = command.empty() ? Command{"cc", "gcc", "clang"} : Command{command[0]};
  struct stat facts{};
  std::optional<std::string> path;
  for (const std::string& name : names) {
    if (!path) path = FindProgram(name, facts);
  }
  if (!path) {
    return Diagnostic{Code::kCompilerUnavailable, absl::StrCat("the host engine needs a C compiler, but found no `",
                                                               absl::StrJoin(names, "`, `"), "`")}
        .Help(std::string(kHelp));
  }
  command.resize(std::max<size_t>(command.size(), 1));
  command[0] = *path;
  // Never -ffast-math: NaN and infinity must survive. Buffers are reused for other types, and integers wrap.
  command.insert(command.end(), {"-std=gnu11", "-fPIC", "-pipe", "-w", "-ffp-contract=fast", "-fno-math-errno",
                                 "-fno-strict-aliasing", "-fwrapv", "-fno-stack-protector", "-U_FORTIFY_SOURCE"});
  command.insert(command.end(), target.compiler_flags.begin(), target.compiler_flags.end());
  toolchain.identity_ = absl::StrCat(absl::StrJoin(command, " "), " ", facts.st_size, " ", facts.st_mtime);
  return toolchain;
}

Checked<std::string> Toolchain::Compile(std::span<const Unit> units, absl::FunctionRef<void()> progress) const {
  const std::unique_ptr<ScratchFolder> scratch = FGC_TRY(ScratchFolder::Create());
  const auto file = [&](size_t unit, std::string_view suffix) {
    return absl::StrCat(scratch->path(), "/unit", unit, suffix);
  };
  std::vector<Checked<>> outcomes(units.size());
  std::atomic<size_t> next = 0;
  std::mutex reporting;
  const auto work = [&] {
    for (size_t unit = next++; unit < units.size(); unit = next++) {
      outcomes[unit] = WriteFile(file(unit, ".c"), units[unit].text);
      if (outcomes[unit].ok())
        outcomes[unit] =
            Run(command_, {units[unit].optimised ? "-O2" : "-O0", "-c", file(unit, ".c"), "-o", file(unit, ".o")},
                file(unit, ".log"));
      const std::scoped_lock lock(reporting);
      progress();
    }
  };
  {
    std::vector<std::jthread> helpers(std::min<size_t>(units.size(), fgc_available_threads()) - 1);
    for (std::jthread& helper : helpers) helper = std::jthread(work);
    work();
  }
  Command link{"-shared", "-o", file(0, ".so")};
  for (size_t unit = 0; unit < units.size(); ++unit) {
    FGC_TRY(outcomes[unit]);
    link.push_back(file(unit, ".o"));
  }
  link.emplace_back("-lm");
  FGC_TRY(Run(command_, link, file(0, ".link")));
  Checked<std::shared_ptr<const MappedFile>> library = MappedFile::Open(file(0, ".so"));
  if (library.ok()) return std::string((*library)->bytes());
  return Diagnostic{Code::kCompilerUnavailable, absl::StrCat("the C compiler `", command_[0], "` wrote no library")}
      .Help(std::string(kHelp));
}

}  // namespace fgc::host
