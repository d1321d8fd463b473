#include "backends/native/toolchain.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdlib>
#include <mutex>
#include <optional>
#include <thread>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "backends/runtime/fgc_runtime.h"
#include "compiler/base/file.h"
#include "compiler/base/hash.h"
#include "compiler/base/log.h"
#include "compiler/base/process.h"

namespace fgc::native {
namespace {

// Its labels are the first lines that the compiler printed.
Diagnostic CompilerFailed(const std::string& program, const ProcessExit& exit, const std::string& log) {
  constexpr size_t kMostLines = 4;
  constexpr size_t kLongestLine = 300;
  const std::string cause = exit.signal != 0 ? absl::StrCat("was killed by signal ", exit.signal)
                                             : absl::StrCat("failed with status ", exit.status);
  Diagnostic error{Code::kCompilerUnavailable, absl::StrCat("the compiler `", program, "` ", cause)};
  Checked<File> output = MappedFile::Open(log);
  for (const std::string_view line :
       absl::StrSplit(output.ok() ? (*output)->bytes() : "", '\n', absl::SkipWhitespace())) {
    if (error.labels.size() < kMostLines) error.labels.push_back({std::string(line.substr(0, kLongestLine))});
  }
  return error;
}

// Runs the command with `more` arguments. What it prints goes to the file `log`.
Checked<> Run(Command command, const Command& more, const std::string& log, const std::string& help) {
  command.insert(command.end(), more.begin(), more.end());
  const int input = open("/dev/null", O_RDONLY | O_CLOEXEC);
  const int output = OpenForAppending(log);
  const absl::Cleanup closer = [&] {
    close(input);
    close(output);
  };
  if (input < 0 || output < 0) {
    return Diagnostic{Code::kUnwritableFile, "cannot keep the compiler's output: " + LastError()}.InFile(log).Help(
        "check the folder for temporary files, and the limit on open files");
  }
  const auto start = std::chrono::steady_clock::now();
  Checked<pid_t> compiler = StartProcess(command, {input, output, output}, Code::kCompilerUnavailable);
  if (!compiler.ok()) return std::move(compiler).failure().Help(help);
  const ProcessExit exit = WaitForExit(*compiler);
  const auto time = std::chrono::round<std::chrono::milliseconds>(std::chrono::steady_clock::now() - start);
  LogDetail(absl::StrCat("ran in ", time.count(), " ms: ", absl::StrJoin(command, " ")));
  if (exit.succeeded()) return {};
  return CompilerFailed(command[0], exit, log).Help(help);
}

Checked<std::string> ReadCompiled(const std::string& program, const std::string& path, const std::string& help) {
  if (Checked<File> file = MappedFile::Open(path); file.ok()) return std::string((*file)->bytes());
  return Diagnostic{Code::kCompilerUnavailable, absl::StrCat("the compiler `", program, "` wrote no library")}.Help(
      help);
}

// Runs the linker or the archiver as `COMMAND OUTPUT OBJECTS... LAST...`, and gives the bytes of its output.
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
    const std::vector<std::string> paths = FindPrograms(name);
    if (paths.empty()) continue;
    command.resize(std::max<size_t>(command.size(), 1));
    command[0] = paths[0];
    return command;
  }
  return {};
}

Checked<CompilerSetup> FindHostCompiler(std::string wanted, const Target& target) {
  const bool crosses = wanted.empty() && target.architecture != kHostArchitecture;
  if (crosses) wanted = target.architecture + "-linux-gnu-gcc";
  if (const char* variable = std::getenv("CC"); wanted.empty() && variable != nullptr) wanted = variable;
  CompilerSetup setup{.command = FindCommand(wanted, {"cc", "gcc", "clang"}),
                      .c_flags = {kLanguageFlags.begin(), kLanguageFlags.end()},
                      .help = "install GCC or Clang, name one with --cc, or use --engine interpreter"};
  if (setup.command.empty() && crosses) {
    return Diagnostic{Code::kCompilerUnavailable, absl::StrCat("compiling for ", target.architecture, " needs `",
                                                               wanted, "`, which is not on the PATH")}
        .Help("install that cross compiler, name another with --cc, or use --emit-source");
  }
  if (setup.command.empty()) {
    return Diagnostic{Code::kCompilerUnavailable, absl::StrCat("this engine needs a C compiler, but found no `",
                                                               wanted.empty() ? "cc`, `gcc`, `clang" : wanted, "`")}
        .Help(setup.help);
  }
  setup.c_flags.emplace_back("-pipe");
  std::ranges::copy(target.compiler_flags, std::back_inserter(setup.c_flags));
  return setup;
}

