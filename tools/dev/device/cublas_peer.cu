#include <cublas_v2.h>

#include "tools/dev/device/peers.cuh"

namespace {

void Require(cublasStatus_t status, const char* call) {
  if (status != CUBLAS_STATUS_SUCCESS) Fail(std::string(call) + " failed: " + cublasGetStatusString(status));
}

cublasHandle_t Open(cudaStream_t stream) {
  constexpr size_t kWorkspaceBytes = 32 << 20;
  cublasHandle_t handle = nullptr;
  REQUIRE(cublasCreate, &handle);
  REQUIRE(cublasSetStream, handle, stream);
  REQUIRE(cublasSetWorkspace, handle, Allocate(kWorkspaceBytes), kWorkspaceBytes);
  return handle;
}

}  // namespace

// cuBLAS reads a row-major matrix as its transpose, so the operands change places.
Work CublasMatmul(const Layer& layer, cudaStream_t stream) {
  static const cublasHandle_t handle = Open(stream);
  static const float kOne = 1;
  static const float kZero = 0;
  const int batch = layer.numbers.at(0);
  const int rows = layer.numbers.at(1);
  const int columns = layer.numbers.at(2);
  const int depth = layer.numbers.at(3);
  const bool is_transposed = layer.numbers.at(4) != 0;
  const cudaDataType type = layer.is_half ? CUDA_R_16F : CUDA_R_32F;
  const Operands at = layer.operands;
  const void* rhs = at.weights != nullptr ? at.weights : at.extra;
  return [=] {
    REQUIRE(cublasGemmStridedBatchedEx, handle, is_transposed ? CUBLAS_OP_T : CUBLAS_OP_N, CUBLAS_OP_N, columns, rows,
            depth, &kOne, rhs, type, is_transposed ? depth : columns, columns * depth, at.input, type, depth,
            rows * depth, &kZero, at.output, type, columns, rows * columns, batch, CUBLAS_COMPUTE_32F,
            CUBLAS_GEMM_DEFAULT);
  };
}
