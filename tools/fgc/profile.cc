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

// For one launch, on average, of each function. They are in the order of their first launches.
Json Counts(const std::vector<KernelTime>& kernels, int64_t calls) {
  constexpr double kSectorBytes = 32;
  std::vector<KernelTime> totals;
  for (const KernelTime& kernel : kernels) {
    if (kernel.launches == 0) continue;
    const auto known = std::ranges::find_if(totals, [&](const KernelTime& total) {
      return total.functions == kernel.functions && total.flops == kernel.flops;
    });
    if (known == totals.end()) {
      totals.push_back(kernel);
    } else {
      known->launches += kernel.launches;
      fgc_add_counts(&known->counts, &kernel.counts);
    }
  }
  Json rows = Json::array();
  for (const KernelTime& total : totals) {
    const FgcKernelCounts& counts = total.counts;
    const auto ratio = [](int64_t a, int64_t b) {
      return b == 0 ? 0 : static_cast<double>(a) / static_cast<double>(b);
    };
    rows.push_back({{"kernel", total.description},
                    {"functions", total.functions},
                    {"launches", ratio(total.launches, calls)},
                    {"blocks", ratio(counts.blocks, total.launches)},
                    {"bank_conflict", counts.worst_conflict},
                    {"sectors_per_request", ratio(counts.sectors, counts.requests)},
                    {"bytes_moved", kSectorBytes * ratio(counts.sectors, total.launches)},
                    {"least_bytes", kSectorBytes * ratio(counts.least_sectors, total.launches)},
                    {"multiply_adds", total.flops / 2},
                    {"by_tensor_cores", ratio(counts.by_tensor_cores, total.launches)},
                    {"by_cublas", ratio(counts.by_library, total.launches)}});
  }
  return rows;
}

void PrintCounts(const Json& report) {
  PrintResult(
      absl::StrFormat("\nThese are counts, not times, for one launch on a GPU of %d multiprocessors.\n"
                      "%8s %7s %9s %16s %9s %9s  %s\n",
                      report["multiprocessors"].get<int>(), "launches", "blocks", "conflict", "sectors/request",
                      "moved MB", "least MB", "kernel"));
  for (const Json& row : report["counts"]) {
    const auto figure = [&](const char* name) { return row[name].get<double>(); };
    PrintResult(
        absl::StrFormat("%8g %7g %9s %16.1f %9.3f %9.3f  %s\n", figure("launches"), figure("blocks"),
                        figure("bank_conflict") > 1 ? absl::StrFormat("%g-way", figure("bank_conflict")) : "none",
                        figure("sectors_per_request"), figure("bytes_moved") / 1e6, figure("least_bytes") / 1e6,
                        Printable(row["kernel"].get<std::string>())));
  }
}

}  // namespace

Checked<> RequireKernels(const ModelOptions& options) {
  if (!options.native.code.profile || options.engine != Engine::kInterpreter) return {};
  return Diagnostic{Code::kWrongUsage, "--profile times kernels, and the interpreter has none"}.Help(
      "use --engine host");
}

void AddProfile(const std::vector<KernelTime>& kernels, int64_t calls, const ModelOptions& options, Json& report) {
  report["kernels"] = Breakdown(kernels, calls, "kernel", &KernelTime::description);
  report["layers"] = Breakdown(kernels, calls, "layer", &KernelTime::layer);
  if (options.engine != Engine::kCudaSimulator) return;
  report["multiprocessors"] = options.native.code.target.device->multiprocessors;
  report["counts"] = Counts(kernels, calls);
}

void PrintProfile(const Json& report) {
  if (report.contains("counts")) return PrintCounts(report);
  PrintBreakdown(report["kernels"], "kernel");
  PrintBreakdown(report["layers"], "layer");
}

}  // namespace fgc
