/* The simulator's cuBLAS: the column-major product that BLAS defines, with its checks of the arguments. */
#include <cublas_v2.h>
#include <stdlib.h>

#include "backends/cuda/simulator/machine.h"
#include "backends/host/support/fgc_narrow.h"

float sim_from_f16(uint16_t bits) { return fgc_from_f16(bits); }
uint16_t sim_to_f16(float value) { return fgc_to_f16(value); }
float sim_from_bf16(uint16_t bits) { return fgc_from_bf16(bits); }
uint16_t sim_to_bf16(float value) { return fgc_to_bf16(value); }

struct SimBlas {
  cudaStream_t stream;
  void* workspace;
};

typedef struct Matrix {
  const void* elements;
  cudaDataType type;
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
  float alpha, beta;
  int is_tf32;
} Gemm;

const char* cublasGetStatusString(cublasStatus_t status) {
  return status == CUBLAS_STATUS_ALLOC_FAILED ? "out of memory" : "an argument is not valid";
}

cublasStatus_t cublasCreate(cublasHandle_t* handle) {
  *handle = sim_is_capturing() ? NULL : calloc(1, sizeof(struct SimBlas));
  return *handle != NULL ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_ALLOC_FAILED;
}

cublasStatus_t cublasDestroy(cublasHandle_t handle) {
  free(handle);
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetStream(cublasHandle_t handle, cudaStream_t stream) {
  *handle = (struct SimBlas){stream, NULL};
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetWorkspace(cublasHandle_t handle, void* workspace, size_t bytes) {
  handle->workspace = workspace;
  return bytes > 0 && sim_is_on_device(workspace) && (uintptr_t)workspace % 256 == 0 ? CUBLAS_STATUS_SUCCESS
                                                                                     : CUBLAS_STATUS_INVALID_VALUE;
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

static cudaError_t perform_gemm(const void* data) {
  const Gemm* gemm = data;
  for (int64_t item = 0; item < gemm->batch; ++item) {
    const uint8_t* a = open_matrix(&gemm->a, item);
    const uint8_t* b = open_matrix(&gemm->b, item);
    fgc_f32* c = (fgc_f32*)open_matrix(&gemm->c, item);
    if (c == NULL || (gemm->depth > 0 && (a == NULL || b == NULL))) {
      return sim_fail(cudaErrorLaunchFailure, "a matrix is not all in device memory");
    }
    for (int64_t column = 0; column < gemm->c.columns; ++column) {
      for (int64_t row = 0; row < gemm->c.rows; ++row) {
        float sum = 0;
        for (int64_t k = 0; k < gemm->depth; ++k) {
          sum += element(gemm, &gemm->a, a, row, k) * element(gemm, &gemm->b, b, k, column);
        }
        fgc_f32* result = c + row + column * gemm->c.lead;
        *result = gemm->alpha * sum + (gemm->beta != 0 ? gemm->beta * *result : 0);
      }
    }
  }
  return cudaSuccess;
}

static int is_valid(const Matrix* matrix) {
  return matrix->rows >= 0 && matrix->columns >= 0 && matrix->lead >= matrix->rows && matrix->lead >= 1;
}

cublasStatus_t cublasGemmStridedBatchedEx_64(cublasHandle_t handle, cublasOperation_t op_a, cublasOperation_t op_b,
                                             int64_t m, int64_t n, int64_t k, const void* alpha, const void* a,
                                             cudaDataType type_a, int64_t lead_a, long long stride_a, const void* b,
                                             cudaDataType type_b, int64_t lead_b, long long stride_b, const void* beta,
                                             void* c, cudaDataType type_c, int64_t lead_c, long long stride_c,
                                             int64_t batch, cublasComputeType_t compute, cublasGemmAlgo_t algorithm) {
  const int turns_a = op_a == CUBLAS_OP_T;
  const int turns_b = op_b == CUBLAS_OP_T;
  const Gemm gemm = {{a, type_a, turns_a ? k : m, turns_a ? m : k, lead_a, stride_a, turns_a},
                     {b, type_b, turns_b ? n : k, turns_b ? k : n, lead_b, stride_b, turns_b},
                     {c, type_c, m, n, lead_c, stride_c, 0},
                     k,
                     batch,
                     *(const float*)alpha,
                     *(const float*)beta,
                     compute == CUBLAS_COMPUTE_32F_FAST_TF32};
  const int types_fit = type_a == type_b && type_c == CUDA_R_32F && (type_a == CUDA_R_32F || !gemm.is_tf32);
  if (!is_valid(&gemm.a) || !is_valid(&gemm.b) || !is_valid(&gemm.c) || !types_fit || batch < 0 ||
      algorithm != CUBLAS_GEMM_DEFAULT || handle->stream == NULL || (sim_is_capturing() && handle->workspace == NULL)) {
    return CUBLAS_STATUS_INVALID_VALUE;
  }
  return sim_enqueue(handle->stream, perform_gemm, &gemm, sizeof gemm) == cudaSuccess ? CUBLAS_STATUS_SUCCESS
                                                                                      : CUBLAS_STATUS_ALLOC_FAILED;
}
