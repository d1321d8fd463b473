// A model's layers as calls of cuBLAS and cuDNN. networks.py lists them, one a line, as a kind and its numbers.
#ifndef FGC_DEVICE_PEERS_CUH_
#define FGC_DEVICE_PEERS_CUH_

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "tools/dev/device/gpu.cuh"

// Only the time matters, so a layer does not read the last one's output. It does have weights of its own.
struct Operands {
  void* input;
  void* weights;
  void* extra;  // A bias, or a second operand.
  void* output;
};

struct Layer {
  std::string kind;
  bool is_half;
  std::vector<int> numbers;
  Operands operands;
};

using Work = std::function<void()>;

Work CublasMatmul(const Layer& layer, cudaStream_t stream);
Work CudnnLayer(const Layer& layer, cudaStream_t stream, Stopwatch& stopwatch);

// All the layers in the file. It is empty if there are none, or if one needs a library that is missing.
Work ReadPeer(const std::string& path, cudaStream_t stream, Stopwatch& stopwatch);

#endif  // FGC_DEVICE_PEERS_CUH_
