// The program: flags in, one command out.
#include <array>
#include <cstdio>

#include "compiler/base/deep_stack.h"
#include "compiler/base/log.h"
#include "tools/fgc/command_line.h"
#include "tools/fgc/commands.h"
#include "tools/fgc/last_resort.h"
#include "tools/fgc/outputs.h"

namespace fgc {
namespace {

int Execute(int argc, char** argv) {
  std::array commands{RunCommand(),   BenchCommand(), CompileCommand(), TrainCommand(), EvalCommand(),
                      CheckCommand(), ShowCommand(),  OptCommand(),     ShardCommand(), ExplainCommand(),
                      CacheCommand(), JitCommand(),   ServeCommand(),   RanksCommand()};
  const auto [command, status, is_verbose] = ParseCommandLine(commands, argc, argv);
  if (command == nullptr) return status;
  StartLogging(is_verbose);
  if (const Checked<> prepared = PrepareOutputs(command->Files()); !prepared.ok()) {
    return Conclude({prepared.failure()}, *command->format);
  }
  return command->run();
}

}  // namespace
}  // namespace fgc

int main(int argc, char** argv) {  // NOLINT(bugprone-exception-escape): an escape is a bug, and is reported as one.
  fgc::InstallLastResort();
  int status = fgc::kDone;
  fgc::RunOnDeepStack([&] { status = fgc::Execute(argc, argv); });
  fgc::ShowProgress("");
  if (std::ferror(stdout) == 0) return status;
  fgc::LogError("the results could not be written to standard output");
  return fgc::kUsageOrFile;
}
