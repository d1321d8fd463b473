// What a model costs, by layer.
#pragma once

#include <string>
#include <vector>

#include "analysis/lint/dataflow.h"

namespace fgc::cost {

// A loop counts as one iteration, both arms of a branch count, and an extent that is not known counts as 1.
struct Cost {
  std::string layer;
  int64_t nodes = 0;
  int64_t weights = 0;  // Bytes.
  int64_t flops = 0;
  int64_t memory = 0;  // The most bytes of activations that are alive during one of its nodes, with no fusion.
};

struct Costs {
  std::vector<Cost> layers;  // In the order in which they run.
  Cost total;
  bool exact = true;  // There are no unknown extents, branches or loops.
};

Costs Measure(const lint::Dataflow& flow, const Module& core);

// Each budget is NAME=AMOUNT, where NAME is a field of Cost, and AMOUNT may end in k, M, G or T, or Ki, Mi, Gi or Ti.
Checked<> CheckSpelling(const std::string& budget);
Diagnostics CheckBudgets(const Costs& costs, const std::vector<std::string>& budgets, const std::string& path);

// Such as "25.6 M".
std::string Amount(int64_t count);

}  // namespace fgc::cost
