// All that lies between a step's gradients and its next weights: accumulation, and one optimizer, or the several that
// gradient freezing and Adasum need. A parameter server builds the same for its slice of a weight.
#pragma once

#include <vector>

#include "compiler/training/boost.h"
#include "compiler/training/optimizer.h"

namespace fgc::train {

class Update {
 public:
  // Adds all its state to the wrapper.
  Update(Wrapper& wrapper, const OptimizerOptions& options, std::vector<Optimizer::Weight> weights,
         const BoostPlan& boost);

  Value updates_done() const;
  // Takes each host's gradients. They have been clipped, unless they are accumulated.
  void Apply(const std::vector<Gradients>& gradients, Value rate);

 private:
  using StateVariable = Wrapper::StateVariable;

  struct Sum {
    StateVariable* gradient = nullptr;
    StateVariable* lookups = nullptr;  // Of each row, if the optimizer is lazy.
  };
  struct Host {
    std::vector<Optimizer> variants;
    std::vector<Sum> sums;  // For each weight, if gradients are accumulated.
  };

  // The positions of the weights that a variant trains.
  Ints TrainedBy(int64_t variant) const;
  void AddSums(Host& host, const std::string& suffix);
  void Accumulate(const std::vector<Gradients>& gradients);
  std::vector<Gradients> TakeMeans();
  void Learn(const std::vector<Gradients>& gradients, Value rate);
  void LearnOnHost(Host& host, const Gradients& gradients, Value rate);

  Wrapper& wrapper_;
  const OptimizerOptions& options_;
  std::vector<Optimizer::Weight> weights_;
  const BoostPlan& boost_;
  std::vector<Host> hosts_;
  StateVariable* updates_ = nullptr;  // If there are several optimizers. Each of them counts only its own.
  StateVariable* summed_ = nullptr;
};

}  // namespace fgc::train
