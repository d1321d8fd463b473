// An epoch's batches as calls of compiled programs: one for the full batches, and one for a last short one.
#pragma once

#include <memory>

#include "absl/functional/function_ref.h"
#include "compiler/training/objective.h"
#include "tools/driver/model.h"
#include "tools/train/dataset.h"
#include "tools/train/network.h"

namespace fgc::train {

// Compiles a module that may still have composites. The caller keeps the state, and gives it to each call.
using Compile = absl::FunctionRef<Checked<std::unique_ptr<Executable>>(const Module&)>;

class Epoch {
 public:
  // The step as it is compiled for one size of batch.
  struct Variant {
    BatchSize size;
    std::shared_ptr<const Network> adapted;  // Null if the network serves as it is.
    std::unique_ptr<Executable> executable;
  };

  // Builds the module to run around a forward pass: a training step, or the metrics.
  using Build = absl::FunctionRef<Checked<Module>(const Module& forward, BatchSize size)>;

  // `may_pad` says that `build` can leave examples out of its results.
  static Checked<Epoch> Create(const Network& network, Dataset data, ForwardMode mode, bool may_pad, Build build,
                               Compile compile, const Notify& notify);

  const Dataset& data() const { return data_; }
  int64_t steps() const { return full_steps_ + (last_.executable != nullptr ? 1 : 0); }
  // How many steps, from this one on, have the same variant.
  int64_t StepsAlike(int64_t step) const { return std::max<int64_t>(full_steps_ - step, 1); }
  const Variant& VariantFor(int64_t step) const { return step < full_steps_ ? full_ : last_; }
  // `order` lists all the examples, or is empty for their own order.
  Ints ExamplesFor(int64_t step, const Ints& order) const;
  // The first contents of the state, which both variants share. The caller may move them away.
  NamedTensors& first_state() { return first_state_; }

 private:
  Dataset data_;
  int64_t full_steps_ = 0;
  Variant full_;
  Variant last_;
  NamedTensors first_state_;
};

}  // namespace fgc::train
