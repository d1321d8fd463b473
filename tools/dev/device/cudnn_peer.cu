// Layers through cuDNN's fixed-function API, in float16 or in float32 without TF32, as fgc computes by default.
#include <cudnn.h>

#include <algorithm>
#include <cmath>

#include "tools/dev/device/peers.cuh"

namespace {

const float kOne = 1;
const float kZero = 0;
constexpr size_t kWorkspaceBytes = size_t{1} << 30;

void Require(cudnnStatus_t status, const char* call) {
  if (status != CUDNN_STATUS_SUCCESS) Fail(std::string(call) + " failed: " + cudnnGetErrorString(status));
}

cudnnHandle_t Open(cudaStream_t stream) {
  cudnnHandle_t handle = nullptr;
  REQUIRE(cudnnCreate, &handle);
  REQUIRE(cudnnSetStream, handle, stream);
  return handle;
}

cudnnDataType_t TypeOf(const Layer& layer) { return layer.is_half ? CUDNN_DATA_HALF : CUDNN_DATA_FLOAT; }

cudnnTensorDescriptor_t Tensor(cudnnDataType_t type, int batch, int channels, int height = 1, int width = 1,
                               cudnnTensorFormat_t format = CUDNN_TENSOR_NCHW) {
  cudnnTensorDescriptor_t tensor = nullptr;
  REQUIRE(cudnnCreateTensorDescriptor, &tensor);
  REQUIRE(cudnnSetTensor4dDescriptor, tensor, format, type, batch, channels, height, width);
  return tensor;
}

// A square convolution with a bias and a ReLU.
class Convolution {
 public:
  Convolution(cudnnHandle_t handle, const Layer& layer, cudnnTensorFormat_t format, cudnnConvolutionFwdAlgo_t algorithm,
              bool is_fused)
      : handle_(handle), algorithm_(algorithm), is_fused_(is_fused) {
    const std::vector<int>& numbers = layer.numbers;
    const int batch = numbers[0], inputs = numbers[1], side = numbers[2];
    const int outputs = numbers[3], taps = numbers[4], stride = numbers[5];
    input_ = Tensor(TypeOf(layer), batch, inputs, side, side, format);
    output_ = Tensor(TypeOf(layer), batch, outputs, side / stride, side / stride, format);
    bias_ = Tensor(TypeOf(layer), 1, outputs, 1, 1, format);
    REQUIRE(cudnnCreateActivationDescriptor, &activation_);
    REQUIRE(cudnnSetActivationDescriptor, activation_, CUDNN_ACTIVATION_RELU, CUDNN_NOT_PROPAGATE_NAN, 0);
    REQUIRE(cudnnCreateFilterDescriptor, &filter_);
    REQUIRE(cudnnSetFilter4dDescriptor, filter_, TypeOf(layer), format, outputs, inputs, taps, taps);
    REQUIRE(cudnnCreateConvolutionDescriptor, &window_);
    REQUIRE(cudnnSetConvolution2dDescriptor, window_, taps / 2, taps / 2, stride, stride, 1, 1, CUDNN_CROSS_CORRELATION,
            CUDNN_DATA_FLOAT);
    REQUIRE(cudnnSetConvolutionMathType, window_, layer.is_half ? CUDNN_TENSOR_OP_MATH : CUDNN_FMA_MATH);
  }

  bool IsSupported(const Operands& at) const {
    size_t bytes = 0;
    return cudnnGetConvolutionForwardWorkspaceSize(handle_, input_, filter_, window_, output_, algorithm_, &bytes) ==
               CUDNN_STATUS_SUCCESS &&
           bytes <= kWorkspaceBytes && Run(at) == CUDNN_STATUS_SUCCESS;
  }

