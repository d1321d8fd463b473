// The flags of sharding, and what a command must do before and after it runs on several ranks.
#pragma once

#include <optional>
#include <string>

#include "absl/functional/function_ref.h"
#include "tools/driver/model.h"
#include "tools/fgc/command.h"

namespace fgc {

// The flags that need more work before they can go into sharding::Options.
struct ShardingFlags {
  std::optional<int64_t> devices;
  std::string strategies;
};

// Gives --devices.
Flag& AddShardingFlags(Command& command, ShardingFlags& flags, sharding::Options& options);
// Two of those, for a command that takes no others.
Flag& AddParallelFlag(Command& command, sharding::Options& options);
Flag& AddBucketSizeFlag(Command& command, sharding::Options& options);

// Completes and checks the options, for a command that was given --devices.
Checked<> ApplyShardingFlags(const ShardingFlags& flags, sharding::Options& options);

// Runs the body of a command, as a rank of a job if a launcher started it with --devices or with some
// `servers`. Gives the exit status.
int RunOnRanks(const ShardingFlags& flags, ModelOptions& model, Format format, absl::FunctionRef<int()> body,
               int64_t servers = 0);

}  // namespace fgc
