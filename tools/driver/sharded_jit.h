// A graph of `fgc.jit` that runs on several ranks. Its weights belong to Python, which has them whole. So a call is
// given those that have changed since the last one, and gives back those that it changes.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "analysis/sharding/plan.h"
#include "tools/driver/jit.h"
#include "tools/driver/lockstep.h"
#include "tools/driver/model.h"

namespace fgc {

Checked<> RequireShardable(const JitGraph& graph);

class ShardedJit {
 public:
  using Weights = std::map<size_t, Tensor>;  // By position in `weights()`.

  struct Facts {
    std::string structure;                // Of the result, in JSON.
    std::vector<Ints> written_constants;  // As in JitProgram.
    sharding::ShardingPlan plan;          // Without its module.
  };

  struct Outcome {
    std::vector<Tensor> results;  // They are good until the next call.
    Weights weights;
  };

  // `earlier` is the plan of a phase that shares the weights. `options.job` must be that of the calls' lockstep.
  static std::optional<ShardedJit> Compile(const std::string& path, const ModelOptions& options,
                                           const sharding::ShardingPlan* earlier, Diagnostics& diagnostics);

  // For a module that is compiled in another way. `compile` gets it with all its weights as state, but for the `remote`
  // ones.
  static Checked<ShardedJit> Of(Module module, Facts facts, const std::set<std::string>& remote,
                                absl::FunctionRef<Checked<Model>(const Module&)> compile);

  const Facts& facts() const { return facts_; }
  const Model& model() const { return model_; }
  // The types of all that it reads, with the random generator. The first `written()` are written too.
  const NamedTensors& weights() const { return weights_; }
  size_t written() const { return written_; }

  // Makes the processes of a job agree before a call. Each has only its own rows of the inputs at the positions in
  // `shards`, and gets them whole. The first one's weights win: `changed` gains any that this one has otherwise, and
  // those are returned.
  Checked<Weights> Agree(Lockstep& lockstep, std::span<Tensor> inputs, const Ints& shards, Weights& changed);
  // The first call, and one after a failure, must be given all the weights.
  Checked<Outcome> Call(std::span<const Tensor> inputs, const Weights& changed);
  // The same for the inputs of several calls, end to end. Its one result has a row for each, of their scalar results.
  Checked<Outcome> CallEach(std::span<const Tensor> inputs, const Weights& changed);

 private:
  Checked<> Accept(const Weights& changed);
  Checked<Outcome> WithWritten(std::vector<Tensor> results);
  Checked<Tensor> Recall(size_t which);

  Facts facts_;
  Model model_;
  std::string hash_;
  NamedTensors weights_;
  size_t written_ = 0;
  // As the program has them: halves that it only reads are in float32, and a split one may be only a shard.
  NamedTensors state_;
  std::vector<size_t> places_;  // Of each weight, in the state.
};

}  // namespace fgc
