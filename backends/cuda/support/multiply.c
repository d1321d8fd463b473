/* Large GEMMs, by cuBLAS. Only a program that has one links this. */
#include <cublas_v2.h>
#include <stdlib.h>
#include <string.h>

#include "backends/cuda/support/device.h"
#include "backends/cuda/support/stream.h"

typedef struct Library {
  cublasHandle_t handle;
  void* workspace; /* Its own, or cuBLAS would allocate while a graph is captured. */
} Library;

static int check_cublas(FgcStream* stream, cublasStatus_t status, const char* call) {
  return status == CUBLAS_STATUS_SUCCESS ||
         fgc_stream_fail(stream, "%s failed: %s", call, cublasGetStatusString(status));
}

#define FGC_CHECK_CUBLAS(stream, function, ...) check_cublas(stream, function(__VA_ARGS__), #function)

/* There is no one left to hear of a failure. */
static void close_library(void* opened) {
  Library* library = opened;
  if (library->handle != NULL) (void)cublasDestroy(library->handle);
  (void)cudaFree(library->workspace);
  free(library);
}

static int open_library(FgcStream* stream) {
  enum { kWorkspaceBytes = 32 << 20 };
  Library* library = calloc(1, sizeof(Library));
  if (library == NULL) return fgc_stream_fail(stream, "there is not enough memory");
  library->workspace = fgc_stream_allocate(stream, kWorkspaceBytes, "cuBLAS");
  /* Setting the stream forgets the workspace, so it comes first. */
  if (library->workspace == NULL || !FGC_CHECK_CUBLAS(stream, cublasCreate, &library->handle) ||
      !FGC_CHECK_CUBLAS(stream, cublasSetStream, library->handle, stream->handle) ||
      !FGC_CHECK_CUBLAS(stream, cublasSetWorkspace, library->handle, library->workspace, kWorkspaceBytes)) {
    close_library(library);
    return 0;
  }
  stream->cublas = (FgcLibrary){library, close_library};
  return 1;
}

static cudaDataType operand_type(int64_t precision) {
  if (precision == FGC_OF_F16) return CUDA_R_16F;
  return precision == FGC_OF_BF16 ? CUDA_R_16BF : CUDA_R_32F;
}

static int64_t at_least_one(int64_t stride) { return stride > 0 ? stride : 1; }

/* cuBLAS reads a row-major matrix as its transpose, so it is asked for the transposed product, B'A'. */
static void multiply(FgcStream* stream, int64_t* words) {
  static const float kOne = 1;
  static const float kZero = 0;
  FgcGemm p;
  memcpy(&p, words, sizeof p);
  if (p.batch == 0 || p.rows == 0 || p.columns == 0) return;
  const cudaDataType type = operand_type(p.precision);
  FGC_CHECK_CUBLAS(stream, cublasGemmStridedBatchedEx_64, ((Library*)stream->cublas.state)->handle,
                   p.rhs.by_columns ? CUBLAS_OP_T : CUBLAS_OP_N, p.lhs.by_columns ? CUBLAS_OP_T : CUBLAS_OP_N,
                   p.columns, p.rows, p.depth, &kOne, FGC_ADDRESS(p.rhs.elements), type,
                   at_least_one(p.rhs.line_stride), p.rhs.batch_stride, FGC_ADDRESS(p.lhs.elements), type,
                   at_least_one(p.lhs.line_stride), p.lhs.batch_stride, &kZero, FGC_ADDRESS(p.result), CUDA_R_32F,
                   p.columns, p.rows * p.columns, p.batch,
                   p.precision == FGC_OF_TF32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT);
}

void fgc_device_multiply(FgcThread* thread, const int64_t* words) {
  FgcStream* stream = fgc_device_stream(thread);
  if (stream->cublas.state != NULL || open_library(stream)) {
    fgc_stream_add(stream, multiply, words, sizeof(FgcGemm) / sizeof *words);
  }
}
