#include "backends/cuda/support/stream.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static int is_sound(const FgcStream* stream) { return stream->trouble[0] == '\0'; }

int fgc_stream_fail(FgcStream* stream, const char* format, ...) {
  va_list values;
  va_start(values, format);
  if (is_sound(stream)) (void)vsnprintf(stream->trouble, sizeof stream->trouble, format, values);
  va_end(values);
  return 0;
}

int fgc_stream_check(FgcStream* stream, cudaError_t status, const char* call) {
  return status == cudaSuccess ? is_sound(stream)
                               : fgc_stream_fail(stream, "%s failed: %s", call, cudaGetErrorString(status));
}

void* fgc_stream_allocate(FgcStream* stream, int64_t bytes, const char* purpose) {
  void* memory = NULL;
  const cudaError_t status = cudaMalloc(&memory, bytes);
  if (status != cudaErrorMemoryAllocation) {
    fgc_stream_check(stream, status, "cudaMalloc");
    return memory;
  }
  (void)cudaGetLastError();
  size_t spare = 0;
  size_t total = 0;
  if (purpose != NULL && FGC_CHECK(stream, cudaMemGetInfo, &spare, &total)) {
    fgc_stream_fail(stream, "the GPU has too little memory: %zu of its %zu bytes are free, and %lld are needed for %s",
                    spare, total, (long long)bytes, purpose);
  }
  return NULL;
}

int fgc_stream_enter(FgcStream* stream) { return FGC_CHECK(stream, cudaSetDevice, stream->gpu); }

int fgc_stream_open(FgcStream* stream, int64_t rank) {
  int devices = 0;
  const cudaError_t status = cudaGetDeviceCount(&devices);
  if (status == cudaErrorInsufficientDriver || status == cudaErrorStubLibrary) {
    return fgc_stream_fail(stream, "there is no NVIDIA driver, or it is older than the CUDA that compiled this model");
  }
  if (status == cudaErrorNoDevice) return fgc_stream_fail(stream, "NVIDIA's driver finds no GPU");
  if (!fgc_stream_check(stream, status, "cudaGetDeviceCount")) return 0;
  stream->gpu = (int)(rank % devices);
  if (!fgc_stream_enter(stream) ||
      !FGC_CHECK(stream, cudaStreamCreateWithFlags, &stream->handle, cudaStreamNonBlocking)) {
    return 0;
  }
  stream->staged_on_device = fgc_stream_allocate(stream, sizeof stream->staged, "scalars");
  return is_sound(stream);
}

static void forget(FgcStream* stream, FgcReplay* replay) {
  if (replay->graph != NULL) FGC_CHECK(stream, cudaGraphExecDestroy, replay->graph);
  free(replay->run);
  *replay = (FgcReplay){0};
}

void fgc_stream_close(FgcStream* stream) {
  for (int i = 0; i < FGC_REPLAYS; ++i) forget(stream, &stream->replays[i]);
  if (stream->cublas.state != NULL) stream->cublas.close(stream->cublas.state);
  if (stream->nccl.state != NULL) stream->nccl.close(stream->nccl.state);
  if (stream->staged_on_device != NULL) FGC_CHECK(stream, cudaFree, stream->staged_on_device);
  if (stream->handle != NULL) FGC_CHECK(stream, cudaStreamDestroy, stream->handle);
  free(stream->run);
}

static void perform_run(FgcStream* stream) {
  for (int64_t* piece = stream->run; piece != stream->run + stream->length && is_sound(stream); piece += 2 + piece[1]) {
    ((FgcWork)(intptr_t)piece[0])(stream, piece + 2); /* NOLINT(performance-no-int-to-ptr) */
  }
}

