#include <algorithm>
#include <fstream>
#include <iterator>
#include <sstream>

#include "tools/dev/device/peers.cuh"

namespace {

// A line is the kind, whether it is in float16, the bytes of its largest tensor and of its weights, and the kind's own
// numbers.
std::vector<Layer> ReadLayers(const std::string& path) {
  std::ifstream file(path);
  if (!file) Fail("cannot read " + path);
  std::vector<Layer> layers;
  size_t largest = 0;
  bool halves = false;
  for (std::string line; std::getline(file, line);) {
    std::istringstream words(line);
    Layer layer{};
    size_t tensor_bytes = 0;
    size_t weight_bytes = 0;
    words >> layer.kind >> layer.is_half >> tensor_bytes >> weight_bytes;
    layer.numbers.assign(std::istream_iterator<int>(words), {});
    halves = layer.is_half;
    if (weight_bytes > 0) layer.operands.weights = AllocateRandom(weight_bytes, halves);
    largest = std::max(largest, tensor_bytes);
    layers.push_back(layer);
  }
  if (layers.empty()) return layers;
  void* input = AllocateRandom(largest, halves);
  void* extra = AllocateRandom(largest, halves);
  void* output = Allocate(largest);
  for (Layer& layer : layers) layer.operands = {input, layer.operands.weights, extra, output};
  REQUIRE(cudaDeviceSynchronize);
  return layers;
}

// fgc replays its launches as a graph, so the libraries get to as well.
Work AsGraph(const Work& work, cudaStream_t stream) {
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t replay = nullptr;
  work();
  REQUIRE(cudaStreamBeginCapture, stream, cudaStreamCaptureModeRelaxed);
  work();
  REQUIRE(cudaStreamEndCapture, stream, &graph);
  REQUIRE(cudaGraphInstantiate, &replay, graph, 0);
  return [=] { REQUIRE(cudaGraphLaunch, replay, stream); };
}

Work LibraryCall([[maybe_unused]] const Layer& layer, [[maybe_unused]] cudaStream_t stream,
                 [[maybe_unused]] Stopwatch& stopwatch) {
#ifdef HAS_CUBLAS
  if (layer.kind == "matmul") return CublasMatmul(layer, stream);
#endif
#ifdef HAS_CUDNN
  if (layer.kind != "matmul") return CudnnLayer(layer, stream, stopwatch);
#endif
  return {};
}

}  // namespace

Work ReadPeer(const std::string& path, cudaStream_t stream, Stopwatch& stopwatch) {
  constexpr size_t kFewestReplayed = 3;
  std::vector<Work> calls;
  for (const Layer& layer : ReadLayers(path)) {
    calls.push_back(LibraryCall(layer, stream, stopwatch));
    if (!calls.back()) return {};
  }
  if (calls.empty()) return {};
  const Work all = [calls] {
    for (const Work& call : calls) call();
  };
  return calls.size() < kFewestReplayed ? all : AsGraph(all, stream);
}
