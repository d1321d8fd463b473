/* What generated control flow calls: the fast paths of the runtime's services. */
#ifndef FGC_CONTROL_H_
#define FGC_CONTROL_H_

#include <stdint.h>

#include "backends/runtime/fgc_runtime.h"

static inline int64_t fgc_part(const FgcThread* thread) { return thread->index; }
static inline int64_t fgc_parts(const FgcThread* thread) { return thread->count; }
static inline uint8_t fgc_is_odd_iteration(const FgcThread* thread) { return thread->trips_left & 1; }
static inline void fgc_barrier(FgcThread* thread) { thread->services->barrier(thread); }
static inline int64_t fgc_claim(FgcThread* thread, int64_t count) { return thread->services->claim(thread, count); }
static inline void fgc_mark(FgcThread* thread, int64_t kernel) { thread->services->mark(thread, kernel); }
static inline void fgc_print(FgcThread* thread, int64_t which, const int64_t* words) {
  thread->services->print(thread, which, words);
}
static inline uint8_t fgc_exchange(FgcThread* thread, int64_t which, const int64_t* words) {
  return thread->services->exchange(thread, which, words);
}
static inline void* fgc_weight(const FgcThread* thread, int64_t which) { return (void*)thread->weights[which]; }
static inline void* fgc_slot(const FgcFrame* frame, int64_t slot) { return frame->slots[slot].data; }
static inline void* fgc_allocate(FgcThread* thread, int64_t bytes) { return thread->services->allocate(thread, bytes); }

/* Sizes are doubles so that no product of extents can wrap. Returns zero if there is no memory. */
static inline uint8_t fgc_reserve(FgcThread* thread, FgcFrame* frame, int64_t slot, double bytes) {
  FgcSlot* memory = &frame->slots[slot];
  return bytes <= (double)memory->capacity || thread->services->grow(thread, memory, bytes);
}

static inline FgcFrame* fgc_callee_frame(FgcThread* thread, FgcFrame* frame) {
  return frame->next ? frame->next : thread->services->extend(thread, frame);
}

/* These two return zero once the budget is spent. */
static inline uint8_t fgc_count_iteration(FgcThread* thread) { return --thread->trips_left >= 0; }
static inline uint8_t fgc_count_depth(FgcThread* thread, int64_t levels) { return (thread->depth_left -= levels) >= 0; }

/* These let the caller stop the call. The last two do so once in `period` iterations or calls, which is a power of two.
 */
static inline void fgc_check_in(FgcThread* thread) { thread->services->check_in(thread); }
static inline void fgc_check_in_on_iteration(FgcThread* thread, int64_t period) {
  if (__builtin_expect((thread->trips_left & (period - 1)) == 0, 0)) fgc_check_in(thread);
}
static inline void fgc_check_in_on_call(FgcThread* thread, int64_t period) {
  if (__builtin_expect((++thread->calls & (period - 1)) == 0, 0)) fgc_check_in(thread);
}

static inline void fgc_copy(const FgcThread* thread, void* to, const void* from, int64_t bytes) {
  if (thread->index == 0 && bytes > 0) __builtin_memcpy(to, from, bytes);
}

static inline int fgc_fail(FgcThread* thread, int error, int64_t first, int64_t second, int64_t third) {
  thread->details[0] = first;
  thread->details[1] = second;
  thread->details[2] = third;
  return error;
}

#endif /* FGC_CONTROL_H_ */
