/* The simulator's cuBLAS: the column-major product that BLAS defines, with its checks of the arguments. */
#include <stdlib.h>
#include <string.h>

#include "backends/cuda/simulator/machine.h"
#include "backends/host/support/fgc_narrow.h"

/* The numbers of NVIDIA's headers. */
enum { CUBLAS_STATUS_SUCCESS = 0, CUBLAS_STATUS_ALLOC_FAILED = 3, CUBLAS_STATUS_INVALID_VALUE = 7 };
enum { CUDA_R_32F = 0, CUDA_R_16F = 2, CUDA_R_16BF = 14 };
enum { CUBLAS_OP_T = 1, CUBLAS_COMPUTE_32F = 68, CUBLAS_COMPUTE_32F_FAST_TF32 = 77, CUBLAS_GEMM_DEFAULT = -1 };
enum { CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION = 16 };

typedef struct Blas {
  cudaStream_t stream;
  void* workspace;
  int math_mode;
} Blas;

typedef struct Matrix {
  const void* elements;
  int type;
  int64_t rows; /* As it is stored. */
  int64_t columns;
  int64_t lead;
  int64_t stride;
  int transposed;
} Matrix;

typedef struct Gemm {
  Matrix a, b, c;
  int64_t depth;
  int64_t batch;
  int is_tf32;
} Gemm;

static const char* cublasGetStatusString(int status) {
  return status == CUBLAS_STATUS_ALLOC_FAILED ? "out of memory" : "an argument is not valid";
}

static int cublasCreate_v2(Blas** handle) {
  *handle = sim_is_capturing() ? NULL : calloc(1, sizeof(Blas));
  return *handle != NULL ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_ALLOC_FAILED;
}

static int cublasDestroy_v2(Blas* handle) {
  free(handle);
  return CUBLAS_STATUS_SUCCESS;
}

static int cublasSetStream_v2(Blas* handle, cudaStream_t stream) {
  *handle = (Blas){stream, NULL, handle->math_mode};
  return CUBLAS_STATUS_SUCCESS;
}

static int cublasSetWorkspace_v2(Blas* handle, void* workspace, size_t bytes) {
  handle->workspace = workspace;
  return bytes > 0 && sim_is_on_device(workspace) && (uintptr_t)workspace % 256 == 0 ? CUBLAS_STATUS_SUCCESS
                                                                                     : CUBLAS_STATUS_INVALID_VALUE;
}

static int cublasSetMathMode(Blas* handle, int mode) {
  handle->math_mode = mode;
  return CUBLAS_STATUS_SUCCESS;
}

static int64_t element_bytes(const Matrix* matrix) { return matrix->type == CUDA_R_32F ? 4 : 2; }

static uint8_t* open_matrix(const Matrix* matrix, int64_t item) {
  const char* first = (const char*)matrix->elements + item * matrix->stride * element_bytes(matrix);
  return sim_open(first, ((matrix->columns - 1) * matrix->lead + matrix->rows) * element_bytes(matrix));
}

/* Of op(matrix). TF32 keeps ten bits of the fraction. */
static float element(const Gemm* gemm, const Matrix* matrix, const uint8_t* memory, int64_t row, int64_t column) {
  const int64_t at = matrix->transposed ? column + row * matrix->lead : row + column * matrix->lead;
  if (matrix->type == CUDA_R_16F) return fgc_from_f16(((const fgc_f16*)memory)[at]);
  if (matrix->type == CUDA_R_16BF) return fgc_from_bf16(((const fgc_bf16*)memory)[at]);
  const union {
    uint32_t bits;
    float value;
  } word = {((const fgc_u32*)memory)[at] & (gemm->is_tf32 ? 0xFFFFE000U : 0xFFFFFFFFU)};
  return word.value;
}

enum { kRun = 64 }; /* Of rows, which the compiler sums in vectors. */

/* Of op(matrix), with its columns one after another, and room for the last run to go past the end. */
static float* widen(const Gemm* gemm, const Matrix* matrix, const uint8_t* memory, int64_t rows, int64_t columns) {
  float* dense = calloc(rows * columns + kRun, sizeof(float));
  for (int64_t i = 0; dense != NULL && i < rows * columns; ++i) {
    dense[i] = element(gemm, matrix, memory, i % rows, i / rows);
  }
  return dense;
}

static void multiply_columns(const Gemm* gemm, const float* a, const float* b, uint8_t* c) {
  const int64_t rows = gemm->c.rows;
  for (int64_t first = 0; first < rows; first += kRun) {
    const int64_t count = rows - first < kRun ? rows - first : kRun;
    for (int64_t column = 0; column < gemm->c.columns; ++column) {
      float sums[kRun] = {0};
      for (int64_t k = 0; k < gemm->depth; ++k) {
        for (int i = 0; i < kRun; ++i) sums[i] += a[k * rows + first + i] * b[column * gemm->depth + k];
      }
      for (int64_t i = 0, at = first + column * gemm->c.lead; i < count; ++i, ++at) {
        if (gemm->c.type == CUDA_R_32F) ((fgc_f32*)c)[at] = sums[i];
        if (gemm->c.type == CUDA_R_16F) ((fgc_f16*)c)[at] = fgc_to_f16(sums[i]);
        if (gemm->c.type == CUDA_R_16BF) ((fgc_bf16*)c)[at] = fgc_to_bf16(sums[i]);
      }
    }
  }
}

