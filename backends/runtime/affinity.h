/* Where the runtime's threads run. */
#ifndef FGC_AFFINITY_H_
#define FGC_AFFINITY_H_

#include <sched.h>
#include <stdint.h>

/* One worker's cores. */
typedef struct FgcAffinity {
  cpu_set_t allowed;
  int own_core; /* Or -1, while it may run on any of them. */
} FgcAffinity;

/* Starts from the calling thread's affinity. */
void fgc_affinity_init(FgcAffinity* affinity);
/* Pins the calling thread to a core that is not the first thread's, so that it keeps its cache and never queues behind
 * a sibling. That is safe only if the threads take every core that they may use; with fewer, it is unpinned, and the
 * system is left to find the idle ones. */
void fgc_affinity_update(FgcAffinity* affinity, int64_t thread, int64_t threads, int core_of_first);
int fgc_current_core(void);

#endif /* FGC_AFFINITY_H_ */
