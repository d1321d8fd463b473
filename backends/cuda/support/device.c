/* A program's memory on the GPU, and the edges of a call. */
#include "backends/cuda/support/device.h"

#include <stddef.h>
#include <stdlib.h>
#include <string.h>

#include "backends/cuda/support/status.h"
#include "backends/cuda/support/stream.h"

/* A benchmark may define this, to time a call without its transfers. */
#ifdef FGC_TIMER
__attribute__((weak)) void FGC_TIMER(cudaStream_t stream, int is_end);
#define FGC_MARK_CALL(stream, is_end) \
  if (fgc_stream_submit(stream) && FGC_TIMER != NULL) FGC_TIMER((stream)->handle, is_end)
#else
#define FGC_MARK_CALL(stream, is_end)
#endif

typedef struct Argument {
  FgcSlot copy;
  void* lender; /* The host's state, if the copy is newer. */
  int64_t bytes;
} Argument;

typedef struct Device {
  FgcThread thread; /* First, so that a service can find the rest. */
  FgcDeviceLink link;
  FgcThread* caller;
  const FgcDeviceModel* model;
  int is_open;
  char* weight_memory;
  int64_t* weight_offsets;
  FgcFrame* frames;
  FgcFrame* chunks; /* Slot 0 of each holds the tensors of records. */
  FgcFrame* chunk;
  int64_t chunk_used;
  Argument* arguments;
  int64_t* argument_words;
  FgcSlot* results; /* In pinned memory. */
  FgcSlot workspace;
  FgcStatus* status;
  int uses_status;    /* Some kernel of this call was given it. If none was, it need not be fetched. */
  FgcStatus* fetched; /* In pinned memory, and followed by room for a table of scalars. */
  FgcStream stream;
} Device;

static int64_t aligned(int64_t bytes) { return (bytes + 255) / 256 * 256; }
static Device* device_of(FgcThread* thread) { return (Device*)thread; }
static Device* owner_of(FgcDeviceLink* link) { return (Device*)((char*)link - offsetof(Device, link)); }

static void release(Device* device, void* memory) {
  if (memory != NULL) FGC_CHECK(&device->stream, cudaFree, memory);
}

static int make_room(Device* device, FgcSlot* slot, double bytes, const char* purpose) {
  static const double kMoreThanAnyDevice = 0x1p50;
  if (bytes <= (double)slot->capacity) return 1;
  const int64_t roomy = slot->capacity + slot->capacity / 2; /* So that a tensor which grows is seldom moved. */
  if (slot->data != NULL && fgc_stream_finish(&device->stream)) fgc_stream_forget_graphs(&device->stream);
  release(device, slot->data);
  *slot = (FgcSlot){NULL, 0};
  if (bytes > kMoreThanAnyDevice) return 0;
  if ((double)roomy > bytes) *slot = (FgcSlot){fgc_stream_allocate(&device->stream, roomy, NULL), roomy};
  if (slot->data == NULL) {
    *slot = (FgcSlot){fgc_stream_allocate(&device->stream, (int64_t)bytes, purpose), (int64_t)bytes};
  }
  if (slot->data == NULL) slot->capacity = 0;
  return slot->data != NULL;
}

static FgcFrame* new_device_frame(const Device* device) {
  FgcFrame* frame = calloc(1, sizeof(FgcFrame) + device->model->slots * sizeof(FgcSlot));
  if (frame != NULL) frame->slots = (FgcSlot*)(frame + 1);
  return frame;
}

static void free_device_frames(Device* device, FgcFrame* frame) {
  for (FgcFrame* next = NULL; frame != NULL; frame = next) {
    next = frame->next;
    for (int64_t i = 0; i < device->model->slots; ++i) release(device, frame->slots[i].data);
    free(frame);
  }
}

static int grow_on_device(FgcThread* thread, FgcSlot* slot, double bytes) {
  return make_room(device_of(thread), slot, bytes, NULL);
}

