#include "tools/fgc/sharding_flags.h"

#include <algorithm>
#include <array>

#include "absl/strings/str_cat.h"
#include "analysis/sharding/strategies.h"
#include "tools/driver/sharding.h"

namespace fgc {
namespace {

using enum Flag::Check;

constexpr auto kBytes = std::to_array<Flag::Unit>(
    {{"b", 1}, {"kb", 1e3}, {"mb", 1e6}, {"gb", 1e9}, {"kib", 0x1p10}, {"mib", 0x1p20}, {"gib", 0x1p30}});
constexpr auto kOperations = std::to_array<Flag::Unit>({{"g", 1e9}, {"t", 1e12}});
constexpr auto kSeconds = std::to_array<Flag::Unit>({{"us", 1e-6}, {"ms", 1e-3}, {"s", 1}});

// The tasks may have been given different work on purpose, and only they could tell, so this is no error.
void WarnOfSeparateTasks(const ranks::Launch& launch) {
  PrintAside(absl::StrCat("warning: ", launch.launcher, " started this as task ", launch.rank,
                          " of several, and each task does all the work by itself; to share one job between them, add "
                          "--devices ",
                          launch.size ? absl::StrCat(*launch.size) : "with their count"));
}

// All the ranks before the servers are workers. Unless --devices names them, and so the usual default applies, they
// share out each batch.
Checked<std::shared_ptr<ranks::Job>> JoinWithServers(const ranks::Launch& launch, int64_t servers, ShardingFlags flags,
                                                     ModelOptions& model) {
  std::shared_ptr<ranks::Job> job = FGC_TRY(ranks::Job::Join(launch));
  const int64_t workers = job->size() - servers;
  if (workers < 1 || workers != flags.devices.value_or(workers)) {
    return Diagnostic{Code::kRankFailed,
                      absl::StrCat(launch.launcher, " started ", Count(job->size(), "rank"), ", but the job is for ",
                                   Count(flags.devices.value_or(1), "worker"), " and ", Count(servers, "server"))}
        .Help("the last ranks are the servers and the rest are workers, so start as many as both together");
  }
  job->SetAsideServers(servers);
  if (!flags.devices) model.shard.mode = sharding::ParallelMode::kData;
  flags.devices = workers;
  FGC_TRY(ApplyShardingFlags(flags, model.shard));
  model.run.threads =
      static_cast<int>(std::min<int64_t>(model.run.threads > 0 ? model.run.threads : INT32_MAX, job->cores()));
  return job;
}

Checked<std::shared_ptr<ranks::Job>> Join(const ShardingFlags& flags, int64_t servers, ModelOptions& model) {
  const std::optional<ranks::Launch> launch = ranks::FindLaunch();
  if (launch && launch->rank > 0 && (flags.devices || servers > 0)) LetFirstRankSpeak();
  if (model.precision.lowers() && (flags.devices > 1 || servers > 0)) {
    return Diagnostic{Code::kWrongUsage, "a model that is sharded keeps its own precision"}.Help(
        servers > 0 ? "leave out --precision or --servers" : "leave out --precision or --devices");
  }
  if (servers > 0 && launch && launch->size != 1) return JoinWithServers(*launch, servers, flags, model);
  if (!flags.devices) {
    if (launch && launch->has_others()) WarnOfSeparateTasks(*launch);
    return std::shared_ptr<ranks::Job>();
  }
  FGC_TRY(ApplyShardingFlags(flags, model.shard));
  return JoinJob(model.shard.devices);
}

}  // namespace

Flag& AddParallelFlag(Command& command, sharding::Options& options) {
  return command.AddChoice(
      "--parallel", options.mode, {"data", "semi-auto", "auto"},
      "Split the batch; obey the strategies, with defaults for the rest (the default); or search for the rest");
}

Flag& AddBucketSizeFlag(Command& command, sharding::Options& options) {
  return command
      .Add("--bucket-size", "BYTES", &options.buckets.bytes,
           "Fuse the sums of gradients up to this size (default: 64MiB)")
      .InUnits(kBytes)
      .MustBe(kPositive);
}

Flag& AddShardingFlags(Command& command, ShardingFlags& flags, sharding::Options& options) {
  command.group = "Sharding";
  Flag& devices = command.Add("--devices", "N", &flags.devices, "Shard the model over this many ranks");
  const size_t first_dependent = command.flags.size();
  sharding::Machine& machine = options.machine;
  AddParallelFlag(command, options);
  command.Add("--full-batch", "", &options.full_batch, "Every device reads the whole batch");
  command
      .Add("--strategies", "FILE", &flags.strategies, "A strategy checkpoint, or JSON that maps scopes to strategies")
      .Reads();
  command.Add("--inference", "", &options.for_inference, "Plan for the forward pass alone");
  command.Add("--memory", "BYTES", &machine.memory, "Of each device, such as 16GB, for a search to stay within")
      .InUnits(kBytes)
      .MustBe(kPositive);
  command.Add("--flops", "N", &machine.flops, "Of each device, a second (default: 19T)")
      .InUnits(kOperations)
      .MustBe(kPositive);
  command.Add("--bandwidth", "BYTES", &machine.bandwidth, "Between devices, a second (default: 100GB)")
      .InUnits(kBytes)
      .MustBe(kPositive);
  command.Add("--latency", "TIME", &machine.latency, "Between devices (default: 10us)")
      .InUnits(kSeconds)
      .MustBe(kNotNegative);
  AddBucketSizeFlag(command, options);
  command.Add("--bucket-cuts", "N,...", &options.buckets.cuts, "Or end a bucket after these counts of sums")
      .CommaSeparated()
      .Excludes("--bucket-size");
  command.Add("--bucket-by-cost", "", &options.buckets_by_cost, "Or let the bandwidth and the latency choose the size")
      .Excludes("--bucket-size")
      .Excludes("--bucket-cuts");
  for (size_t i = first_dependent; i < command.flags.size(); ++i) command.flags[i].Needs("--devices");
  return devices;
}

Checked<> ApplyShardingFlags(const ShardingFlags& flags, sharding::Options& options) {
  const std::optional<ranks::Launch> launch = ranks::FindLaunch();
  if (launch && launch->rank > 0) LetFirstRankSpeak();
  options.devices = *flags.devices;
  FGC_TRY(sharding::Validate(options));
  if (!flags.strategies.empty()) options.given = FGC_TRY(ReadStrategies(flags.strategies));
  return {};
}

int RunOnRanks(const ShardingFlags& flags, ModelOptions& model, Format format, absl::FunctionRef<int()> body,
               int64_t servers) {
  Checked<std::shared_ptr<ranks::Job>> job = Join(flags, servers, model);
  if (!job.ok()) return Conclude({job.failure()}, format);
  model.job = *std::move(job);
  const int status = body();
  // After a failure, the others may be waiting for this rank, and finishing would wait for them.
  if (model.job != nullptr && (status == kDone || status > kBugInFgc)) model.job->Finish();
  return status;
}

}  // namespace fgc
