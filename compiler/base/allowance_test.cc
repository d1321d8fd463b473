// Each case makes a folder that looks like a machine's /proc and /sys.
#include "compiler/base/allowance.h"

#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <map>
#include <string>

#include "catch2/catch_test_macros.hpp"

namespace fgc {
namespace {

namespace fs = std::filesystem;

struct Limits {
  int64_t cores;
  int64_t bytes;
};

int64_t InstalledBytes() { return int64_t{sysconf(_SC_PHYS_PAGES)} * sysconf(_SC_PAGESIZE); }

Limits LimitsWith(const std::map<std::string, std::string>& files) {
  std::string root = fs::temp_directory_path() / "machine-XXXXXX";
  REQUIRE(mkdtemp(root.data()) != nullptr);
  for (const auto& [name, text] : files) {
    const fs::path path = fs::path(root) / name;
    fs::create_directories(path.parent_path());
    std::ofstream(path) << text << "\n";
  }
  const Limits limits{fgc_allowed_cores(root.c_str()), fgc_allowed_bytes(root.c_str())};
  fs::remove_all(root);
  return limits;
}

constexpr const char* kUnified =
    "22 1 8:1 / / rw - ext4 /dev/sda1 rw\n30 22 0:26 / /sys/fs/cgroup rw shared:4 - cgroup2 cgroup2 rw,nsdelegate";

TEST_CASE("version 2 takes the least limit of the group and those above it, and no sibling's") {
  const Limits limits = LimitsWith({{"proc/self/cgroup", "0::/work.slice/job:1/task"},
                                    {"proc/self/mountinfo", kUnified},
                                    {"sys/fs/cgroup/work.slice/cpu.max", "250000 100000"},
                                    {"sys/fs/cgroup/work.slice/memory.max", "9000000"},
                                    {"sys/fs/cgroup/work.slice/job:1/cpu.max", "800000 100000"},
                                    {"sys/fs/cgroup/work.slice/job:1/memory.max", "5000000"},
                                    {"sys/fs/cgroup/work.slice/job:1/task/cpu.max", "max 100000"},
                                    {"sys/fs/cgroup/work.slice/job:1/task/memory.max", "max"},
                                    {"sys/fs/cgroup/work.slice/other/cpu.max", "100000 100000"}});
  CHECK(limits.cores == 3);
  CHECK(limits.bytes == 5000000);
}

TEST_CASE("a container with a namespace of its own has its limits at the root") {
  const Limits limits = LimitsWith({{"proc/self/cgroup", "0::/"},
                                    {"proc/self/mountinfo", kUnified},
                                    {"sys/fs/cgroup/cpu.max", "50000 100000"},
                                    {"sys/fs/cgroup/memory.max", "7000000"}});
  CHECK(limits.cores == 1);
  CHECK(limits.bytes == 7000000);
}

TEST_CASE("version 1 has a hierarchy for each controller, of which a container sees only its own part") {
  const Limits limits =
      LimitsWith({{"proc/self/cgroup", "5:cpuset:/\n4:memory:/pod\\x2da/app\n3:cpu,cpuacct:/pod\\x2da\n0::/"},
                  {"proc/self/mountinfo",
                   "31 30 0:27 / /sys/fs/cgroup/cpuset rw - cgroup cgroup rw,cpuset\n"
                   "32 30 0:28 /pod\\134x2da /sys/fs/cgroup/cpu,cpuacct ro master:9 - cgroup cgroup rw,cpu,cpuacct\n"
                   "33 30 0:29 /pod\\134x2da /my\\040groups ro - cgroup cgroup rw,memory\n"
                   "34 30 0:29 /pod /elsewhere ro - cgroup cgroup rw,memory\n"
                   "35 30 0:30 / /sys/fs/cgroup/unified rw - cgroup2 cgroup2 rw"},
                  {"sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "200000"},
                  {"sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us", "50000"},
                  {"my groups/memory.limit_in_bytes", "6000000"},
                  {"my groups/app/memory.limit_in_bytes", "9223372036854771712"},
                  {"elsewhere/memory.limit_in_bytes", "1000"}});
  CHECK(limits.cores == 4);
  CHECK(limits.bytes == 6000000);
}

TEST_CASE("missing, unlimited and damaged files leave the whole machine") {
  for (const Limits& limits :
       {LimitsWith({}), LimitsWith({{"proc/self/cgroup", "\n:\n0::/"}, {"proc/self/mountinfo", " - \n1 - cgroup2\n"}}),
        LimitsWith({{"proc/self/cgroup", "1:cpu,memory:/"},
                    {"proc/self/mountinfo", "1 - cgroup\n31 30 0:27 / /groups rw - cgroup cgroup rw,cpu,memory"},
                    {"groups/cpu.cfs_quota_us", "-1"},
                    {"groups/memory.limit_in_bytes", "9223372036854771712"}})}) {
    CHECK(limits.cores == INT64_MAX);
    CHECK(limits.bytes == InstalledBytes());
  }
}

}  // namespace
}  // namespace fgc
