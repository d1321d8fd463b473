/* Times launches by events. Those are part of the run, and so of its graph, which leaves the host's time out. */
#include <stdlib.h>

#include "backends/cuda/support/device.h"
#include "backends/cuda/support/stream.h"

enum { kMostSpans = 1024 };

typedef struct Span {
  cudaEvent_t start;
  cudaEvent_t stop;
  FgcKernelTime* total;
} Span;

typedef struct Profile {
  Span spans[kMostSpans];
  int count; /* Of those that have been stopped since the last wait. */
} Profile;

static void close_profile(FgcStream* stream) {
  Profile* profile = stream->extensions[FGC_PROFILE].state;
  for (Span* span = profile->spans; span != profile->spans + kMostSpans; ++span) {
    if (span->start != NULL) FGC_CHECK(stream, cudaEventDestroy, span->start);
    if (span->stop != NULL) FGC_CHECK(stream, cudaEventDestroy, span->stop);
  }
  free(profile);
}

static void collect_times(FgcStream* stream) {
  Profile* profile = stream->extensions[FGC_PROFILE].state;
  for (Span* span = profile->spans; span != profile->spans + profile->count; ++span) {
    float milliseconds = 0;
    if (stream->trouble[0] != '\0' ||
        !FGC_CHECK(stream, cudaEventElapsedTime, &milliseconds, span->start, span->stop)) {
      break;
    }
    span->total->launches += 1;
    span->total->nanoseconds += (int64_t)(milliseconds * 1e6);
#ifdef FGC_SIMULATED_RUNTIME_API_H_
    fgc_add_counts(&span->total->counts, sim_counts_before(span->stop));
#endif
  }
  profile->count = 0;
}

static void record(FgcStream* stream, int64_t* words) {
  FGC_CHECK(stream, cudaEventRecordWithFlags, FGC_ADDRESS(words[0]), stream->handle,
            stream->is_capturing ? cudaEventRecordExternal : cudaEventRecordDefault);
}

static void add_event(FgcStream* stream, cudaEvent_t* event) {
  if (*event == NULL && !FGC_CHECK(stream, cudaEventCreate, event)) return;
  const int64_t word = (intptr_t)*event;
  fgc_stream_add(stream, record, &word, 1);
}

void fgc_device_start_timing(FgcThread* thread) {
  FgcStream* stream = fgc_device_stream(thread);
  if (stream->extensions[FGC_PROFILE].state == NULL) {
    void* state = calloc(1, sizeof(Profile));
    if (state == NULL) {
      fgc_stream_fail(stream, "there is not enough memory");
      return;
    }
    stream->extensions[FGC_PROFILE] = (FgcExtension){.state = state, .close = close_profile, .collect = collect_times};
  }
  Profile* profile = stream->extensions[FGC_PROFILE].state;
  if (profile->count == kMostSpans) fgc_stream_finish(stream);
  add_event(stream, &profile->spans[profile->count].start);
}

/* Nothing since the start may have finished the stream. */
void fgc_device_stop_timing(FgcThread* thread, int64_t kernel) {
  FgcStream* stream = fgc_device_stream(thread);
  Profile* profile = stream->extensions[FGC_PROFILE].state;
  if (profile == NULL) return;
  Span* span = &profile->spans[profile->count++];
  span->total = &thread->times[kernel];
  add_event(stream, &span->stop);
}
