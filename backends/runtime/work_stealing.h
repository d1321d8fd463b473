/* Work stealing, for the pieces of a long kernel. Each thread starts with an equal range of them in its own queue, and
 * takes from the front. One whose queue is empty steals from the back of another's, so that a core which is slow or
 * busy does not hold up the rest. */
#ifndef FGC_WORK_STEALING_H_
#define FGC_WORK_STEALING_H_

#include <stdatomic.h>
#include <stdint.h>

#include "backends/runtime/barrier.h"

/* One thread's range of pieces, packed into one word so that a compare-and-swap can take from either end. From the top:
 * a serial number that counts the kernels, the next piece, and the end. */
typedef struct FgcWorkQueue {
  _Alignas(FGC_SEPARATION) _Atomic uint64_t left;
} FgcWorkQueue;

/* Starts a kernel. Every thread must do so for the same series of kernels. There must be fewer than 2^20 pieces. */
void fgc_fill_queue(FgcWorkQueue* queues, int64_t thread, int64_t threads, int64_t pieces);
/* Gives a piece that no other thread gets, or -1 if none is left. */
int64_t fgc_take_or_steal(FgcWorkQueue* queues, int64_t thread, int64_t threads);

#endif /* FGC_WORK_STEALING_H_ */
