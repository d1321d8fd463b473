/* Shares a large kernel's pieces between threads. Each starts on its own equal share, and one that finishes early takes
 * pieces from the far end of another's, so that a core which is slow or busy does not hold up the rest. */
#ifndef FGC_CLAIMS_H_
#define FGC_CLAIMS_H_

#include <stdatomic.h>
#include <stdint.h>

#include "backends/runtime/barrier.h"

/* What is left of one thread's share, in one word: the count of shares that it has had, its next piece, and its end. */
typedef struct FgcShare {
  _Alignas(FGC_SEPARATION) _Atomic uint64_t left;
} FgcShare;

/* Every thread must open the same series of shares. There must be fewer than 2^20 pieces. */
void fgc_share_open(FgcShare* shares, int64_t thread, int64_t threads, int64_t pieces);
/* Gives a piece that no other thread gets, or -1. */
int64_t fgc_share_claim(FgcShare* shares, int64_t thread, int64_t threads);

#endif /* FGC_CLAIMS_H_ */
