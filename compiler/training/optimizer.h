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
    Wrapper::StateVariable* variable;
  };

  // Adds the optimizer's state to the wrapper.
  Optimizer(Wrapper& wrapper, const OptimizerOptions& options, std::vector<Weight> weights);

  Value updates_done() const;
  // Sets the next contents of the weights and the state.
  void Update(Values gradients, Value rate);

 private:
  using VariablesByName = std::map<std::string_view, Wrapper::StateVariable*>;

  Builder& b_;
  const OptimizerOptions& options_;
  std::vector<Weight> weights_;
  std::vector<VariablesByName> slots_;  // For each weight, by the name that the rule has for them.
  VariablesByName powers_;
  Wrapper::StateVariable* updates_ = nullptr;
};

}  // namespace fgc::train