static FgcFrame* extend_on_device(FgcThread* thread, FgcFrame* frame) {
  if (frame->next == NULL) frame->next = new_device_frame(device_of(thread));
  return frame->next;
}

static char* allocate_on_host(FgcThread* thread, int64_t bytes) {
  FgcThread* caller = device_of(thread)->caller;
  return caller->services->allocate(caller, bytes);
}

static void print_unless_failed(FgcThread* thread, int64_t which, const int64_t* words) {
  FgcThread* caller = device_of(thread)->caller;
  if (fgc_device_fetch(thread, NULL, 0) != NULL) caller->services->print(caller, which, words);
}

static int exchange_on_host(FgcThread* thread, int64_t which, const int64_t* words) {
  FgcThread* caller = device_of(thread)->caller;
  return caller->services->exchange(caller, which, words);
}

static const FgcServices kDeviceServices = {.grow = grow_on_device,
                                            .extend = extend_on_device,
                                            .allocate = allocate_on_host,
                                            .print = print_unless_failed,
                                            .exchange = exchange_on_host};

FgcStream* fgc_device_stream(FgcThread* thread) { return &device_of(thread)->stream; }
int64_t fgc_device_stage(FgcThread* thread, int64_t word) {
  return (intptr_t)fgc_stream_stage(fgc_device_stream(thread), word);
}
void* fgc_device_weight(FgcThread* thread, int64_t which) {
  return device_of(thread)->weight_memory + device_of(thread)->weight_offsets[which];
}

/* Starting a run takes the host longer than a few small kernels take the GPU, so short iterations go together. */
void fgc_device_end_iteration(FgcThread* thread) {
  enum { kFewestPieces = 128 };
  FgcStream* stream = fgc_device_stream(thread);
  if (stream->pieces >= kFewestPieces) fgc_stream_submit(stream);
}

void* fgc_device_status(FgcThread* thread) {
  Device* device = device_of(thread);
  device->uses_status = 1;
  return device->status;
}

void* fgc_device_workspace(FgcThread* thread, int64_t bytes) {
  Device* device = device_of(thread);
  if (!make_room(device, &device->workspace, (double)bytes, "partial sums")) {
    fgc_stream_fail(&device->stream, "the GPU has too little memory for partial sums");
  }
  return device->workspace.data;
}

void* fgc_device_allocate(FgcThread* thread, int64_t bytes) {
  static const int64_t kSmallestChunk = 1 << 20;
  Device* device = device_of(thread);
  bytes = aligned(bytes + 1);
  if (device->chunk_used + bytes > device->chunk->slots[0].capacity) {
    FgcFrame* chunk = extend_on_device(thread, device->chunk);
    if (chunk == NULL ||
        !make_room(device, chunk->slots, (double)(bytes > kSmallestChunk ? bytes : kSmallestChunk), NULL)) {
      return NULL;
    }
    device->chunk = chunk;
    device->chunk_used = 0;
  }
  device->chunk_used += bytes;
  return device->chunk->slots[0].data + device->chunk_used - bytes;
}

/* Only a kernel that was compiled for sm_90 or later waits for the launches before it by itself. */
static void launch(FgcStream* stream, int64_t* words) {
  enum { kFirstThatWaits = 90 };
  const void* kernel = FGC_ADDRESS(words[0]);
  struct cudaFuncAttributes facts;
  if (!FGC_CHECK(stream, cudaFuncGetAttributes, &facts, kernel) ||
      (words[2] > facts.maxDynamicSharedSizeBytes &&
       !FGC_CHECK(stream, cudaFuncSetAttribute, kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, (int)words[2]))) {
    return;
  }
  cudaLaunchAttribute overlap = {.id = cudaLaunchAttributeProgrammaticStreamSerialization,
                                 .val.programmaticStreamSerializationAllowed = 1};
  const cudaLaunchConfig_t shape = {.gridDim = {(unsigned)words[1], 1, 1},
                                    .blockDim = {FGC_BLOCK_THREADS, 1, 1},
                                    .dynamicSmemBytes = words[2],
                                    .stream = stream->handle,
                                    .attrs = &overlap,
                                    .numAttrs = stream->may_overlap && facts.ptxVersion >= kFirstThatWaits};
  void* parameters[] = {words + 3};
  FGC_CHECK(stream, cudaLaunchKernelExC, &shape, kernel, parameters);
}

