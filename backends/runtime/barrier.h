/* A barrier that spins while the wait is likely to be short, and sleeps otherwise. */
#ifndef FGC_BARRIER_H_
#define FGC_BARRIER_H_

#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>

/* Two cache lines, since processors fetch them in pairs. */
enum { FGC_SEPARATION = 128 };

typedef struct FgcArrivals {
  _Alignas(FGC_SEPARATION) _Atomic int64_t count;
} FgcArrivals;

/* Each thread counts its own arrivals and watches the others' counts, so a crossing moves each cache line once. */
typedef struct FgcBarrier {
  FgcArrivals* arrivals;
  _Atomic int sleepers;
  pthread_mutex_t mutex;
  pthread_cond_t woken;
} FgcBarrier;

/* Returns zero if memory runs out. The barrier may be destroyed either way. */
int fgc_barrier_init(FgcBarrier* barrier, int64_t most_threads);
/* Forgets every thread, as the child of a fork must. */
void fgc_barrier_reset(FgcBarrier* barrier, int64_t most_threads);
void fgc_barrier_destroy(FgcBarrier* barrier);
/* Waits for the first `threads` threads. Returns the count of this thread's crossings, this one included. */
int64_t fgc_barrier_wait(FgcBarrier* barrier, int64_t thread, int64_t threads);
int64_t fgc_barrier_crossings(FgcBarrier* barrier, int64_t thread);
/* For a thread that has missed some crossings, before it waits again. */
void fgc_barrier_catch_up(FgcBarrier* barrier, int64_t thread, int64_t crossings);

#endif /* FGC_BARRIER_H_ */
