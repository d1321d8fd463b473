#include "tools/fgc/sharding_flags.h"

#include <map>

#include "absl/strings/str_cat.h"
#include "analysis/sharding/strategies.h"
#include "tools/driver/sharding.h"
#include "tools/fgc/choices.h"

namespace fgc {
namespace {

CLI::Validator InUnits(const std::map<std::string, double>& units) {
  return CLI::AsNumberWithUnit(units).description("");
}

Checked<> Prepare(Invocation& invocation, bool only_plans) {
  sharding::Options& options = invocation.model.shard;
  options.devices = *invocation.devices;
  FGC_TRY(sharding::Validate(options));
  if (!invocation.strategies.empty()) options.given = FGC_TRY(ReadStrategies(invocation.strategies));
  if (!only_plans) invocation.model.job = FGC_TRY(JoinJob(options.devices));
  return {};
}

// The tasks may have been given different work on purpose, and only they could tell, so this is no error.
void WarnOfSeparateTasks(const ranks::Launch& launch) {
  PrintAside(absl::StrCat("warning: ", launch.launcher, " started this as task ", launch.rank,
                          " of several, and each task does all the work by itself; to share one job between them, add "
                          "--devices ",
                          launch.size ? absl::StrCat(*launch.size) : "with their count"));
}

}  // namespace

void AddShardingFlags(CLI::App& sub, Invocation& invocation) {
  sharding::Options& options = invocation.model.shard;
  CLI::Option* devices = sub.add_option("--devices", invocation.devices, "Shard the model over this many ranks")
                             ->type_name("N")
                             ->group("Sharding");
  const auto add = [&](CLI::Option* option, const char* type) {
    return option->type_name(type)->needs(devices)->group("Sharding");
  };
  const CLI::Validator positive = CLI::PositiveNumber.description("");
  const std::map<std::string, double> bytes{{"b", 1},        {"kb", 1e3},     {"mb", 1e6},    {"gb", 1e9},
                                            {"kib", 0x1p10}, {"mib", 0x1p20}, {"gib", 0x1p30}};
  add(AddChoice(
          sub, "--parallel", options.mode, {"data", "semi-auto", "auto"},
          "Split the batch; obey the strategies, with defaults for the rest (the default); or search for the rest"),
      "");
  add(sub.add_flag("--full-batch", options.full_batch, "Every device reads the whole batch"), "");
  add(sub.add_option("--strategies", invocation.strategies,
                     "A strategy checkpoint, or JSON that maps scopes to strategies"),
      "FILE");
  add(sub.add_flag("--inference", options.for_inference, "Plan for the forward pass alone"), "");
  add(sub.add_option("--memory", options.machine.memory, "Of each device, such as 16GB, for a search to stay within"),
      "BYTES")
      ->transform(InUnits(bytes))
      ->check(positive);
  add(sub.add_option("--flops", options.machine.flops, "Of each device, a second (default: 19T)"), "N")
      ->transform(InUnits({{"g", 1e9}, {"t", 1e12}}))
      ->check(positive);
  add(sub.add_option("--bandwidth", options.machine.bandwidth, "Between devices, a second (default: 100GB)"), "BYTES")
      ->transform(InUnits(bytes))
      ->check(positive);
  add(sub.add_option("--latency", options.machine.latency, "Between devices (default: 10us)"), "TIME")
      ->transform(InUnits({{"us", 1e-6}, {"ms", 1e-3}, {"s", 1}}))
      ->check(CLI::NonNegativeNumber.description(""));
  CLI::Option* size = add(sub.add_option("--bucket-size", options.buckets.bytes,
                                         "Fuse the sums of gradients up to this size (default: 64MiB)"),
                          "BYTES")
                          ->transform(InUnits(bytes))
                          ->check(positive);
  CLI::Option* cuts =
      add(sub.add_option("--bucket-cuts", options.buckets.cuts, "Or end a bucket after these counts of sums"), "N,...")
          ->delimiter(',')
          ->allow_extra_args(false)
          ->excludes(size);
  add(sub.add_flag("--bucket-by-cost", options.buckets_by_cost, "Or let the bandwidth and the latency choose the size"),
      "")
      ->excludes(size)
      ->excludes(cuts);
}

int RunSharded(int (*command)(const Invocation&), Invocation& invocation) {
  const std::optional<ranks::Launch> launch = ranks::FindLaunch();
  if (!invocation.devices) {
    const bool can_be_shared = command == RunCommand || command == TrainCommand || command == EvalCommand;
    if (can_be_shared && launch && launch->has_others()) WarnOfSeparateTasks(*launch);
    return command(invocation);
  }
  if (launch && launch->rank > 0) LetFirstRankSpeak();
  if (const Checked<> prepared = Prepare(invocation, command == ShardCommand); !prepared.ok()) {
    return Conclude({prepared.failure()}, invocation.format);
  }
  const int status = command(invocation);
  // After a failure, the others may be waiting for this rank, and finishing would wait for them.
  if (invocation.model.job != nullptr && (status == kDone || status > kBugInFgc)) invocation.model.job->Finish();
  return status;
}

}  // namespace fgc
