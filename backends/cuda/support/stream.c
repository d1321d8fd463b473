#include "backends/cuda/support/stream.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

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

int fgc_stream_open(FgcStream* stream, int64_t gpu) {
  static const int kFirstToCaptureOverlaps = 12030;
  int devices = 0;
  const cudaError_t status = cudaGetDeviceCount(&devices);
  if (status == cudaErrorInsufficientDriver || status == cudaErrorStubLibrary) {
    return fgc_stream_fail(stream, "there is no NVIDIA driver, or it is older than the CUDA that compiled this model");
  }
  if (status == cudaErrorNoDevice) return fgc_stream_fail(stream, "NVIDIA's driver finds no GPU");
  if (!fgc_stream_check(stream, status, "cudaGetDeviceCount")) return 0;
  if (gpu < 0 || gpu >= devices) {
    return fgc_stream_fail(stream, "there is no GPU %lld: this process sees %d, counted from 0", (long long)gpu,
                           devices);
  }
  stream->gpu = (int)gpu;
  int driver = 0;
  if (!FGC_CHECK(stream, cudaSetDevice, stream->gpu) || !FGC_CHECK(stream, cudaDriverGetVersion, &driver) ||
      !FGC_CHECK(stream, cudaStreamCreateWithFlags, &stream->handle, cudaStreamNonBlocking) ||
      !FGC_CHECK(stream, cudaMallocHost, (void**)&stream->pinned, FGC_PINNED_BYTES)) {
    return 0;
  }
  stream->may_overlap = CUDART_VERSION >= kFirstToCaptureOverlaps && driver >= kFirstToCaptureOverlaps;
  stream->staged_on_device = fgc_stream_allocate(stream, sizeof stream->staged, "scalars");
  return is_sound(stream);
}

static void forget(FgcStream* stream, FgcReplay* replay) {
  if (replay->graph != NULL) FGC_CHECK(stream, cudaGraphExecDestroy, replay->graph);
  free(replay->run);
  *replay = (FgcReplay){0};
}

void fgc_stream_forget_graphs(FgcStream* stream) {
  for (int i = 0; i < FGC_REPLAYS; ++i) forget(stream, &stream->replays[i]);
}

void fgc_stream_close(FgcStream* stream) {
  fgc_stream_forget_graphs(stream);
  for (int i = 0; i < FGC_EXTENSIONS; ++i) {
    if (stream->extensions[i].state != NULL) stream->extensions[i].close(stream);
  }
  if (stream->pinned != NULL) FGC_CHECK(stream, cudaFreeHost, stream->pinned);
  if (stream->staged_on_device != NULL) FGC_CHECK(stream, cudaFree, stream->staged_on_device);
  if (stream->handle != NULL) FGC_CHECK(stream, cudaStreamDestroy, stream->handle);
  free(stream->run);
}

/* Where work may never end, it polls, since nothing could interrupt a wait inside CUDA. */
static int wait_for_gpu(FgcStream* stream) {
  for (int i = 0; i < FGC_EXTENSIONS; ++i) {
    time_t watched = time(NULL);
    while (stream->extensions[i].watch != NULL && cudaStreamQuery(stream->handle) == cudaErrorNotReady) {
      if (time(NULL) <= watched + 1) continue;
      stream->extensions[i].watch(stream);
      watched = time(NULL);
    }
  }
  stream->pinned_used = 0;
  return FGC_CHECK(stream, cudaStreamSynchronize, stream->handle);
}

/* The GPU reads pinned memory by itself, so it takes one piece while the host copies the next. */
static void upload(FgcStream* stream, char* to, const char* from, int64_t bytes) {
  enum { kPiece = 256 << 10, kAlignment = 64 };
  for (int64_t done = 0; done < bytes && is_sound(stream); done += kPiece) {
    const int64_t piece = bytes - done < kPiece ? bytes - done : kPiece;
    if (stream->pinned_used + piece > FGC_PINNED_BYTES && !wait_for_gpu(stream)) return;
    void* pinned = memcpy(stream->pinned + stream->pinned_used, from + done, piece);
    stream->pinned_used += (piece + kAlignment - 1) / kAlignment * kAlignment;
    FGC_CHECK(stream, cudaMemcpyAsync, to + done, pinned, piece, cudaMemcpyHostToDevice, stream->handle);
  }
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
  stream->is_capturing = 1;
  perform_run(stream);
  stream->is_capturing = 0;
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
  upload(stream, (char*)stream->staged_on_device, (const char*)stream->staged,
         stream->staged_count * (int64_t)sizeof(int64_t));
  cudaGraphExec_t graph = stream->pieces >= kFewestReplayed && is_sound(stream) ? find_graph(stream) : NULL;
  if (graph != NULL) FGC_CHECK(stream, cudaGraphLaunch, graph, stream->handle);
  if (graph == NULL) perform_run(stream);
  stream->length = stream->pieces = stream->staged_count = 0;
  return is_sound(stream);
}

int fgc_stream_finish(FgcStream* stream) {
  fgc_stream_submit(stream);
  wait_for_gpu(stream);
  for (int i = 0; i < FGC_EXTENSIONS; ++i) {
    if (stream->extensions[i].collect != NULL) stream->extensions[i].collect(stream);
  }
  return is_sound(stream);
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

void fgc_stream_upload(FgcStream* stream, void* to, const void* from, int64_t bytes) {
  if (fgc_stream_submit(stream)) upload(stream, to, from, bytes);
}

void fgc_stream_download(FgcStream* stream, void* to, const void* from, int64_t bytes) {
  if (fgc_stream_submit(stream) && bytes > 0) {
    FGC_CHECK(stream, cudaMemcpyAsync, to, from, bytes, cudaMemcpyDeviceToHost, stream->handle);
  }
}
