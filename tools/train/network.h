// The user's model, from which a forward pass is made for each size of batch.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "analysis/sharding/options.h"
#include "compiler/passes/mixed_precision.h"
#include "compiler/training/batch_flow.h"
#include "compiler/training/intent.h"
#include "tools/driver/inputs.h"
#include "tools/driver/source.h"

namespace fgc::train {

enum class ForwardMode : uint8_t {
  kAsExported,
  kInference,  // Dropout is off, and batch norms use their running statistics.
};

class Network {
 public:
  Network(Module graph, PrecisionOptions precision, sharding::Options shard = {}, std::set<std::string> served = {})
      : graph_(std::move(graph)),
        precision_(std::move(precision)),
        shard_(std::move(shard)),
        served_(std::move(served)) {
    StopMarkedGradients(graph_);
  }

  std::vector<Input> inputs() const { return AsPairs(InputsOf(graph_)); }
  TrainingIntent intent() const { return IntentOf(graph_); }
  const Module& graph() const { return graph_; }
  // The weights that lie on parameter servers. The graph has only their types.
  const std::set<std::string>& served() const { return served_; }
  const std::string& path() const { return graph_.path; }

  // A core module that keeps its composites, for inputs of these types' shapes.
  // If it is sharded, its strategies must suit a full batch, and are cut down to fit a short one.
  Checked<Module> Forward(const std::vector<Type>& types, ForwardMode mode, bool is_full_batch = false) const;
  // Where the examples go, in inputs of these types that hold `room` of them.
  Checked<BatchFlow> Trace(const std::vector<Type>& types, ForwardMode mode, int64_t room) const;
  // The same network for a batch of `room` rows, of which those after the first `examples` repeat them. Its batch
  // statistics leave the repeats out.
  Network ForFilledBatch(const BatchFlow& flow, int64_t examples, int64_t room) const;
  // The same network for a batch of `examples`, if only its Reshapes and slices hold the size `room`.
  std::optional<Network> ForShortBatch(const BatchFlow& flow, int64_t examples, int64_t room) const;
  // Whether a constant of the graph may have been made from an extent of this size, as `x.shape[0]` is in an export.
  bool MayHoldExtent(int64_t extent) const;
  // Whether it multiplies or divides by what may be the count of a sum across the batch, as a variance does.
  bool MayHoldCount(const BatchFlow& flow, int64_t room) const;
  // All the weights in the file's order, with those of `state` in place of the file's own. A served one is elided,
  // unless `state` has it.
  NamedTensors Weights(const NamedTensors& state = {}) const;

 private:
  Checked<Analysis> Typed(const std::vector<Type>& types, ForwardMode mode) const;

  Module graph_;
  PrecisionOptions precision_;
  sharding::Options shard_;
  std::set<std::string> served_;
};

}  // namespace fgc::train