static cudaError_t perform_gemm(const void* data) {
  const Gemm* gemm = data;
  for (int64_t item = 0; item < gemm->batch; ++item) {
    const uint8_t* a = open_matrix(&gemm->a, item);
    const uint8_t* b = open_matrix(&gemm->b, item);
    uint8_t* c = open_matrix(&gemm->c, item);
    if (c == NULL || (gemm->depth > 0 && (a == NULL || b == NULL))) {
      return sim_fail(cudaErrorLaunchFailure, "a matrix is not all in device memory");
    }
    float* wide_a = widen(gemm, &gemm->a, a, gemm->c.rows, gemm->depth);
    float* wide_b = widen(gemm, &gemm->b, b, gemm->depth, gemm->c.columns);
    const int has_room = wide_a != NULL && wide_b != NULL;
    if (has_room) multiply_columns(gemm, wide_a, wide_b, c);
    free(wide_a);
    free(wide_b);
    if (!has_room) return sim_fail(cudaErrorLaunchFailure, "there is no room to simulate a product");
  }
  sim_note_multiply_adds(0, gemm->batch * gemm->c.rows * gemm->c.columns * gemm->depth);
  return cudaSuccess;
}

static int is_valid(const Matrix* matrix) {
  return matrix->rows >= 0 && matrix->columns >= 0 && matrix->lead >= matrix->rows && matrix->lead >= 1;
}

static int cublasGemmStridedBatchedEx_64(Blas* handle, int op_a, int op_b, int64_t m, int64_t n, int64_t k,
                                         const void* alpha, const void* a, int type_a, int64_t lead_a,
                                         long long stride_a, const void* b, int type_b, int64_t lead_b,
                                         long long stride_b, const void* beta, void* c, int type_c, int64_t lead_c,
                                         long long stride_c, int64_t batch, int compute, int algorithm) {
  const int turns_a = op_a == CUBLAS_OP_T;
  const int turns_b = op_b == CUBLAS_OP_T;
  const Gemm gemm = {{a, type_a, turns_a ? k : m, turns_a ? m : k, lead_a, stride_a, turns_a},
                     {b, type_b, turns_b ? n : k, turns_b ? k : n, lead_b, stride_b, turns_b},
                     {c, type_c, m, n, lead_c, stride_c, 0},
                     k,
                     batch,
                     compute == CUBLAS_COMPUTE_32F_FAST_TF32};
  /* cuBLAS may otherwise add up the parts of a long sum in the result's type. */
  const int rounds_once = type_c == type_a && handle->math_mode == CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION;
  const int types_fit = type_a == type_b && (type_c == CUDA_R_32F || rounds_once) &&
                        (compute == CUBLAS_COMPUTE_32F || (gemm.is_tf32 && type_a == CUDA_R_32F));
  if (*(const float*)alpha != 1 || *(const float*)beta != 0) return CUBLAS_STATUS_INVALID_VALUE;
  if (!is_valid(&gemm.a) || !is_valid(&gemm.b) || !is_valid(&gemm.c) || !types_fit || batch < 0 ||
      algorithm != CUBLAS_GEMM_DEFAULT || handle->stream == NULL || (sim_is_capturing() && handle->workspace == NULL)) {
    return CUBLAS_STATUS_INVALID_VALUE;
  }
  return sim_enqueue(handle->stream, perform_gemm, &gemm, sizeof gemm) == cudaSuccess ? CUBLAS_STATUS_SUCCESS
                                                                                      : CUBLAS_STATUS_ALLOC_FAILED;
}

/* FGC_SIM_CUBLAS=absent makes a machine without it. */
void* sim_find_in_cublas(const char* name) {
  const char* setting = getenv("FGC_SIM_CUBLAS");
  if (setting != NULL && strcmp(setting, "absent") == 0) return NULL;
#define SIM_OFFER(function) \
  if (strcmp(name, #function) == 0) return (void*)(function)
  SIM_OFFER(cublasCreate_v2);
  SIM_OFFER(cublasDestroy_v2);
  SIM_OFFER(cublasSetStream_v2);
  SIM_OFFER(cublasSetWorkspace_v2);
  SIM_OFFER(cublasSetMathMode);
  SIM_OFFER(cublasGetStatusString);
  SIM_OFFER(cublasGemmStridedBatchedEx_64);
  return NULL;
}
