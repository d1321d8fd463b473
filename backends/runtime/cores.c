/* How many threads to use, and where. */
#define _GNU_SOURCE /* NOLINT(bugprone-reserved-identifier): asks libc for sched_getaffinity. */
#include "backends/runtime/cores.h"

#include <sched.h>
#include <stdio.h>
#include <stdlib.h>

#include "backends/runtime/fgc_runtime.h"

/* The number at `position` in a file's first line, or zero. */
static int64_t read_number(const char* path, int position) {
  char line[64] = "";
  FILE* file = fopen(path, "re");
  if (file == NULL) return 0;
  char* cursor = fgets(line, sizeof line, file);
  (void)fclose(file);
  int64_t number = 0;
  for (int i = 0; cursor != NULL && i <= position; ++i) number = strtoll(cursor, &cursor, 10);
  return number;
}

/* The container's share of the processor in whole cores, or zero if it has no limit. */
static int64_t quota_in_cores(void) {
  int64_t quota = read_number("/sys/fs/cgroup/cpu.max", 0);
  int64_t period = read_number("/sys/fs/cgroup/cpu.max", 1);
  if (quota <= 0) {
    quota = read_number("/sys/fs/cgroup/cpu/cpu.cfs_quota_us", 0);
    period = read_number("/sys/fs/cgroup/cpu/cpu.cfs_period_us", 0);
  }
  return quota > 0 && period > 0 ? (quota + period - 1) / period : 0;
}

int64_t fgc_available_threads(void) {
  cpu_set_t allowed;
  const int64_t cores = sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : 1;
  const int64_t quota = quota_in_cores();
  return quota > 0 && quota < cores ? quota : cores;
}

void fgc_take_own_core(int64_t thread, int64_t threads) {
  cpu_set_t cores;
  if (sched_getaffinity(0, sizeof cores, &cores) != 0 || CPU_COUNT(&cores) != threads) return;
  for (int64_t core = 0, seen = 0; core < CPU_SETSIZE; ++core) {
    if (CPU_ISSET(core, &cores) && seen++ != thread) CPU_CLR(core, &cores);
  }
  sched_setaffinity(0, sizeof cores, &cores);
}
