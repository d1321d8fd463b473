// fgc bench: time warmed-up calls.
#include <algorithm>
#include <chrono>
#include <map>
#include <ranges>

#include "absl/strings/str_format.h"
#include "nlohmann/json.hpp"
#include "tools/driver/inputs.h"
#include "tools/driver/instance.h"
#include "tools/driver/render.h"
#include "tools/fgc/commands.h"

namespace fgc {
namespace {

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

// Sums the kernels that `key` groups, for one call, slowest first.
Json Breakdown(const std::vector<KernelTime>& kernels, int64_t calls, const char* title,
               std::string KernelTime::* key) {
  struct Total {
    double launches = 0;
    double seconds = 0;
    double flops = 0;
  };
  std::map<std::string, Total> totals;
  for (const KernelTime& kernel : kernels) {
    Total& total = totals[kernel.*key];
    total.launches += static_cast<double>(kernel.launches);
    total.seconds += kernel.seconds;
    total.flops += static_cast<double>(kernel.flops) * static_cast<double>(kernel.launches);
  }
  std::vector<std::pair<std::string, Total>> sorted(totals.begin(), totals.end());
  std::ranges::sort(sorted, {}, [](const auto& entry) { return std::pair(-entry.second.seconds, entry.first); });
  Json rows = Json::array();
  for (const auto& [name, total] : sorted) {
    if (total.launches == 0) continue;
    rows.push_back({{title, name},
                    {"ms", total.seconds * 1e3 / static_cast<double>(calls)},
                    {"launches", total.launches / static_cast<double>(calls)},
                    {"gflops", total.flops / total.seconds * 1e-9}});
  }
  return rows;
}

void PrintBreakdown(const Json& rows, const char* title) {
  constexpr size_t kMostRows = 30;
  double whole = 0;
  for (const Json& row : rows) whole += row["ms"].get<double>();
  PrintResult(absl::StrFormat("\n%10s %6s %9s %8s  %s\n", "ms", "share", "launches", "GFLOP/s", title));
  for (const Json& row : rows | std::views::take(kMostRows)) {
    const auto ms = row["ms"].get<double>();
    const auto rate = row["gflops"].get<double>();
    const auto name = row[title].get<std::string>();
    PrintResult(absl::StrFormat("%10.4f %5.1f%% %9g %8s  %s\n", ms, 100 * ms / whole, row["launches"].get<double>(),
                                rate > 0 ? absl::StrFormat("%.1f", rate) : "",
                                name.empty() ? "(outside any cell)" : Printable(name)));
  }
  if (rows.size() > kMostRows)
    PrintResult(absl::StrFormat("and %d more; --format json lists all\n", rows.size() - kMostRows));
}

Checked<Json> Measure(const Invocation& invocation, Instance& instance, const Arguments& arguments, double compile_ms) {
  for (const std::string& note : arguments.notes) PrintAside("note: " + note);
  ShowProgress("timing");
  if (invocation.seconds > 0) FGC_TRY(TimeCalls(instance, arguments.tensors, invocation.seconds / 5));
  instance.TakeProfile();
  std::vector<double> times = FGC_TRY(TimeCalls(instance, arguments.tensors, invocation.seconds));
  std::ranges::sort(times);
  const double median = (times[times.size() / 2] + times[(times.size() - 1) / 2]) / 2;
  Json report{{"median_ms", median}, {"min_ms", times[0]}, {"calls", times.size()}, {"compile_ms", compile_ms}};
  if (!invocation.model.host.profile) return report;
  const std::vector<KernelTime> kernels = instance.TakeProfile();
  report["kernels"] = Breakdown(kernels, std::ssize(times), "kernel", &KernelTime::description);
  report["layers"] = Breakdown(kernels, std::ssize(times), "layer", &KernelTime::layer);
  return report;
}

}  // namespace

int BenchCommand(const Invocation& invocation) {
  if (invocation.model.host.profile && invocation.model.engine != Engine::kHost) {
    return Conclude({Diagnostic{Code::kWrongUsage, "--profile times kernels, and the interpreter has none"}.Help(
                        "use --engine host")},
                    invocation.format);
  }
  Diagnostics diagnostics;
  const Clock::time_point start = Clock::now();
  std::optional<Instance> instance = Instance::Open(invocation.subject, invocation.model, invocation.seed, diagnostics);
  if (!instance) return Conclude(diagnostics, invocation.format);
  const Clock::time_point opened = Clock::now();
  const std::optional<Arguments> arguments = Collect(
      GatherArguments(instance->inputs(), invocation.files.empty() ? "" : invocation.files[0], invocation.values),
      diagnostics);
  const Clock::time_point gathered = Clock::now();
  if (!arguments || !instance->Prepare(arguments->tensors, diagnostics))
    return Conclude(diagnostics, invocation.format);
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
  if (invocation.model.host.profile) {
    PrintBreakdown((*report)["kernels"], "kernel");
    PrintBreakdown((*report)["layers"], "layer");
  }
  return kDone;
}

}  // namespace fgc
