/* The simulator's streams and graphs, with the limits and the rules of capture that NVIDIA documents. */
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "backends/cuda/simulator/machine.h"

typedef struct Work {
  struct Work* next;
  cudaError_t (*perform)(const void* data);
  size_t bytes;
  _Alignas(16) char data[];
} Work;

typedef struct SimList {
  Work* first;
  Work* last;
  size_t bytes;
  cudaError_t error;        /* A kernel's fault stays with its stream. */
  struct SimList* captured; /* Where work goes instead. */
  int gpu;
  int is_stuck;
} SimList;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static _Thread_local char reason[200];
static _Thread_local int captures;
static _Thread_local int current_gpu;

cudaError_t sim_fail(cudaError_t error, const char* format, ...) {
  va_list values;
  va_start(values, format);
  (void)vsnprintf(reason, sizeof reason, format, values);
  va_end(values);
  return error;
}

static cudaError_t refuse(const char* why) { return sim_fail(cudaErrorInvalidValue, "%s", why); }
static cudaError_t refuse_in_capture(void) { return refuse("this is not allowed while a graph is captured"); }

int sim_is_capturing(void) { return captures > 0; }
const char* cudaGetErrorString(cudaError_t error) { return error == cudaSuccess ? "no error" : reason; }
cudaError_t cudaGetLastError(void) { return cudaSuccess; }

cudaError_t cudaDriverGetVersion(int* version) {
  *version = CUDART_VERSION;
  return cudaSuccess;
}

cudaError_t cudaGetDeviceCount(int* count) {
  const char* given = getenv("FGC_SIM_GPUS");
  *count = given != NULL ? (int)strtol(given, NULL, 10) : INT32_MAX;
  return *count > 0 ? cudaSuccess : cudaErrorNoDevice;
}

cudaError_t cudaGetDevice(int* device) {
  *device = current_gpu;
  return cudaSuccess;
}

cudaError_t cudaSetDevice(int device) {
  int count = 0;
  if (cudaGetDeviceCount(&count) != cudaSuccess || device < 0 || device >= count) {
    return refuse("there is no such device");
  }
  current_gpu = device;
  return cudaSuccess;
}

cudaError_t cudaMalloc(void** memory, size_t bytes) {
  if (captures > 0) return refuse_in_capture();
  pthread_mutex_lock(&lock);
  const cudaError_t error = sim_allocate(memory, bytes);
  pthread_mutex_unlock(&lock);
  return error;
}

cudaError_t cudaFree(void* memory) {
  if (captures > 0) return refuse_in_capture();
  pthread_mutex_lock(&lock);
  const cudaError_t error = memory != NULL ? sim_release(memory) : cudaSuccess;
  pthread_mutex_unlock(&lock);
  return error;
}

cudaError_t cudaMallocHost(void** memory, size_t bytes) {
  *memory = malloc(bytes);
  return *memory != NULL ? cudaSuccess : sim_fail(cudaErrorMemoryAllocation, "out of memory");
}

cudaError_t cudaFreeHost(void* memory) {
  free(memory);
  return cudaSuccess;
}

static cudaError_t new_list(SimList** list) {
  *list = calloc(1, sizeof(SimList));
  return *list != NULL ? cudaSuccess : sim_fail(cudaErrorMemoryAllocation, "out of memory");
}

static void empty_list(SimList* list) {
  for (Work* next = NULL; list->first != NULL; list->first = next) {
    next = list->first->next;
    free(list->first);
  }
  list->last = NULL;
  list->bytes = 0;
}

static cudaError_t free_list(SimList* list) {
  empty_list(list);
  free(list);
  return cudaSuccess;
}

static cudaError_t append(SimList* list, cudaError_t (*perform)(const void*), const void* data, size_t bytes) {
  Work* work = malloc(sizeof(Work) + bytes);
  if (work == NULL) return sim_fail(cudaErrorMemoryAllocation, "out of memory");
  *work = (Work){NULL, perform, bytes};
  memcpy(work->data, data, bytes);
  *(list->last != NULL ? &list->last->next : &list->first) = work;
  list->last = work;
  list->bytes += sizeof(Work) + bytes;
  return cudaSuccess;
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned flags) {
  const cudaError_t error =
      flags == cudaStreamNonBlocking ? new_list(stream) : refuse("the stream would wait for the default one");
  if (error == cudaSuccess) (*stream)->gpu = current_gpu;
  return error;
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) { return free_list(stream); }
cudaError_t cudaGraphDestroy(cudaGraph_t graph) { return free_list(graph); }
cudaError_t cudaGraphExecDestroy(cudaGraphExec_t instance) { return free_list(instance); }

void sim_set_stuck(cudaStream_t stream, int is_stuck) { stream->is_stuck = is_stuck; }
int sim_is_stuck(cudaStream_t stream) { return stream->is_stuck; }

cudaError_t cudaStreamQuery(cudaStream_t stream) {
  return stream->is_stuck ? cudaErrorNotReady : cudaStreamSynchronize(stream);
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  if (captures > 0) return refuse_in_capture();
  if (stream->is_stuck) {
    (void)fputs("cuda-sim: on a GPU this wait would never end, since a collective's peer has left\n", stderr);
    abort();
  }
  pthread_mutex_lock(&lock);
  for (const Work* work = stream->first; work != NULL && stream->error == cudaSuccess; work = work->next) {
    stream->error = work->perform(work->data);
    sim_close_all();
  }
  pthread_mutex_unlock(&lock);
  empty_list(stream);
  return stream->error;
}

