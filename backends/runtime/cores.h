/* Where the runtime's threads run. */
#ifndef FGC_CORES_H_
#define FGC_CORES_H_

#include <sched.h>
#include <stdint.h>

/* One worker's cores. */
typedef struct FgcPlace {
  cpu_set_t allowed;
  int own_core; /* Or -1, while it may run on any of them. */
} FgcPlace;

/* Starts from the calling thread's affinity. */
void fgc_place_init(FgcPlace* place);
/* Ties the calling thread to a core that is not the first thread's, so that it keeps its cache and never queues behind
 * a sibling. That is safe only if the threads take every core that they may use; with fewer, it is untied, and the
 * system is left to find the idle ones. */
void fgc_place_update(FgcPlace* place, int64_t thread, int64_t threads, int core_of_first);
int fgc_current_core(void);

#endif /* FGC_CORES_H_ */