static void capture_run(FgcStream* stream, FgcReplay* replay) {
  replay->run = malloc(stream->length * sizeof(int64_t));
  if (replay->run == NULL ||
      !FGC_CHECK(stream, cudaStreamBeginCapture, stream->handle, cudaStreamCaptureModeThreadLocal)) {
    return;
  }
  memcpy(replay->run, stream->run, stream->length * sizeof(int64_t));
  replay->length = stream->length;
  perform_run(stream);
  cudaGraph_t graph = NULL;
  if (FGC_CHECK(stream, cudaStreamEndCapture, stream->handle, &graph)) {
    FGC_CHECK(stream, cudaGraphInstantiate, &replay->graph, graph, 0);
  }
  if (graph != NULL) FGC_CHECK(stream, cudaGraphDestroy, graph);
}

/* The graph of the present run, if it has been seen before. The first time also lets CUDA load its kernels. */
static cudaGraphExec_t find_graph(FgcStream* stream) {
  uint64_t hash = 1;
  for (int64_t i = 0; i < stream->length; ++i) {
    hash = ((hash << 5 | hash >> 59) ^ (uint64_t)stream->run[i]) * 0x9E3779B97F4A7C15U;
  }
  for (FgcReplay* replay = stream->replays; replay != stream->replays + FGC_REPLAYS; ++replay) {
    if (replay->hash != hash) continue;
    if (replay->run == NULL) capture_run(stream, replay);
    const int same =
        replay->length == stream->length && memcmp(replay->run, stream->run, stream->length * sizeof(int64_t)) == 0;
    return same ? replay->graph : NULL;
  }
  FgcReplay* oldest = &stream->replays[stream->next_replay++ % FGC_REPLAYS];
  forget(stream, oldest);
  oldest->hash = hash;
  return NULL;
}

int fgc_stream_submit(FgcStream* stream) {
  enum { kFewestReplayed = 3 };
  /* The source is pageable, so CUDA has taken its copy by the time that it returns. */
  if (stream->staged_count > 0 && is_sound(stream)) {
    FGC_CHECK(stream, cudaMemcpyAsync, stream->staged_on_device, stream->staged, stream->staged_count * sizeof(int64_t),
              cudaMemcpyHostToDevice, stream->handle);
  }
  cudaGraphExec_t graph = stream->pieces >= kFewestReplayed && is_sound(stream) ? find_graph(stream) : NULL;
  if (graph != NULL) FGC_CHECK(stream, cudaGraphLaunch, graph, stream->handle);
  if (graph == NULL) perform_run(stream);
  stream->length = stream->pieces = stream->staged_count = 0;
  return is_sound(stream);
}

int fgc_stream_finish(FgcStream* stream) {
  fgc_stream_submit(stream);
  return FGC_CHECK(stream, cudaStreamSynchronize, stream->handle);
}

void fgc_stream_add(FgcStream* stream, FgcWork work, const int64_t* words, int64_t count) {
  enum { kLongestRun = 2048 };
  if (stream->length + 2 + count > stream->capacity) {
    const int64_t capacity = 2 * (stream->length + 2 + count);
    int64_t* larger = realloc(stream->run, capacity * sizeof(int64_t));
    if (larger == NULL) {
      fgc_stream_fail(stream, "there is not enough memory");
      fgc_stream_submit(stream);
      return;
    }
    stream->run = larger;
    stream->capacity = capacity;
  }
  int64_t* piece = stream->run + stream->length;
  piece[0] = (intptr_t)work;
  piece[1] = count;
  memcpy(piece + 2, words, count * sizeof(int64_t));
  stream->length += 2 + count;
  /* No kernel can have as many arguments as half of the staged words. */
  if (++stream->pieces == kLongestRun || stream->staged_count > FGC_STAGED_WORDS / 2) fgc_stream_submit(stream);
}

int64_t* fgc_stream_stage(FgcStream* stream, int64_t word) {
  stream->staged[stream->staged_count] = word;
  return stream->staged_on_device + stream->staged_count++;
}

void fgc_stream_transfer(FgcStream* stream, void* to, const void* from, int64_t bytes, enum cudaMemcpyKind kind) {
  if (fgc_stream_submit(stream) && bytes > 0) FGC_CHECK(stream, cudaMemcpyAsync, to, from, bytes, kind, stream->handle);
}
