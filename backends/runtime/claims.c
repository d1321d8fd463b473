#include "backends/runtime/claims.h"

enum { kPieceBits = 20, kPieceMask = (1 << kPieceBits) - 1 };

static uint64_t serial_of(uint64_t left) { return left >> (2 * kPieceBits); }
static int64_t next_of(uint64_t left) { return (int64_t)((left >> kPieceBits) & kPieceMask); }
static int64_t end_of(uint64_t left) { return (int64_t)(left & kPieceMask); }

/* Barriers order the data, so these words need no ordering of their own. */
static uint64_t read_share(FgcShare* share) { return atomic_load_explicit(&share->left, memory_order_relaxed); }

void fgc_share_open(FgcShare* shares, int64_t thread, int64_t threads, int64_t pieces) {
  const uint64_t serial = serial_of(read_share(&shares[thread])) + 1;
  const uint64_t begin = pieces * thread / threads;
  const uint64_t end = pieces * (thread + 1) / threads;
  atomic_store_explicit(&shares[thread].left, (serial << (2 * kPieceBits)) | (begin << kPieceBits) | end,
                        memory_order_relaxed);
}

int64_t fgc_share_claim(FgcShare* shares, int64_t thread, int64_t threads) {
  const uint64_t serial = serial_of(read_share(&shares[thread]));
  for (int64_t step = 0; step < threads; ++step) {
    FgcShare* share = &shares[(thread + step) % threads];
    /* A thread that is in an earlier or a later kernel has another serial. */
    for (uint64_t left = read_share(share); serial_of(left) == serial && next_of(left) < end_of(left);) {
      if (atomic_compare_exchange_weak(&share->left, &left, step == 0 ? left + (1U << kPieceBits) : left - 1)) {
        return step == 0 ? next_of(left) : end_of(left) - 1;
      }
    }
  }
  return -1;
}
