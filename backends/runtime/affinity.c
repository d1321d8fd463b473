/* How many threads to use, and where. */
#define _GNU_SOURCE /* NOLINT(bugprone-reserved-identifier): asks libc for sched_getaffinity. */
#include "backends/runtime/affinity.h"

#include "backends/runtime/fgc_runtime.h"
#include "compiler/base/allowance.h"

int64_t fgc_available_threads(void) {
  cpu_set_t allowed;
  const int64_t cores = sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : 1;
  const int64_t quota = fgc_allowed_cores("");
  return quota < cores ? quota : cores;
}

void fgc_affinity_init(FgcAffinity* affinity) {
  if (sched_getaffinity(0, sizeof affinity->allowed, &affinity->allowed) != 0) CPU_ZERO(&affinity->allowed);
  affinity->own_core = -1;
}

/* Counts on from `core` through the allowed ones, and wraps round. */
static int core_after(const cpu_set_t* allowed, int core, int64_t steps) {
  while (steps > 0) {
    core = (core + 1) % CPU_SETSIZE;
    if (CPU_ISSET(core, allowed)) --steps;
  }
  return core;
}

void fgc_affinity_update(FgcAffinity* affinity, int64_t thread, int64_t threads, int core_of_first) {
  const int takes_all = thread < threads && threads == CPU_COUNT(&affinity->allowed);
  const int core = takes_all ? core_after(&affinity->allowed, core_of_first, thread) : -1;
  if (core == affinity->own_core) return;
  affinity->own_core = core;
  cpu_set_t cores = affinity->allowed;
  if (takes_all) {
    CPU_ZERO(&cores);
    CPU_SET(core, &cores);
  }
  sched_setaffinity(0, sizeof cores, &cores);
}

int fgc_current_core(void) { return sched_getcpu(); }
