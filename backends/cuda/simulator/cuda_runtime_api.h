/* The part of CUDA's runtime that fgc calls, as the simulator provides it. */
#ifndef FGC_SIMULATED_RUNTIME_API_H_
#define FGC_SIMULATED_RUNTIME_API_H_

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(hidden)

/* NOLINTBEGIN: the names are NVIDIA's. */
typedef enum cudaError {
  cudaSuccess,
  cudaErrorInvalidValue,
  cudaErrorMemoryAllocation,
  cudaErrorInsufficientDriver,
  cudaErrorStubLibrary,
  cudaErrorNoDevice,
  cudaErrorLaunchFailure,
  cudaErrorNotReady,
} cudaError_t;

enum cudaMemcpyKind { cudaMemcpyHostToDevice = 1, cudaMemcpyDeviceToHost, cudaMemcpyDeviceToDevice };
enum cudaFuncAttribute { cudaFuncAttributeMaxDynamicSharedMemorySize };
enum cudaStreamCaptureMode { cudaStreamCaptureModeThreadLocal };
enum { cudaStreamNonBlocking = 1, cudaEventRecordDefault = 0, cudaEventRecordExternal = 1, CUDART_VERSION = 13000 };

typedef struct dim3 {
  unsigned x, y, z;
} dim3;

/* Each is a list of work. */
typedef struct SimList* cudaStream_t;
typedef struct SimList* cudaGraph_t;
typedef struct SimList* cudaGraphExec_t;
typedef struct SimEvent* cudaEvent_t;

struct cudaFuncAttributes {
  int ptxVersion;
  int maxDynamicSharedSizeBytes;
};

typedef struct cudaLaunchAttribute {
  enum { cudaLaunchAttributeProgrammaticStreamSerialization } id;
  union {
    int programmaticStreamSerializationAllowed;
  } val;
} cudaLaunchAttribute;

typedef struct cudaLaunchConfig_t {
  dim3 gridDim, blockDim;
  size_t dynamicSmemBytes;
  cudaStream_t stream;
  cudaLaunchAttribute* attrs;
  unsigned numAttrs;
} cudaLaunchConfig_t;

const char* cudaGetErrorString(cudaError_t error);
cudaError_t cudaGetLastError(void);
cudaError_t cudaGetDeviceCount(int* count);
cudaError_t cudaDriverGetVersion(int* version);
cudaError_t cudaGetDevice(int* device);
cudaError_t cudaSetDevice(int device);
cudaError_t cudaMemGetInfo(size_t* spare, size_t* total);
cudaError_t cudaMalloc(void** memory, size_t bytes);
cudaError_t cudaFree(void* memory);
cudaError_t cudaMallocHost(void** memory, size_t bytes);
cudaError_t cudaFreeHost(void* memory);
cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned flags);
cudaError_t cudaStreamDestroy(cudaStream_t stream);
cudaError_t cudaStreamQuery(cudaStream_t stream);
cudaError_t cudaStreamSynchronize(cudaStream_t stream);
cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, enum cudaMemcpyKind kind, cudaStream_t stream);
cudaError_t cudaFuncSetAttribute(const void* kernel, enum cudaFuncAttribute attribute, int value);
cudaError_t cudaFuncGetAttributes(struct cudaFuncAttributes* attributes, const void* kernel);
cudaError_t cudaLaunchKernelExC(const cudaLaunchConfig_t* config, const void* kernel, void** parameters);
cudaError_t cudaStreamBeginCapture(cudaStream_t stream, enum cudaStreamCaptureMode mode);
cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph);
cudaError_t cudaGraphInstantiate(cudaGraphExec_t* instance, cudaGraph_t graph, unsigned long long flags);
cudaError_t cudaGraphLaunch(cudaGraphExec_t instance, cudaStream_t stream);
cudaError_t cudaGraphDestroy(cudaGraph_t graph);
cudaError_t cudaGraphExecDestroy(cudaGraphExec_t instance);
cudaError_t cudaEventCreate(cudaEvent_t* event);
cudaError_t cudaEventDestroy(cudaEvent_t event);
cudaError_t cudaEventRecordWithFlags(cudaEvent_t event, cudaStream_t stream, unsigned flags);
cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t start, cudaEvent_t stop);

/* What was counted between an event and the one before it. */
const struct FgcKernelCounts* sim_counts_before(cudaEvent_t event);
/* In place of dlsym. */
void* sim_find_in_cublas(const char* name);

/* What a kernel's name stands for. */
typedef struct SimKernel {
  const char* name;
  void (*function)(const void* parameter);
  size_t parameter_bytes;
  size_t shared_limit; /* If it has asked for more than the usual. */
} SimKernel;

/* For the thread that is running. */
extern dim3 threadIdx, blockIdx, gridDim;
extern uint8_t* fgc_shared_memory;
void __syncthreads(void);
/* Gives what each lane of the warp passed. */
const uint64_t* sim_exchange(uint64_t bits);
uint8_t* fgc_reach(uint8_t* address, int64_t bytes, int alignment);

/* Ends the kernel. */
__attribute__((noreturn)) void sim_abandon(const char* cause);
void sim_await_earlier_launches(void);

void sim_read(void* value, const void* address, int bytes, int alignment);
void sim_write(void* address, const void* value, int bytes, int alignment);
/* From NULL, it copies zeros. */
void sim_start_copy(void* to, const void* from, int bytes);
void sim_commit_copies(void);
void sim_wait_for_copies(int unfinished_groups);

typedef enum SimElement { SIM_F16, SIM_BF16, SIM_TF32, SIM_U8, SIM_I8 } SimElement;
void sim_ldmatrix(uint32_t* registers, const void* row, int count, int transposes);
void sim_mma(void* sums, const uint32_t* a, const uint32_t* b, SimElement of_a, SimElement of_b);
void sim_start_wgmma(void* sums, uint64_t a, uint64_t b, int columns, SimElement of_a, SimElement of_b);
void sim_wait_for_wgmma(void);

float sim_from_f16(uint16_t bits);
uint16_t sim_to_f16(float value);
float sim_from_bf16(uint16_t bits);
uint16_t sim_to_bf16(float value);
/* NOLINTEND */

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif /* FGC_SIMULATED_RUNTIME_API_H_ */
