/* Which of fgc's instruction sets this processor runs. It is C, because packages ask the same when they are loaded. */
#ifndef FGC_PROCESSOR_H_
#define FGC_PROCESSOR_H_

#include <string.h> /* NOLINT(modernize-deprecated-headers) */

#if defined(__x86_64__)
#include <cpuid.h>
#elif defined(__aarch64__)
#include <sys/auxv.h>
#endif

/* `name` is that of a target. One that is not listed here needs nothing beyond its architecture. */
static inline int fgc_processor_runs(const char* name) {
  int runs = 1;
#if defined(__x86_64__)
  /* The later extensions are read from CPUID, because older compilers have no names for them. */
  unsigned vnni_word = 0;
  unsigned later_word = 0;
  unsigned ignored = 0;
  __get_cpuid_count(7, 0, &ignored, &ignored, &vnni_word, &ignored);
  __get_cpuid_count(7, 1, &later_word, &ignored, &ignored, &ignored);
  __builtin_cpu_init();
  const int avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
  const int avx512 = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512vl") &&
                     __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512bw");
  const int avx512_vnni = avx512 && (vnni_word & (1U << 11));
  if (strcmp(name, "avx512_bf16") == 0) runs = avx512_vnni && (later_word & (1U << 5));
  if (strcmp(name, "avx512_vnni") == 0) runs = avx512_vnni;
  if (strcmp(name, "avx512") == 0) runs = avx512;
  if (strcmp(name, "avx_vnni") == 0) runs = avx2 && (later_word & (1U << 4));
  if (strcmp(name, "avx2") == 0) runs = avx2;
#elif defined(__aarch64__)
  const int dot = (getauxval(AT_HWCAP) & (1U << 20)) != 0;
  const unsigned i8mm_and_bf16 = 3U << 13;
  if (strcmp(name, "neon_i8mm") == 0) runs = dot && (getauxval(AT_HWCAP2) & i8mm_and_bf16) == i8mm_and_bf16;
  if (strcmp(name, "neon_dot") == 0) runs = dot;
#else
  (void)name;
#endif
  return runs;
}

#endif /* FGC_PROCESSOR_H_ */
