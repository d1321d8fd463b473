// An optimizer's state, under MindSpore's names, and its update of all the weights.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "compiler/passes/wrapper.h"
#include "compiler/training/options.h"

namespace fgc::train {

inline constexpr std::string_view kUpdateCount = "global_step";

class Optimizer {
 public:
  struct Weight {
    std::string name;
    Wrapper::Cell* cell;
  };

  // Adds the optimizer's state to the wrapper.
  Optimizer(Wrapper& wrapper, const OptimizerOptions& options, std::vector<Weight> weights);

  Value updates_done() const;
  // Sets the next contents of the weights and the state.
  void Update(Values gradients, Value rate);

 private:
  using Cells = std::map<std::string_view, Wrapper::Cell*>;

  Builder& b_;
  const OptimizerOptions& options_;
  std::vector<Weight> weights_;
  std::vector<Cells> slots_;  // For each weight, by the name that the rule has for them.
  Cells powers_;
  Wrapper::Cell* updates_ = nullptr;
};

}  // namespace fgc::train
