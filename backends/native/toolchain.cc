#include "backends/native/toolchain.h"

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

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "backends/runtime/fgc_runtime.h"
#include "compiler/base/file.h"
#include "compiler/base/hash.h"

namespace fgc::native {
namespace {

std::optional<std::string> FindProgram(const std::string& name) {
  struct stat facts{};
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
Checked<> Run(Command command, const Command& more, const std::string& log, const std::string& help) {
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
  Diagnostic fault{Code::kCompilerUnavailable, absl::StrCat("the compiler `", command[0], "` ", cause)};
  constexpr size_t kMostLines = 4;
  Checked<File> output = MappedFile::Open(log);
  for (const std::string_view line :
       absl::StrSplit(output.ok() ? (*output)->bytes() : "", '\n', absl::SkipWhitespace())) {
    if (fault.labels.size() < kMostLines) fault.labels.push_back({std::string(line.substr(0, 300))});
  }
  return std::move(fault).Help(help);
}

Checked<std::string> ReadCompiled(const std::string& program, const std::string& path, const std::string& help) {
  if (Checked<File> file = MappedFile::Open(path); file.ok()) return std::string((*file)->bytes());
  return Diagnostic{Code::kCompilerUnavailable, absl::StrCat("the compiler `", program, "` wrote no library")}.Help(
      help);
}

// Runs a command that ends with its output's path on the objects, then on `last`.
Checked<std::string> Combine(Command command, std::span<const Object> objects, const Command& last,
                             const std::string& help) {
  const std::unique_ptr<ScratchFolder> scratch = FGC_TRY(ScratchFolder::Create());
  const std::string output = command.emplace_back(scratch->path() + "/library");
  for (const auto& [name, bytes] : objects) {
    FGC_TRY(WriteScratchFile(command.emplace_back(absl::StrCat(scratch->path(), "/", name, ".o")), bytes));
  }
  FGC_TRY(Run(command, last, output + ".log", help));
  return ReadCompiled(command[0], output, help);
}

}  // namespace

Command FindCommand(const std::string& wanted, const Command& usual) {
  Command command = absl::StrSplit(wanted, ' ', absl::SkipEmpty());
  for (const std::string& name : command.empty() ? usual : Command{command[0]}) {
    const std::optional<std::string> path = FindProgram(name);
    if (!path) continue;
    command.resize(std::max<size_t>(command.size(), 1));
    command[0] = *path;
    return command;
  }
  return {};
}

Checked<Recipe> HostRecipe(std::string wanted, const Target& target) {
  const bool crosses = wanted.empty() && target.architecture != kHostArchitecture;
  if (crosses) wanted = target.architecture + "-linux-gnu-gcc";
  if (const char* variable = std::getenv("CC"); wanted.empty() && variable != nullptr) wanted = variable;
  Recipe recipe{.command = FindCommand(wanted, {"cc", "gcc", "clang"}),
                .c_flags = {kLanguageFlags.begin(), kLanguageFlags.end()},
                .help = "install GCC or Clang, name one with --cc, or use --engine interpreter"};
  if (recipe.command.empty() && crosses) {
    return Diagnostic{Code::kCompilerUnavailable, absl::StrCat("compiling for ", target.architecture, " needs `",
                                                               wanted, "`, which is not on the PATH")}
        .Help("install that cross compiler, name another with --cc, or use --emit-source");
  }
  if (recipe.command.empty()) {
    return Diagnostic{Code::kCompilerUnavailable, absl::StrCat("this engine needs a C compiler, but found no `",
                                                               wanted.empty() ? "cc`, `gcc`, `clang" : wanted, "`")}
        .Help(recipe.help);
  }
  recipe.c_flags.emplace_back("-pipe");
  std::ranges::copy(target.compiler_flags, std::back_inserter(recipe.c_flags));
  return recipe;
}

Toolchain::Toolchain(Recipe recipe) : recipe_(std::move(recipe)) {
  struct stat facts{};
  stat(recipe_.command[0].c_str(), &facts);
  identity_ = absl::StrCat(facts.st_size, " ", facts.st_mtime);
  for (const Command* words : {&recipe_.command, &recipe_.c_flags, &recipe_.cuda_flags}) {
    absl::StrAppend(&identity_, " ", absl::StrJoin(*words, " "));
  }
  for (const Object& header : recipe_.headers) identity_ = ContentHash({identity_, header.bytes});
  for (const Unit& unit : recipe_.support) identity_ = ContentHash({identity_, unit.text});
}

Checked<Object> Toolchain::Compile(const Unit& unit, const std::string& name, const std::string& folder) const {
  const std::string stem = absl::StrCat(folder, "/", name);
  const std::string source = absl::StrCat(stem, unit.extension());
  FGC_TRY(WriteScratchFile(source, unit.text));
  Command words{unit.optimised ? "-O2" : "-O0", "-I" + folder};
  std::ranges::copy(unit.is_cuda ? recipe_.cuda_flags : recipe_.c_flags, std::back_inserter(words));
  for (const std::string& flag : unit.flags) words.push_back(recipe_.is_nvcc ? "-Xcompiler=" + flag : flag);
  words.insert(words.end(), {"-c", source, "-o", stem + ".o"});
  FGC_TRY(Run(recipe_.command, words, stem + ".log", recipe_.help));
  return Object{name, FGC_TRY(ReadCompiled(recipe_.command[0], stem + ".o", recipe_.help))};
}

Checked<std::vector<Object>> Toolchain::CompileObjects(std::vector<Unit> units, Cache& cache,
                                                       absl::FunctionRef<void(std::string_view)> progress) const {
  const std::unique_ptr<ScratchFolder> scratch = FGC_TRY(ScratchFolder::Create());
  for (const auto& [name, text] : recipe_.headers) {
    FGC_TRY(WriteScratchFile(absl::StrCat(scratch->path(), "/", name), text));
  }
  std::ranges::copy(recipe_.support, std::back_inserter(units));
  const auto key = [&](const Unit& unit) {
    return ContentHash(
               {unit.name, unit.text, unit.optimised ? "optimised" : "", absl::StrJoin(unit.flags, " "), identity_}) +
           ".o";
  };
  std::vector<Checked<Object>> outcomes(units.size());
  std::vector<size_t> missing;
  for (size_t i = 0; i < units.size(); ++i) {
    const std::optional<Cache::Entry> entry = units[i].name.empty() ? std::nullopt : cache.Get(key(units[i]));
    entry ? void(outcomes[i] = Object{units[i].name, std::string(entry->contents)}) : missing.push_back(i);
  }
  std::atomic<size_t> next = 0;
  std::mutex finishing;
  int done = 0;
  const auto report = [&] {
    progress(absl::StrCat("compiling: ", done++, " of ", Count(std::ssize(missing), "unit")));
  };
  const auto work = [&] {
    for (size_t turn = next++; turn < missing.size(); turn = next++) {
      const Unit& unit = units[missing[turn]];
      Checked<Object>& outcome = outcomes[missing[turn]] =
          Compile(unit, unit.name.empty() ? absl::StrCat("unit", missing[turn]) : unit.name, scratch->path());
      const std::scoped_lock lock(finishing);
      if (outcome.ok() && !unit.name.empty()) std::ignore = cache.Put(key(unit), outcome->bytes);
      report();
    }
  };
  report();
  {
    std::vector<std::jthread> helpers(std::clamp<size_t>(missing.size(), 1, fgc_available_threads()) - 1);
    for (std::jthread& helper : helpers) helper = std::jthread(work);
    work();
  }
  std::vector<Object> objects;
  for (Checked<Object>& outcome : outcomes) objects.push_back(FGC_TRY(std::move(outcome)));
  return objects;
}

Checked<std::string> Toolchain::Link(std::span<const Object> objects, const Command& nvidia_libraries,
                                     const Command& linker_flags) const {
  Command command = recipe_.command;
  command.insert(command.end(), {"-shared", "-o"});
  Command last{"-lm", "-lpthread"};
  if (recipe_.is_nvcc) std::ranges::copy(nvidia_libraries, std::back_inserter(last));
  for (const std::string& flag : linker_flags) last.insert(last.end(), {"-Xlinker", flag});
  return Combine(std::move(command), objects, last, recipe_.help);
}

// A cross compiler has an archiver of its own beside it.
Checked<std::string> Toolchain::Archive(std::span<const Object> objects) const {
  const char* variable = std::getenv("AR");
  const std::string help = "install binutils, or name it in $AR";
  for (const std::string& name :
       {std::string(variable != nullptr ? variable : ""),
        absl::StrCat(absl::StripSuffix(recipe_.command[0], "gcc"), "ar"), std::string("ar")}) {
    if (const std::optional<std::string> path = FindProgram(name)) return Combine({*path, "rcsD"}, objects, {}, help);
  }
  return Diagnostic{Code::kCompilerUnavailable, "a static library needs `ar`, which is not on the PATH"}.Help(help);
}

}  // namespace fgc::native
