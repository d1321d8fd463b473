// The commands, one to a file. Each declares its flags there, and fills in a struct of its own with them.
#pragma once

#include "tools/fgc/command.h"

namespace fgc {

Command RunCommand();
Command BenchCommand();
Command CompileCommand();
Command TrainCommand();
Command EvalCommand();
Command CheckCommand();
Command ShowCommand();
Command OptCommand();
Command ShardCommand();
Command ExplainCommand();
Command CacheCommand();
Command JitCommand();
Command ServeCommand();
Command RanksCommand();

}  // namespace fgc
