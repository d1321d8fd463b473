#include "compiler/schedule/target.h"

#include <unistd.h>

namespace fgc {
namespace {

Target InstructionSet() {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512dq") &&
      __builtin_cpu_supports("avx512bw")) {
    return {.name = "avx512",
            .lanes = 16,
            .registers = 32,
            .compiler_flags = {"-mavx512f", "-mavx512vl", "-mavx512dq", "-mavx512bw", "-mfma"}};
  }
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) {
    return {.name = "avx2", .lanes = 8, .compiler_flags = {"-mavx2", "-mfma"}};
  }
  return {.name = "sse2"};
#elif defined(__aarch64__)
  return {.name = "neon", .registers = 32};
#else
  return {.name = "generic"};
#endif
}

}  // namespace

Target HostTarget() {
  Target target = InstructionSet();
#ifdef _SC_LEVEL2_CACHE_SIZE
  if (const int64_t bytes = sysconf(_SC_LEVEL1_DCACHE_SIZE); bytes > 0) target.l1_bytes = bytes;
  if (const int64_t bytes = sysconf(_SC_LEVEL2_CACHE_SIZE); bytes > 0) target.l2_bytes = bytes;
#endif
  return target;
}

}  // namespace fgc
