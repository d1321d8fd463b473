// Times a package in turn with the same layers through NVIDIA's libraries, and with a copy.
//
// usage: measure FOLDER PACKAGE
// It prints the end of one row of the table that `run` heads.
#include <algorithm>
#include <cstdio>
#include <filesystem>
#include <fstream>
#include <vector>

#include "tools/dev/device/package.h"
#include "tools/dev/device/peers.cuh"

namespace {

Stopwatch& TheStopwatch() {
  static Stopwatch stopwatch;
  return stopwatch;
}

size_t BytesOf(const FgcTensor& tensor) { return fgc_tensor_bytes(tensor.dtype, tensor.rank, tensor.shape); }

class Package {
 public:
  explicit Package(const std::string& folder)
      : package_(open_package(folder.c_str())),
        api_(package_.api),
        weight_bytes_(std::filesystem::file_size(folder + "/net.weights")),
        results_(api_->result_count) {
    constexpr int64_t kDynamicExtent = 4096;
    for (const FgcPort* port = api_->inputs; port != api_->inputs + api_->input_count; ++port) {
      std::vector<int64_t>& shape = shapes_.emplace_back(port->shape, port->shape + port->rank);
      std::replace(shape.begin(), shape.end(), int64_t{-1}, kDynamicExtent);
      FgcTensor& input = inputs_.emplace_back(FgcTensor{port->dtype, port->rank, shape.data(), nullptr});
      std::vector<char>& elements = elements_.emplace_back(BytesOf(input));
      FillRandomly(elements.data(), elements.size(), port->dtype == FGC_F16);
      input.data = elements.data();
    }
  }

  double Time() {
    FgcError error;
    if (api_->call(package_.instance, inputs_.data(), api_->input_count, results_.data(), api_->result_count, &error)) {
      Fail(error.message);
    }
    return TheStopwatch().Microseconds();
  }

  // The least that a call must read and write.
  double Traffic() const {
    size_t bytes = weight_bytes_;
    for (const FgcTensor& input : inputs_) bytes += BytesOf(input);
    for (const FgcTensor& result : results_) bytes += BytesOf(result);
    return static_cast<double>(bytes);
  }

 private:
  OpenPackage package_;
  const FgcApi* api_;
  size_t weight_bytes_;
  std::vector<std::vector<int64_t>> shapes_;
  std::vector<std::vector<char>> elements_;
  std::vector<FgcTensor> inputs_;
  std::vector<FgcTensor> results_;
};

// The first rounds load kernels and capture graphs.
double WarmMedian(std::vector<double> times) {
  constexpr int kColdRounds = 3;
  std::sort(times.begin() + kColdRounds, times.end());
  return times[(kColdRounds + times.size()) / 2];
}

}  // namespace

// The package calls this around a call's work, which leaves out its transfers.
extern "C" void mark_call(cudaStream_t stream, int is_end) {
  if (is_end) {
    TheStopwatch().Stop(stream);
  } else {
    TheStopwatch().Start(stream);
  }
}

int main(int argc, char** argv) {
  constexpr int kRounds = 18;
  constexpr size_t kCopiedBytes = size_t{256} << 20;
  if (argc != 3) Fail("usage: measure FOLDER PACKAGE");
  const std::string folder = argv[1];
  Stopwatch& stopwatch = TheStopwatch();
  cudaStream_t stream = nullptr;
  REQUIRE(cudaStreamCreate, &stream);
  Package package(argv[2]);
  const Work peer = ReadPeer(folder + "/layers", stream, stopwatch);
  const Work copy = [stream, to = Allocate(kCopiedBytes), from = AllocateRandom(kCopiedBytes, false)] {
    REQUIRE(cudaMemcpyAsync, to, from, kCopiedBytes, cudaMemcpyDeviceToDevice, stream);
  };
  REQUIRE(cudaDeviceSynchronize);

  std::vector<double> own_times, peer_times, copy_times;
  for (int round = 0; round < kRounds; ++round) {
    own_times.push_back(package.Time());
    if (peer) peer_times.push_back(stopwatch.Time(stream, peer));
    copy_times.push_back(stopwatch.Time(stream, copy));
  }
  const double own = WarmMedian(own_times);
  std::printf("%10.1f", own);
  if (peer) {
    std::printf("%12.1f%9.2f", WarmMedian(peer_times), WarmMedian(peer_times) / own);
  } else {
    std::printf("%12s%9s", "-", "-");
  }
  const double bytes_a_microsecond = 2.0 * kCopiedBytes / WarmMedian(copy_times);
  if (std::ifstream(folder + "/memory_bound")) {
    std::printf("%7.0f%% of %.0f GB/s", 100 * package.Traffic() / own / bytes_a_microsecond, bytes_a_microsecond / 1e3);
  }
  std::printf("\n");
}
