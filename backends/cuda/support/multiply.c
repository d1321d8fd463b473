/* Large GEMMs, by cuBLAS. It is loaded when one first comes, so a program needs neither its headers nor the library. */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "backends/cuda/support/device.h"
#include "backends/cuda/support/stream.h"

/* From cublas_api.h and library_types.h. */
enum { kRealF32 = 0, kRealF16 = 2, kRealBf16 = 14, kComputeF32 = 68, kComputeTf32 = 77 };
enum { kDefaultAlgorithm = -1, kNoNarrowSums = 16 };

typedef struct Library {
  void* handle;    /* NULL if there is no cuBLAS. */
  void* workspace; /* Its own, or cuBLAS would allocate while a graph is captured. */
  int (*create)(void** handle);
  int (*destroy)(void* handle);
  int (*set_stream)(void* handle, cudaStream_t stream);
  int (*set_workspace)(void* handle, void* workspace, size_t bytes);
  int (*set_math_mode)(void* handle, int mode);
  const char* (*describe)(int status);
  int (*gemm)(void* handle, int turns_a, int turns_b, int64_t m, int64_t n, int64_t k, const void* alpha, const void* a,
              int type_a, int64_t lead_a, long long stride_a, const void* b, int type_b, int64_t lead_b,
              long long stride_b, const void* beta, void* c, int type_c, int64_t lead_c, long long stride_c,
              int64_t batch, int compute, int algorithm);
} Library;

static Library* library_of(const FgcStream* stream) { return stream->extensions[FGC_CUBLAS].state; }

static int check_cublas(FgcStream* stream, int status) {
  return status == 0 || fgc_stream_fail(stream, "cuBLAS failed: %s", library_of(stream)->describe(status));
}

/* There is no one left to hear of a failure. */
static void close_library(FgcStream* stream) {
  Library* library = library_of(stream);
  if (library->handle != NULL) (void)library->destroy(library->handle);
  if (library->workspace != NULL) (void)cudaFree(library->workspace);
  free(library);
}

static int find_function(void* place, const char* name) {
#ifdef FGC_SIMULATED_RUNTIME_API_H_
  void* function = sim_find_in_cublas(name);
#else
  char file[32];
  (void)snprintf(file, sizeof file, "libcublas.so.%d", CUDART_VERSION / 1000);
  void* library = dlopen(file, RTLD_NOW | RTLD_LOCAL);
  void* function = library != NULL ? dlsym(library, name) : NULL;
#endif
  memcpy(place, (const void*)&function, sizeof function);
  return function != NULL;
}

static void open_library(FgcStream* stream, Library* library) {
  enum { kWorkspaceBytes = 32 << 20 };
  if (!find_function((void*)&library->create, "cublasCreate_v2") ||
      !find_function((void*)&library->destroy, "cublasDestroy_v2") ||
      !find_function((void*)&library->set_stream, "cublasSetStream_v2") ||
      !find_function((void*)&library->set_workspace, "cublasSetWorkspace_v2") ||
      !find_function((void*)&library->set_math_mode, "cublasSetMathMode") ||
      !find_function((void*)&library->describe, "cublasGetStatusString") ||
      !find_function((void*)&library->gemm, "cublasGemmStridedBatchedEx_64")) {
    return;
  }
  library->workspace = fgc_stream_allocate(stream, kWorkspaceBytes, "cuBLAS");
  /* Setting the stream forgets the workspace, so it comes first. */
  (void)(library->workspace != NULL && check_cublas(stream, library->create(&library->handle)) &&
         check_cublas(stream, library->set_stream(library->handle, stream->handle)) &&
         check_cublas(stream, library->set_workspace(library->handle, library->workspace, kWorkspaceBytes)) &&
         check_cublas(stream, library->set_math_mode(library->handle, kNoNarrowSums)));
}

uint8_t fgc_device_has_library(FgcThread* thread) {
  FgcStream* stream = fgc_device_stream(thread);
  if (library_of(stream) == NULL) {
    Library* library = calloc(1, sizeof(Library));
    if (library == NULL) return fgc_stream_fail(stream, "there is not enough memory");
    stream->extensions[FGC_CUBLAS] = (FgcExtension){.state = library, .close = close_library};
    open_library(stream, library);
  }
  return library_of(stream)->handle != NULL;
}

static int element_type(int64_t precision) {
  if (precision == FGC_OF_F16) return kRealF16;
  return precision == FGC_OF_BF16 ? kRealBf16 : kRealF32;
}

static int64_t at_least_one(int64_t stride) { return stride > 0 ? stride : 1; }

/* cuBLAS reads a row-major matrix as its transpose, so it is asked for the transposed product, B'A'. */
static void multiply(FgcStream* stream, int64_t* words) {
  static const float kOne = 1;
  static const float kZero = 0;
  FgcGemm p;
  memcpy(&p, words, sizeof p);
  if (p.batch == 0 || p.rows == 0 || p.columns == 0) return;
  const Library* library = library_of(stream);
  const int type = element_type(p.precision);
  check_cublas(stream,
               library->gemm(library->handle, (int)p.rhs.by_columns, (int)p.lhs.by_columns, p.columns, p.rows, p.depth,
                             &kOne, FGC_ADDRESS(p.rhs.elements), type, at_least_one(p.rhs.line_stride),
                             p.rhs.batch_stride, FGC_ADDRESS(p.lhs.elements), type, at_least_one(p.lhs.line_stride),
                             p.lhs.batch_stride, &kZero, FGC_ADDRESS(p.result.elements),
                             element_type(p.result_precision), p.result.line_stride, p.result.batch_stride, p.batch,
                             p.precision == FGC_OF_TF32 ? kComputeTf32 : kComputeF32, kDefaultAlgorithm));
}

void fgc_device_multiply(FgcThread* thread, const int64_t* words) {
  fgc_stream_add(fgc_device_stream(thread), multiply, words, sizeof(FgcGemm) / sizeof *words);
}