cudaError_t sim_enqueue(cudaStream_t stream, cudaError_t (*work)(const void* data), const void* data, size_t bytes) {
  enum { kMostWaiting = 16 << 20 };
  if (stream->gpu != current_gpu) return refuse("the stream belongs to another GPU than the thread's");
  if (stream->captured != NULL) return append(stream->captured, work, data, bytes);
  if (stream->bytes > kMostWaiting) (void)cudaStreamQuery(stream);
  if (stream->error != cudaSuccess) return stream->error;
  return append(stream, work, data, bytes);
}

typedef struct Copy {
  void* to;
  const void* from;
  size_t bytes;
} Copy;

/* Even the host's bytes are read only now, since CUDA does not promise to have taken them sooner. */
static cudaError_t perform_copy(const void* data) {
  const Copy* copy = data;
  void* to = sim_is_on_device(copy->to) ? sim_open(copy->to, (int64_t)copy->bytes) : copy->to;
  const void* from = sim_is_on_device(copy->from) ? sim_open(copy->from, (int64_t)copy->bytes) : copy->from;
  if (to == NULL || from == NULL) return refuse("a copy reached outside its allocation");
  memcpy(to, from, copy->bytes);
  return cudaSuccess;
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, enum cudaMemcpyKind kind, cudaStream_t stream) {
  if (sim_is_on_device(to) != (kind != cudaMemcpyDeviceToHost) ||
      sim_is_on_device(from) != (kind != cudaMemcpyHostToDevice)) {
    return refuse("the addresses do not fit the direction of the copy");
  }
  if (kind != cudaMemcpyDeviceToDevice && stream->captured != NULL) return refuse_in_capture();
  const Copy copy = {to, from, bytes};
  return sim_enqueue(stream, perform_copy, &copy, sizeof copy);
}

typedef struct Launch {
  const SimKernel* kernel;
  unsigned blocks;
  unsigned threads;
  size_t shared_bytes;
  int overlaps;
  _Alignas(8) char parameter[];
} Launch;

static cudaError_t perform_launch(const void* data) {
  const Launch* launch = data;
  return sim_run_grid(launch->kernel, launch->parameter, launch->blocks, launch->threads, launch->shared_bytes,
                      launch->overlaps);
}

cudaError_t cudaFuncSetAttribute(const void* kernel, enum cudaFuncAttribute attribute, int value) {
  enum { kMostShared = 99 << 10 }; /* On sm_86, which has the least of those that packages run on. */
  if (attribute != cudaFuncAttributeMaxDynamicSharedMemorySize || value > kMostShared) {
    return refuse("a block cannot have so much shared memory");
  }
  ((SimKernel*)kernel)->shared_limit = value;
  return cudaSuccess;
}

cudaError_t cudaFuncGetAttributes(struct cudaFuncAttributes* attributes, const void* kernel) {
  enum { kUsualShared = 48 << 10 };
  const size_t limit = ((const SimKernel*)kernel)->shared_limit;
  *attributes = (struct cudaFuncAttributes){90, limit > 0 ? (int)limit : kUsualShared};
  return cudaSuccess;
}

cudaError_t cudaLaunchKernelExC(const cudaLaunchConfig_t* config, const void* kernel, void** parameters) {
  enum { kMostParameterBytes = 32764 };
  const dim3 grid = config->gridDim;
  const dim3 block = config->blockDim;
  const size_t bytes = ((const SimKernel*)kernel)->parameter_bytes;
  struct cudaFuncAttributes attributes;
  (void)cudaFuncGetAttributes(&attributes, kernel);
  if (grid.x == 0 || grid.x > INT32_MAX || block.x == 0 || block.x > SIM_MOST_THREADS) {
    return refuse("the grid or the block is empty or too large");
  }
  if (grid.y * grid.z * block.y * block.z != 1 || block.x % SIM_WARP_LANES != 0) {
    return refuse("the simulator runs whole warps in one dimension");
  }
  if (config->dynamicSmemBytes > (size_t)attributes.maxDynamicSharedSizeBytes) {
    return refuse("the kernel has not asked for so much shared memory");
  }
  if (bytes > kMostParameterBytes) return refuse("the kernel has too many arguments");
  Launch* launch = malloc(sizeof(Launch) + bytes);
  if (launch == NULL) return sim_fail(cudaErrorMemoryAllocation, "out of memory");
  *launch = (Launch){kernel, grid.x, block.x, config->dynamicSmemBytes, config->numAttrs > 0};
  memcpy(launch->parameter, parameters[0], bytes);
  const cudaError_t error = sim_enqueue(config->stream, perform_launch, launch, sizeof(Launch) + bytes);
  free(launch);
  return error;
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, enum cudaStreamCaptureMode mode) {
  if (stream->captured != NULL || mode != cudaStreamCaptureModeThreadLocal) return refuse_in_capture();
  const cudaError_t error = new_list(&stream->captured);
  captures += error == cudaSuccess;
  return error;
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph) {
  if (stream->captured == NULL) return refuse("the stream is not being captured");
  *graph = stream->captured;
  stream->captured = NULL;
  --captures;
  return cudaSuccess;
}

cudaError_t cudaGraphInstantiate(cudaGraphExec_t* instance, cudaGraph_t graph, unsigned long long flags) {
  cudaError_t error = flags == 0 ? new_list(instance) : refuse("the simulator knows no such flag");
  for (const Work* work = graph->first; work != NULL && error == cudaSuccess; work = work->next) {
    error = append(*instance, work->perform, work->data, work->bytes);
  }
  return error;
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t instance, cudaStream_t stream) {
  cudaError_t error = cudaSuccess;
  for (const Work* work = instance->first; work != NULL && error == cudaSuccess; work = work->next) {
    error = sim_enqueue(stream, work->perform, work->data, work->bytes);
  }
  return error;
}