void fgc_device_launch(FgcThread* thread, const int64_t* words, int64_t count) {
  fgc_stream_add(fgc_device_stream(thread), launch, words, count);
}

static void copy(FgcStream* stream, int64_t* words) {
  FGC_CHECK(stream, cudaMemcpyAsync, FGC_ADDRESS(words[0]), FGC_ADDRESS(words[1]), words[2], cudaMemcpyDeviceToDevice,
            stream->handle);
}

void fgc_device_copy(FgcThread* thread, void* to, const void* from, int64_t bytes) {
  const int64_t words[] = {(intptr_t)to, (intptr_t)from, bytes};
  if (bytes > 0) fgc_stream_add(fgc_device_stream(thread), copy, words, 3);
}

int64_t* fgc_device_fetch(FgcThread* thread, const int64_t* words, int64_t count) {
  Device* device = device_of(thread);
  if (device->uses_status) fgc_stream_download(&device->stream, device->fetched, device->status, sizeof(FgcStatus));
  fgc_stream_download(&device->stream, device->fetched + 1, words, count * (int64_t)sizeof *words);
  return fgc_stream_finish(&device->stream) && device->fetched->error == 0 ? (int64_t*)(device->fetched + 1) : NULL;
}

/* A copy to memory that is not pinned waits inside CUDA, so the wait that can be given up comes first. */
static int download_and_wait(FgcStream* stream, void* to, const void* from, int64_t bytes) {
  fgc_stream_finish(stream);
  fgc_stream_download(stream, to, from, bytes);
  return fgc_stream_finish(stream);
}

void* fgc_device_download(FgcThread* thread, const void* elements, int64_t bytes) {
  FgcStream* stream = fgc_device_stream(thread);
  void* memory = allocate_on_host(thread, bytes);
  if (memory == NULL) fgc_stream_fail(stream, "there is not enough memory");
  return download_and_wait(stream, memory, elements, bytes) ? memory : NULL;
}

static int return_state(Device* device, Argument* argument) {
  void* lender = argument->lender;
  argument->lender = NULL;
  return lender == NULL || download_and_wait(&device->stream, lender, argument->copy.data, argument->bytes);
}

/* The GPU to give back to the caller's thread, or -1. The thread of a later rank is fgc's own, and going back to the
 * first GPU would take memory there. */
static int callers_gpu(const FgcThread* caller) {
  int gpu = -1;
  return caller->rank == 0 && cudaGetDevice(&gpu) == cudaSuccess && gpu != caller->gpu ? gpu : -1;
}

static void restore_gpu(int gpu) {
  if (gpu >= 0) (void)cudaSetDevice(gpu);
}

static int recall(FgcDeviceLink* link, const void* state) {
  Device* device = owner_of(link);
  for (int64_t i = 0; device->is_open && state != NULL && i < device->model->argument_count; ++i) {
    if (device->arguments[i].lender != state) continue;
    const int before = callers_gpu(device->caller);
    FGC_CHECK(&device->stream, cudaSetDevice, device->stream.gpu);
    const int returned = return_state(device, &device->arguments[i]);
    restore_gpu(before);
    return returned ? 0 : FGC_DEVICE_FAULT;
  }
  return 0;
}

static void release_pinned(Device* device, void* memory) {
  if (memory != NULL) FGC_CHECK(&device->stream, cudaFreeHost, memory);
}

