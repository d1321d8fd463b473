// An optimizer's state, under MindSpore's names, and its update of all the weights.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "compiler/passes/wrapper.h"
#include "compiler/training/gradients.h"
#include "compiler/training/options.h"

namespace fgc::train {

inline constexpr std::string_view kUpdateCount = "global_step";

// Whether a step changes only those rows of this table, and of the optimizer's state for it, that it looked up.
bool ChangesOnlyRows(const OptimizerOptions& options, std::string_view table);

// State of this shape, in which every element starts as `first`. It is elided if `like` is.
Wrapper::StateVariable& AddStateLike(Wrapper& wrapper, const Wrapper::StateVariable& like, std::string name,
                                     const Type& type, double first);

class Optimizer {
 public:
  struct Weight {
    std::string name;
    Wrapper::StateVariable* variable;
    bool is_table = false;                     // Its gradient comes as rows.
    std::optional<int64_t> centralised_along;  // The gradient loses its mean over all the other axes.
  };

  // Adds the optimizer's state to the wrapper. A step that has several optimizers tells them apart by `suffix`, as in
  // `moments_2.fc.weight`.
  Optimizer(Wrapper& wrapper, const OptimizerOptions& options, std::vector<Weight> weights,
            const std::string& suffix = "");

  Value updates_done() const;
  // Sets the next contents of the weights and the state. The gradients have been clipped.
  void Update(const Gradients& gradients, Value rate);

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
