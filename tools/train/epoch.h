// An epoch's batches as calls of compiled programs: one for the full batches, and one for a last short one.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "absl/functional/function_ref.h"
#include "tools/train/network.h"
#include "tools/train/objective.h"

namespace fgc::train {

// Without composites, simplified and verified.
Module ForEngines(const Module& module);
// The state of a module, with its first contents, is the caller's to keep.
Checked<std::unique_ptr<Executable>> Compile(const Module& module, const ModelOptions& options);

class Epoch {
 public:
  struct Program {
    BatchSize size;
    std::shared_ptr<const Network> adapted;  // Null if the network serves as it is.
    std::unique_ptr<Executable> executable;
  };

  // Gives the module for a forward pass.
  using Build = absl::FunctionRef<Checked<Module>(const Module& forward, BatchSize size)>;

  // `may_pad` says that `build` can leave examples out of its results.
  static Checked<Epoch> Create(const Network& network, Dataset data, Mode mode, bool may_pad, Build build,
                               const ModelOptions& options, const Notify& notify);

  const Dataset& data() const { return data_; }
  int64_t steps() const { return full_steps_ + (last_.executable != nullptr ? 1 : 0); }
  // The steps from this one on that have the same program.
  int64_t StepsAlike(int64_t step) const { return std::max<int64_t>(full_steps_ - step, 1); }
  const Program& ProgramFor(int64_t step) const { return step < full_steps_ ? full_ : last_; }
  // `order` lists all the examples, or is empty for their own order.
  Ints ExamplesFor(int64_t step, const Ints& order) const;
  // The programs' state, as the module had it. It is there to be moved.
  NamedTensors& first_state() { return first_state_; }

 private:
  Dataset data_;
  int64_t full_steps_ = 0;
  Program full_;
  Program last_;
  NamedTensors first_state_;
};

}  // namespace fgc::train
