// fgc cache: where compiled models are kept, and how much room they take.
#include "backends/native/cache.h"

#include "absl/strings/str_format.h"
#include "backends/native/cache_space.h"
#include "nlohmann/json.hpp"
#include "tools/driver/render.h"
#include "tools/fgc/commands.h"

namespace fgc {
namespace {

struct CacheInvocation {
  bool clear = false;
  Format format = Format::kText;
};

int ExecuteCache(const CacheInvocation& invocation) {
  const std::string folder = native::Cache::DefaultFolder();
  if (const Checked<> cleared = invocation.clear ? native::ClearCache(folder) : Checked<>(); !cleared.ok()) {
    return Conclude({cleared.failure()}, invocation.format);
  }
  const std::vector<native::CachedItem> items = native::ListCache(folder);
  const uint64_t bytes = TotalBytes(items);
  const uint64_t limit = native::CacheLimit();
  return Succeed(
      {{"folder", folder}, {"entries", items.size()}, {"bytes", bytes}, {"limit_bytes", limit}}, {}, invocation.format,
      folder.empty()
          ? "there is no cache; set FGC_CACHE_DIR\n"
          : absl::StrFormat("%s: %s, %.1f of %d MB\n", Printable(folder), Count(std::ssize(items), "entry", "entries"),
                            static_cast<double>(bytes) / 1e6, limit / 1'000'000));
}

}  // namespace

Command CacheCommand() {
  Command command("cache", "Say where compiled models are kept, and their size",
                  "  fgc cache --clear\n  fgc cache --format json");
  CacheInvocation& invocation = command.Bind(ExecuteCache);
  command.Add("--clear", "", &invocation.clear, "Delete them first");
  command.AddFormat();
  return command;
}

}  // namespace fgc