Checked<std::string> Ask(const CompilerSetup& compiler, const Command& arguments) {
  const std::unique_ptr<ScratchFolder> scratch = FGC_TRY(ScratchFolder::Create());
  const std::string answer = scratch->path() + "/answer";
  FGC_TRY(Run(compiler.command, arguments, answer, compiler.help));
  return std::string(FGC_TRY(MappedFile::Open(answer))->bytes());
}

// The compiler's size and time stamp stand for its version, which would cost a process to ask for.
Toolchain::Toolchain(CompilerSetup setup) : setup_(std::move(setup)) {
  struct stat facts{};
  stat(setup_.command[0].c_str(), &facts);
  identity_ = absl::StrCat(facts.st_size, " ", facts.st_mtime);
  for (const Command* words : {&setup_.command, &setup_.c_flags, &setup_.cuda_flags}) {
    absl::StrAppend(&identity_, " ", absl::StrJoin(*words, " "));
  }
  for (const Object& header : setup_.headers) identity_ = ContentHash({identity_, header.bytes});
  for (const Unit& unit : setup_.support) identity_ = ContentHash({identity_, unit.text});
}

Checked<Object> Toolchain::Compile(const Unit& unit, const std::string& name, const std::string& folder) const {
  const std::string stem = absl::StrCat(folder, "/", name);
  const std::string source = absl::StrCat(stem, unit.extension());
  FGC_TRY(WriteScratchFile(source, unit.text));
  Command words{unit.optimised ? "-O2" : "-O0", "-I" + folder};
  std::ranges::copy(unit.is_cuda ? setup_.cuda_flags : setup_.c_flags, std::back_inserter(words));
  for (const std::string& flag : unit.flags) words.push_back(setup_.is_nvcc ? "-Xcompiler=" + flag : flag);
  words.insert(words.end(), {"-c", source, "-o", stem + ".o"});
  FGC_TRY(Run(setup_.command, words, stem + ".log", setup_.help));
  return Object{name, FGC_TRY(ReadCompiled(setup_.command[0], stem + ".o", setup_.help))};
}

Checked<std::vector<Object>> Toolchain::CompileObjects(std::vector<Unit> units, Cache& cache,
                                                       absl::FunctionRef<void(std::string_view)> progress) const {
  const std::unique_ptr<ScratchFolder> scratch = FGC_TRY(ScratchFolder::Create());
  for (const auto& [name, text] : setup_.headers) {
    FGC_TRY(WriteScratchFile(absl::StrCat(scratch->path(), "/", name), text));
  }
  std::ranges::copy(setup_.support, std::back_inserter(units));
  const auto key = [&](const Unit& unit) {
    return ContentHash(
               {unit.name, unit.text, unit.optimised ? "optimised" : "", absl::StrJoin(unit.flags, " "), identity_}) +
           ".o";
  };
  std::vector<Checked<Object>> compiled(units.size());
  std::vector<size_t> missing;
  for (size_t i = 0; i < units.size(); ++i) {
    const std::optional<Cache::Entry> entry = units[i].name.empty() ? std::nullopt : cache.Get(key(units[i]));
    if (entry) {
      compiled[i] = Object{units[i].name, std::string(entry->contents)};
    } else {
      missing.push_back(i);
    }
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
      Checked<Object>& object = compiled[missing[turn]] =
          Compile(unit, unit.name.empty() ? absl::StrCat("unit", missing[turn]) : unit.name, scratch->path());
      const std::scoped_lock lock(finishing);
      if (object.ok() && !unit.name.empty()) std::ignore = cache.Put(key(unit), object->bytes);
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
  for (Checked<Object>& object : compiled) objects.push_back(FGC_TRY(std::move(object)));
  return objects;
}

Checked<std::string> Toolchain::Link(std::span<const Object> objects, const Command& nvidia_libraries,
                                     const Command& linker_flags) const {
  Command command = setup_.command;
  command.insert(command.end(), {"-shared", "-o"});
  Command last{"-lm", "-lpthread"};
  if (setup_.is_nvcc) std::ranges::copy(nvidia_libraries, std::back_inserter(last));
  for (const std::string& flag : linker_flags) last.insert(last.end(), {"-Xlinker", flag});
  return Combine(std::move(command), objects, last, setup_.help);
}

// A cross compiler has an archiver of its own beside it.
Checked<std::string> Toolchain::Archive(std::span<const Object> objects) const {
  const char* variable = std::getenv("AR");
  const std::string help = "install binutils, or name it in $AR";
  for (const std::string& name : {std::string(variable != nullptr ? variable : ""),
                                  absl::StrCat(absl::StripSuffix(setup_.command[0], "gcc"), "ar"), std::string("ar")}) {
    const std::vector<std::string> paths = FindPrograms(name);
    if (!paths.empty()) return Combine({paths[0], "rcsD"}, objects, {}, help);
  }
  return Diagnostic{Code::kCompilerUnavailable, "a static library needs `ar`, which is not on the PATH"}.Help(help);
}

}  // namespace fgc::native
