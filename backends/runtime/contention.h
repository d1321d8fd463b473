/* Notices that other work wants the cores, and says how many threads to run. Threads that meet at barriers go at the
 * pace of the slowest, so one that has to queue for its core costs far more than it gives. */
#ifndef FGC_CONTENTION_H_
#define FGC_CONTENTION_H_

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* NOLINTBEGIN(modernize-*): this is C. */

/* The kernel's totals for one thread, in nanoseconds, when they were last read. It starts as zeros. */
typedef struct FgcThreadTimes {
  int64_t thread_id;
  int64_t ran;
  int64_t queued;
} FgcThreadTimes;

/* Of the time since the last reading in which the calling thread wanted a core, the part in which it had none. That is
 * zero if it is no more than a quiet machine causes, or if the last reading was another thread's. */
double fgc_read_shortage(FgcThreadTimes* times);

/* What earlier reviews found. It starts as zeros. */
typedef struct FgcContention {
  int was_short;
  int64_t pause; /* Between giving up threads and trying more again. */
  int64_t grow_at;
  int64_t grown_at;
} FgcContention;

/* Gives the count of threads to go on with, from 1 to `most`. `shortage` is the sum of the threads' readings. */
int64_t fgc_review_contention(FgcContention* contention, int64_t threads, int64_t most, double shortage, int64_t now);

/* NOLINTEND(modernize-*) */

#ifdef __cplusplus
}
#endif

#endif /* FGC_CONTENTION_H_ */