  cudnnStatus_t Run(const Operands& at) const {
    static void* const workspace = Allocate(kWorkspaceBytes);
    if (is_fused_) {
      return cudnnConvolutionBiasActivationForward(handle_, &kOne, input_, at.input, filter_, at.weights, window_,
                                                   algorithm_, workspace, kWorkspaceBytes, &kZero, output_, at.extra,
                                                   bias_, at.extra, activation_, output_, at.output);
    }
    cudnnStatus_t status = cudnnConvolutionForward(handle_, &kOne, input_, at.input, filter_, at.weights, window_,
                                                   algorithm_, workspace, kWorkspaceBytes, &kZero, output_, at.output);
    if (status == CUDNN_STATUS_SUCCESS) {
      status = cudnnAddTensor(handle_, &kOne, bias_, at.extra, &kOne, output_, at.output);
    }
    if (status == CUDNN_STATUS_SUCCESS) {
      status = cudnnActivationForward(handle_, activation_, &kOne, output_, at.output, &kZero, output_, at.output);
    }
    return status;
  }

 private:
  cudnnHandle_t handle_;
  cudnnConvolutionFwdAlgo_t algorithm_;
  bool is_fused_;
  cudnnTensorDescriptor_t input_;
  cudnnTensorDescriptor_t output_;
  cudnnTensorDescriptor_t bias_;
  cudnnActivationDescriptor_t activation_;
  cudnnFilterDescriptor_t filter_;
  cudnnConvolutionDescriptor_t window_;
};

// cuDNN's own search leaves out the layout and the epilogue, so this one times every way.
Convolution FastestConvolution(cudnnHandle_t handle, const Layer& layer, cudaStream_t stream, Stopwatch& stopwatch) {
  std::vector<Convolution> ways;
  for (const cudnnTensorFormat_t format : {CUDNN_TENSOR_NCHW, CUDNN_TENSOR_NHWC}) {
    ways.emplace_back(handle, layer, format, CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_PRECOMP_GEMM, true);
    for (int algorithm = 0; algorithm < CUDNN_CONVOLUTION_FWD_ALGO_COUNT; ++algorithm) {
      ways.emplace_back(handle, layer, format, static_cast<cudnnConvolutionFwdAlgo_t>(algorithm), false);
    }
  }
  const Convolution* fastest = nullptr;
  double least = INFINITY;
  for (const Convolution& way : ways) {
    if (!way.IsSupported(layer.operands)) continue;
    const Work work = [&] { REQUIRE(way.Run, layer.operands); };
    const double time = std::min(stopwatch.Time(stream, work), stopwatch.Time(stream, work));
    if (time < least) {
      fastest = &way;
      least = time;
    }
  }
  if (fastest == nullptr) Fail("cuDNN has no algorithm for a convolution");
  return *fastest;
}

// This API has no layer norm. A batch norm with a channel for each row does the same work, but for its gains.
Work NormaliseRows(cudnnHandle_t handle, int rows, int columns, const Operands& at) {
  const auto matrix = Tensor(CUDNN_DATA_FLOAT, 1, rows, columns);
  const auto gains = Tensor(CUDNN_DATA_FLOAT, 1, rows);
  return [=] {
    REQUIRE(cudnnBatchNormalizationForwardTraining, handle, CUDNN_BATCHNORM_SPATIAL, &kOne, &kZero, matrix, at.input,
            matrix, at.output, gains, at.extra, at.extra, 1.0, nullptr, nullptr, 1e-5, nullptr, nullptr);
  };
}

Work OverRows(cudnnHandle_t handle, const Layer& layer) {
  const int rows = layer.numbers.at(0), columns = layer.numbers.at(1);
  const auto matrix = Tensor(TypeOf(layer), rows, columns);
  const Operands at = layer.operands;
  if (layer.kind == "layer_norm") return NormaliseRows(handle, rows, columns, at);
  if (layer.kind != "softmax") Fail("there is no layer of the kind " + layer.kind);
  return [=] {
    REQUIRE(cudnnSoftmaxForward, handle, CUDNN_SOFTMAX_ACCURATE, CUDNN_SOFTMAX_MODE_INSTANCE, &kOne, matrix, at.input,
            &kZero, matrix, at.output);
  };
}

}  // namespace

Work CudnnLayer(const Layer& layer, cudaStream_t stream, Stopwatch& stopwatch) {
  static const cudnnHandle_t handle = Open(stream);
  if (layer.kind != "convolution") return OverRows(handle, layer);
  return [way = FastestConvolution(handle, layer, stream, stopwatch), at = layer.operands] { REQUIRE(way.Run, at); };
}