static void close_device(FgcDeviceLink* link) {
  Device* device = owner_of(link);
  const int before = callers_gpu(device->caller);
  if (device->stream.handle != NULL) FGC_CHECK(&device->stream, cudaSetDevice, device->stream.gpu);
  for (int64_t i = 0; device->arguments != NULL && i < device->model->argument_count; ++i) {
    release(device, device->arguments[i].copy.data);
  }
  for (int64_t i = 0; device->results != NULL && i < device->model->result_count; ++i) {
    release_pinned(device, device->results[i].data);
  }
  free_device_frames(device, device->frames);
  free_device_frames(device, device->chunks);
  release(device, device->weight_memory);
  release(device, device->status);
  release(device, device->workspace.data);
  release_pinned(device, device->fetched);
  fgc_stream_close(&device->stream);
  restore_gpu(before);
  free(device->weight_offsets);
  free(device->arguments);
  free(device->argument_words);
  free(device->results);
  free(device);
}

static int open_device(Device* device) {
  const FgcDeviceModel* model = device->model;
  FgcStream* stream = &device->stream;
  int64_t words = 1;
  for (int64_t i = 0; i < model->argument_count; ++i) words += 1 + model->arguments[i].rank;
  device->weight_offsets = calloc(model->weight_count + 1, sizeof(int64_t));
  device->arguments = calloc(model->argument_count + 1, sizeof(Argument));
  device->argument_words = calloc(words, sizeof(int64_t));
  device->results = calloc(model->result_count + 1, sizeof(FgcSlot));
  device->frames = new_device_frame(device);
  device->chunks = new_device_frame(device);
  if (!device->weight_offsets || !device->arguments || !device->argument_words || !device->results || !device->frames ||
      !device->chunks) {
    return fgc_stream_fail(stream, "there is not enough memory");
  }
  if (!fgc_stream_open(stream, device->caller->gpu) ||
      !FGC_CHECK(stream, cudaMallocHost, (void**)&device->fetched,
                 sizeof(FgcStatus) + model->table_words * sizeof(int64_t))) {
    return 0;
  }
  *device->fetched = (FgcStatus){.trips_left = -1};
  device->status = fgc_stream_allocate(stream, sizeof(FgcStatus), "scalars");
  int64_t* offsets = device->weight_offsets;
  for (int64_t i = 0; i < model->weight_count; ++i) offsets[i + 1] = offsets[i] + aligned(model->weight_bytes[i]);
  device->weight_memory = fgc_stream_allocate(stream, offsets[model->weight_count] + 1, "the weights");
  for (int64_t i = 0; device->weight_memory != NULL && i < model->weight_count; ++i) {
    fgc_stream_upload(stream, device->weight_memory + offsets[i], device->thread.weights[i], model->weight_bytes[i]);
  }
  return fgc_stream_finish(stream);
}

/* A device that could not be opened is tried again by the next call. */
static Device* find_device(const FgcDeviceModel* model, FgcThread* caller) {
  if (caller->device != NULL && owner_of(caller->device)->is_open) return owner_of(caller->device);
  if (caller->device != NULL) close_device(caller->device);
  Device* device = calloc(1, sizeof(Device));
  caller->device = device != NULL ? &device->link : NULL;
  if (device == NULL) return NULL;
  device->thread = (FgcThread){.count = 1,
                               .weights = caller->weights,
                               .services = &kDeviceServices,
                               .rank = caller->rank,
                               .times = caller->times};
  device->link = (FgcDeviceLink){close_device, recall, device->stream.trouble};
  device->caller = caller;
  device->model = model;
  device->is_open = open_device(device);
  return device->is_open ? device : NULL;
}

static int64_t bytes_of(FgcDevicePort port, const int64_t* words) {
  int64_t bytes = port.element_bytes;
  for (int64_t axis = 0; axis < port.rank; ++axis) bytes *= words[1 + axis];
  return bytes;
}

