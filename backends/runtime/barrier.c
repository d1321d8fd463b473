#include "backends/runtime/barrier.h"

#include <sched.h>
#include <stdlib.h>

#include "backends/runtime/clocks.h"

/* After the first, the awaited thread may need this core. After the second, waking costs little beside the wait. */
static const int64_t kYieldAfterNanoseconds = 20000;
static const int64_t kSleepAfterNanoseconds = 1000000;

void fgc_barrier_reset(FgcBarrier* barrier, int64_t most_threads) {
  atomic_init(&barrier->sleepers, 0);
  pthread_mutex_init(&barrier->mutex, NULL);
  pthread_cond_init(&barrier->woken, NULL);
  for (int64_t i = 0; barrier->arrivals != NULL && i < most_threads; ++i) atomic_init(&barrier->arrivals[i].count, 0);
}

int fgc_barrier_init(FgcBarrier* barrier, int64_t most_threads) {
  barrier->arrivals = aligned_alloc(FGC_SEPARATION, most_threads * sizeof(FgcArrivals));
  fgc_barrier_reset(barrier, most_threads);
  return barrier->arrivals != NULL;
}

void fgc_barrier_destroy(FgcBarrier* barrier) {
  free(barrier->arrivals);
  pthread_cond_destroy(&barrier->woken);
  pthread_mutex_destroy(&barrier->mutex);
}

static void relax(void) {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  __asm__ volatile("yield");
#endif
}

static void sleep_until(FgcBarrier* barrier, const FgcArrivals* other, int64_t count) {
  pthread_mutex_lock(&barrier->mutex);
  atomic_fetch_add(&barrier->sleepers, 1);
  while (atomic_load(&other->count) < count) pthread_cond_wait(&barrier->woken, &barrier->mutex);
  atomic_fetch_sub(&barrier->sleepers, 1);
  pthread_mutex_unlock(&barrier->mutex);
}

static void wait_for(FgcBarrier* barrier, const FgcArrivals* other, int64_t count) {
  enum { kSpinsPerClockRead = 64 };
  int64_t since = 0;
  for (int64_t spins = 1; atomic_load_explicit(&other->count, memory_order_acquire) < count; ++spins) {
    relax();
    if (spins % kSpinsPerClockRead != 0) continue;
    const int64_t now = exact_time();
    if (since == 0) since = now;
    if (now - since > kSleepAfterNanoseconds) {
      sleep_until(barrier, other, count);
    } else if (now - since > kYieldAfterNanoseconds) {
      sched_yield();
    }
  }
}

int64_t fgc_barrier_wait(FgcBarrier* barrier, int64_t thread, int64_t threads) {
  /* Sequential consistency: either a sleeper sees this arrival, or this thread sees the sleeper. */
  const int64_t count = atomic_fetch_add(&barrier->arrivals[thread].count, 1) + 1;
  if (atomic_load(&barrier->sleepers) > 0) {
    pthread_mutex_lock(&barrier->mutex);
    pthread_cond_broadcast(&barrier->woken);
    pthread_mutex_unlock(&barrier->mutex);
  }
  for (int64_t other = 0; other < threads; ++other) {
    if (other != thread) wait_for(barrier, &barrier->arrivals[other], count);
  }
  return count;
}

int64_t fgc_barrier_crossings(FgcBarrier* barrier, int64_t thread) {
  return atomic_load_explicit(&barrier->arrivals[thread].count, memory_order_relaxed);
}

void fgc_barrier_catch_up(FgcBarrier* barrier, int64_t thread, int64_t crossings) {
  atomic_store(&barrier->arrivals[thread].count, crossings);
}
