// fgc bench: time warmed-up calls.
#include <algorithm>
#include <chrono>

#include "absl/strings/str_format.h"
#include "nlohmann/json.hpp"
#include "tools/driver/inputs.h"
#include "tools/driver/instance.h"
#include "tools/fgc/commands.h"
#include "tools/fgc/model_flags.h"
#include "tools/fgc/profile.h"

namespace fgc {
namespace {

struct BenchInvocation {
  std::string path;
  std::string file;  // The inputs.
  std::vector<std::string> values;
  double seconds = 1;
  uint64_t seed = 0;
  ModelOptions model;
  Format format = Format::kText;
};

using Clock = std::chrono::steady_clock;

double Milliseconds(Clock::duration span) { return std::chrono::duration<double, std::milli>(span).count(); }

// The milliseconds of each call. There is at least one.
Checked<std::vector<double>> TimeCalls(Instance& instance, const std::vector<Tensor>& arguments, double seconds) {
  constexpr size_t kMostCalls = 20'000'000;
  std::vector<double> times;
  const Clock::time_point start = Clock::now();
  for (Clock::time_point before = start;
       times.empty() || (Milliseconds(before - start) < seconds * 1e3 && times.size() < kMostCalls);) {
    FGC_TRY(instance.Call(arguments));
    const Clock::time_point after = Clock::now();
    times.push_back(Milliseconds(after - std::exchange(before, after)));
  }
  return times;
}

Checked<Json> Measure(const BenchInvocation& invocation, Instance& instance, const Arguments& arguments,
                      double compile_ms) {
  for (const std::string& note : arguments.notes) PrintNote(note);
  ShowProgress("timing");
  if (invocation.seconds > 0) FGC_TRY(TimeCalls(instance, arguments.tensors, invocation.seconds / 5));
  instance.TakeProfile();
  std::vector<double> times = FGC_TRY(TimeCalls(instance, arguments.tensors, invocation.seconds));
  std::ranges::sort(times);
  const double median = (times[times.size() / 2] + times[(times.size() - 1) / 2]) / 2;
  Json report{{"median_ms", median}, {"min_ms", times[0]}, {"calls", times.size()}, {"compile_ms", compile_ms}};
  if (invocation.model.native.code.profile) {
    AddProfile(instance.TakeProfile(), std::ssize(times), invocation.model, report);
  }
  return report;
}

int ExecuteBench(const BenchInvocation& invocation) {
  Diagnostics diagnostics;
  if (!Collect(RequireKernels(invocation.model), diagnostics)) return Conclude(diagnostics, invocation.format);
  const Clock::time_point start = Clock::now();
  std::optional<Instance> instance = Instance::Open(invocation.path, invocation.model, invocation.seed, diagnostics);
  if (!instance) return Conclude(diagnostics, invocation.format);
  const Clock::time_point opened = Clock::now();
  const std::optional<Arguments> arguments =
      Collect(GatherArguments(instance->inputs(), invocation.file, invocation.values), diagnostics);
  const Clock::time_point gathered = Clock::now();
  if (!arguments || !instance->Prepare(arguments->tensors, diagnostics)) {
    return Conclude(diagnostics, invocation.format);
  }
  const double compile_ms = Milliseconds((opened - start) + (Clock::now() - gathered));
  const std::optional<Json> report = Collect(Measure(invocation, *instance, *arguments, compile_ms), diagnostics);
  if (!report) return Conclude(diagnostics, invocation.format);
  Conclude(diagnostics, Format::kText);
  if (invocation.format == Format::kJson) {
    PrintJson(*report);
    return kDone;
  }
  const auto figure = [&](const char* name) { return (*report)[name].get<double>(); };
  PrintResult(absl::StrFormat("median %.4g ms, fastest %.4g ms, over %s; ready in %.0f ms\n", figure("median_ms"),
                              figure("min_ms"), Count((*report)["calls"].get<int64_t>(), "call"),
                              figure("compile_ms")));
  if (invocation.model.native.code.profile) PrintProfile(*report);
  return kDone;
}

}  // namespace

Command BenchCommand() {
  constexpr double kLongest = 86'400;
  Command command("bench", "Time warmed-up calls",
                  "  fgc bench model.mindir in.npz --threads 2\n"
                  "  fgc bench model.mindir --profile");
  BenchInvocation& invocation = command.Bind(ExecuteBench);
  AddModelArgument(command, invocation.path);
  command.Add("INPUTS", "", &invocation.file, "The .npz file to call it on. With none, inputs are seeded").Reads();
  command.Add("--seconds", "S", &invocation.seconds, "How long to time. 0 makes one call, with no warm-up")
      .Within(0, kLongest)
      .ShowDefault();
  command.Add("--profile", "", &invocation.model.native.code.profile, "Break the time down by kernel and by layer");
  AddValueFlag(command, invocation.values);
  AddExecutionFlags(command, invocation.model, invocation.seed);
  AddPrecisionFlags(command, invocation.model);
  return command;
}

}  // namespace fgc
