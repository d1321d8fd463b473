/* Times since some fixed moment, in nanoseconds. */
#ifndef FGC_CLOCKS_H_
#define FGC_CLOCKS_H_

#include <stdint.h>
#include <time.h>

static inline int64_t read_clock(clockid_t which) {
  struct timespec now;
  clock_gettime(which, &now);
  return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

static inline int64_t exact_time(void) { return read_clock(CLOCK_MONOTONIC); }
/* It may be a few milliseconds behind, and costs about as much as a function call. */
static inline int64_t rough_time(void) { return read_clock(CLOCK_MONOTONIC_COARSE); }

#endif /* FGC_CLOCKS_H_ */
