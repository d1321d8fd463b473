#include "tools/fgc/profile.h"

#include <algorithm>
#include <map>
#include <ranges>

#include "absl/strings/str_format.h"
#include "nlohmann/json.hpp"
#include "tools/driver/render.h"

namespace fgc {
namespace {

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
  if (rows.size() > kMostRows) {
    PrintResult(absl::StrFormat("and %d more; --format json lists all\n", rows.size() - kMostRows));
  }
}

}  // namespace

Checked<> RequireKernels(const ModelOptions& options) {
  if (!options.native.code.profile || options.engine != Engine::kInterpreter) return {};
  return Diagnostic{Code::kWrongUsage, "--profile times kernels, and the interpreter has none"}.Help(
      "use --engine host");
}

void AddProfile(const std::vector<KernelTime>& kernels, int64_t calls, Json& report) {
  report["kernels"] = Breakdown(kernels, calls, "kernel", &KernelTime::description);
  report["layers"] = Breakdown(kernels, calls, "layer", &KernelTime::layer);
}

void PrintProfile(const Json& report) {
  PrintBreakdown(report["kernels"], "kernel");
  PrintBreakdown(report["layers"], "layer");
}

}  // namespace fgc
