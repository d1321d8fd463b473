/* The simulator's events. Each holds what was counted since the one before it. Their times are the simulation's own. */
#include <stdlib.h>
#include <time.h>

#include "backends/cuda/simulator/machine.h"
#include "backends/runtime/fgc_runtime.h"

struct SimEvent {
  struct timespec time;
  FgcKernelCounts counts;
};

cudaError_t cudaEventCreate(cudaEvent_t* event) {
  *event = calloc(1, sizeof(struct SimEvent));
  return *event != NULL ? cudaSuccess : sim_fail(cudaErrorMemoryAllocation, "out of memory");
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  free(event);
  return cudaSuccess;
}

static cudaError_t perform_record(const void* data) {
  struct SimEvent* event = *(const cudaEvent_t*)data;
  clock_gettime(CLOCK_MONOTONIC, &event->time);
  sim_take_counts(&event->counts);
  return cudaSuccess;
}

cudaError_t cudaEventRecordWithFlags(cudaEvent_t event, cudaStream_t stream, unsigned flags) {
  if ((flags == cudaEventRecordExternal) != sim_is_capturing()) {
    return sim_fail(cudaErrorInvalidValue, "an event has a time only if it is external just when it is captured");
  }
  return sim_enqueue(stream, perform_record, (const void*)&event, sizeof(cudaEvent_t));
}

cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t start, cudaEvent_t stop) {
  if (start->time.tv_sec == 0 || stop->time.tv_sec == 0) {
    return sim_fail(cudaErrorNotReady, "the event has not happened");
  }
  *milliseconds = (float)(stop->time.tv_sec - start->time.tv_sec) * 1e3F +
                  (float)(stop->time.tv_nsec - start->time.tv_nsec) * 1e-6F;
  return cudaSuccess;
}

const FgcKernelCounts* sim_counts_before(cudaEvent_t event) { return &event->counts; }
