#include "compiler/schedule/target.h"

#include <unistd.h>

namespace fgc {

std::vector<Target> TargetsOf(std::string_view architecture) {
  std::vector<Target> targets{{.name = "generic"}};
  if (architecture == "aarch64") targets = {{.name = "neon", .registers = 32}};
  if (architecture == "x86_64") {
    targets = {{.name = "avx512",
                .lanes = 16,
                .registers = 32,
                .l2_bytes = int64_t{1} << 20,
                .compiler_flags = {"-mavx512f", "-mavx512vl", "-mavx512dq", "-mavx512bw", "-mfma"}},
               {.name = "avx2", .lanes = 8, .compiler_flags = {"-mavx2", "-mfma"}},
               {.name = "sse2"}};
  }
  for (Target& target : targets) target.architecture = architecture;
  return targets;
}

Target HostInstructionSet() {
  const std::vector<Target> targets = TargetsOf(kHostArchitecture);
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512dq") &&
      __builtin_cpu_supports("avx512bw")) {
    return targets[0];
  }
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) return targets[1];
#endif
  return targets.back();
}

Target HostTarget() {
  Target target = HostInstructionSet();
#ifdef _SC_LEVEL2_CACHE_SIZE
  if (const int64_t bytes = sysconf(_SC_LEVEL1_DCACHE_SIZE); bytes > 0) target.l1_bytes = bytes;
  if (const int64_t bytes = sysconf(_SC_LEVEL2_CACHE_SIZE); bytes > 0) target.l2_bytes = bytes;
#endif
  return target;
}

// A kernel's cycles are then those of one multiprocessor.
Target DeviceTarget(Device device) { return {.name = "cuda", .lanes = 32, .device = std::move(device)}; }

}  // namespace fgc
