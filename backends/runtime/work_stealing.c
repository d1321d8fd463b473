#include "backends/runtime/work_stealing.h"

enum { kPieceBits = 20, kPieceMask = (1 << kPieceBits) - 1 };

static uint64_t serial_of(uint64_t left) { return left >> (2 * kPieceBits); }
static int64_t next_of(uint64_t left) { return (int64_t)((left >> kPieceBits) & kPieceMask); }
static int64_t end_of(uint64_t left) { return (int64_t)(left & kPieceMask); }

/* Barriers order the data, so these words need no ordering of their own. */
static uint64_t read_queue(FgcWorkQueue* queue) { return atomic_load_explicit(&queue->left, memory_order_relaxed); }

void fgc_fill_queue(FgcWorkQueue* queues, int64_t thread, int64_t threads, int64_t pieces) {
  const uint64_t serial = serial_of(read_queue(&queues[thread])) + 1;
  const uint64_t begin = pieces * thread / threads;
  const uint64_t end = pieces * (thread + 1) / threads;
  atomic_store_explicit(&queues[thread].left, (serial << (2 * kPieceBits)) | (begin << kPieceBits) | end,
                        memory_order_relaxed);
}

int64_t fgc_take_or_steal(FgcWorkQueue* queues, int64_t thread, int64_t threads) {
  const uint64_t serial = serial_of(read_queue(&queues[thread]));
  for (int64_t step = 0; step < threads; ++step) {
    FgcWorkQueue* queue = &queues[(thread + step) % threads];
    /* A thread that is in an earlier or a later kernel has another serial. */
    for (uint64_t left = read_queue(queue); serial_of(left) == serial && next_of(left) < end_of(left);) {
      const int is_own = step == 0;
      const uint64_t rest = is_own ? left + (1U << kPieceBits) : left - 1;
      if (atomic_compare_exchange_weak(&queue->left, &left, rest)) return is_own ? next_of(left) : end_of(left) - 1;
    }
  }
  return -1;
}