static int upload_arguments(Device* device, const int64_t* given) {
  const FgcDeviceModel* model = device->model;
  int64_t* words = device->argument_words;
  for (int64_t i = 0; i < model->argument_count; ++i) {
    const FgcDevicePort port = model->arguments[i];
    Argument* argument = &device->arguments[i];
    memcpy(words, given, (1 + port.rank) * sizeof *words);
    if (port.rank > 0 && (argument->lender == NULL || argument->lender != FGC_ADDRESS(*given))) {
      const int is_state = i >= model->argument_count - model->state_count;
      argument->bytes = bytes_of(port, given);
      if (!make_room(device, &argument->copy, (double)argument->bytes, is_state ? "the state" : "an input")) return 0;
      fgc_stream_upload(&device->stream, argument->copy.data, FGC_ADDRESS(*given), argument->bytes);
      argument->lender = is_state ? FGC_ADDRESS(*given) : NULL;
    }
    if (port.rank > 0) *words = (intptr_t)argument->copy.data;
    words += 1 + port.rank;
    given += 1 + port.rank;
  }
  return fgc_stream_submit(&device->stream);
}

static void download_results(Device* device, int64_t* words) {
  for (int64_t i = 0; i < device->model->result_count; words += 1 + device->model->results[i++].rank) {
    if (device->model->results[i].rank == 0) continue;
    const int64_t bytes = bytes_of(device->model->results[i], words);
    FgcSlot* result = &device->results[i];
    if (bytes > result->capacity) {
      fgc_stream_finish(&device->stream);
      release_pinned(device, result->data);
      const int64_t roomy = result->capacity + result->capacity / 2; /* Pinning memory is slow. */
      *result = (FgcSlot){NULL, bytes > roomy ? bytes : roomy};
      if (!FGC_CHECK(&device->stream, cudaMallocHost, (void**)&result->data, result->capacity)) result->capacity = 0;
    }
    fgc_stream_download(&device->stream, result->data, FGC_ADDRESS(*words), bytes);
    *words = (intptr_t)result->data;
  }
}

/* Each copy costs as much as a small kernel, so a status that the last call left unchanged is kept. */
static void reset_status(Device* device) {
  const FgcStatus start = {.trips_left = device->caller->trips_left};
  device->uses_status = 0;
  if (device->stream.trouble[0] == '\0' && memcmp(device->fetched, &start, sizeof start) == 0) return;
  device->stream.trouble[0] = '\0';
  *device->fetched = start;
  fgc_stream_upload(&device->stream, device->status, &start, sizeof start);
}

static int call(const FgcDeviceModel* model, FgcThread* caller, const int64_t* arguments, int64_t* results) {
  Device* device = find_device(model, caller);
  if (device == NULL) return FGC_DEVICE_FAULT;
  FgcStream* stream = &device->stream;
  const cudaError_t chosen = cudaSetDevice(stream->gpu);
  reset_status(device);
  fgc_stream_check(stream, chosen, "cudaSetDevice");
  device->thread.trips_left = caller->trips_left;
  device->thread.depth_left = caller->depth_left;
  device->chunk = device->chunks;
  device->chunk_used = 0;
  if (!upload_arguments(device, arguments)) return FGC_DEVICE_FAULT;

  FGC_MARK_CALL(stream, 0);
  const int error = model->entry(&device->thread, device->frames, device->argument_words, results);
  FGC_MARK_CALL(stream, 1);

  if (error == 0) download_results(device, results);
  for (int64_t i = 0; !caller->keeps_state && i < model->argument_count; ++i) {
    return_state(device, &device->arguments[i]);
  }
  fgc_device_fetch(&device->thread, NULL, 0);
  if (stream->trouble[0] != '\0') return FGC_DEVICE_FAULT;
  /* The host went on past a check that failed on the device, so that one came first. */
  const FgcStatus* status = device->fetched;
  memcpy(caller->details, status->error != 0 ? status->details : device->thread.details, sizeof caller->details);
  return status->error != 0 ? (int)status->error : error;
}

int fgc_device_call(const FgcDeviceModel* model, FgcThread* caller, const int64_t* arguments, int64_t* results) {
  const int before = callers_gpu(caller);
  const int error = call(model, caller, arguments, results);
  restore_gpu(before);
  return error;
}
