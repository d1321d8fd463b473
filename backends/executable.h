// What every engine offers: a model that is ready to be called.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "backends/runtime/fgc_runtime.h"
#include "compiler/base/diagnostic.h"
#include "compiler/base/limits.h"
#include "compiler/base/tensor.h"
#include "compiler/ir/collective.h"
#include "compiler/ir/module.h"

namespace fgc {

struct RunOptions {
  int threads = 0;  // 0 takes the cores that the process may use.
  int64_t max_trips = limits::kDefaultIterations;
  // Hears what the model prints: each value goes between two of the texts.
  std::function<void(std::span<const std::string> texts, std::span<const Tensor> values)> print;
  // For one rank of several: does a collective, and fills in its results.
  std::function<Checked<>(const Collective&, std::span<const Tensor> operands, std::span<Tensor> results)> exchange;
  // Fails if another rank has. Only a GPU asks, since a transport on the host notices by itself.
  std::function<Checked<>()> check_peers;
  int64_t rank = 0;
  int64_t gpu = 0;
};

struct KernelTime {
  std::string description;
  std::string layer;
  int64_t flops = 0;      // Of one launch, where the shapes are fixed.
  std::string functions;  // On a GPU: the names of what is launched, as NVIDIA's profilers show them.
  int64_t launches = 0;
  double seconds = 0;
  FgcKernelCounts counts{};  // On the simulator, of all those launches.
};

class Executable {
 public:
  Executable() = default;
  Executable(const Executable&) = delete;
  Executable& operator=(const Executable&) = delete;
  virtual ~Executable() = default;

  // The inputs must fit the entry's parameters. The call overwrites `state`, which nothing else may share, and leaves
  // it undefined if it fails.
  virtual Checked<> Call(std::span<const Tensor> inputs, std::span<NamedTensor> state = {}) = 0;
  // One call on each list of inputs, for a model whose results are all of rank 0. It appends them to `results`, and
  // ends early at an error or once `stop` is set.
  virtual Checked<> CallEach(std::span<const std::vector<Tensor>> calls, std::span<NamedTensor> state,
                             const volatile int& stop, std::vector<double>& results) {
    for (size_t call = 0; call < calls.size() && stop == 0; ++call) {
      FGC_TRY(Call(calls[call], state));
      for (const Tensor& result : Results()) results.push_back(result.Real(0));
    }
    return {};
  }
  // From now on, calls may leave the state on a GPU or in the ranks' shards. The caller must then use RecallState on
  // any of it that it wants to read, write or free.
  virtual void KeepState() {}
  virtual Checked<> RecallState(std::span<NamedTensor> /*state*/) { return {}; }
  // Of the last call, which must have succeeded. They are good until the next one, and while its inputs live.
  virtual std::vector<Tensor> Results() const = 0;
  // Only a package keeps its weights itself.
  virtual NamedTensors OwnWeights() const { return {}; }
  // The time in each kernel since the last time this was asked, if the model was compiled for profiling.
  virtual std::vector<KernelTime> TakeProfile() { return {}; }
};

struct Model {
  std::vector<Input> inputs;
  Interface interface;
  std::unique_ptr<Executable> executable;
  Diagnostics notes;  // From when it was compiled, so that a warm start gives them too.
};

}  // namespace fgc
