/* Where the runtime's threads run. */
#ifndef FGC_CORES_H_
#define FGC_CORES_H_

#include <stdint.h>

/* Ties the calling thread to one core, so that it keeps its cache and never queues behind a sibling. That is safe only
 * if the threads take every core that they may use; with fewer, the system is left to find the idle ones. */
void fgc_take_own_core(int64_t thread, int64_t threads);

#endif /* FGC_CORES_H_ */
