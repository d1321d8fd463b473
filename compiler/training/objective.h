// Losses and metrics: passes that wrap a forward pass in the computation of how good its first result is.
//
// They need a first result that is a float. The new entry takes a batch of the data, and passes the model's state on.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "compiler/base/diagnostic.h"
#include "compiler/ir/module.h"
#include "compiler/training/options.h"

namespace fgc::train {

// A batch that is compiled for `room` examples, of which only the first `examples` count. The rest are padding.
struct BatchSize {
  int64_t examples = 0;
  int64_t room = 0;
};

// The batches that a loss is built for.
struct BatchSpec {
  // One for each of the model's inputs, in the data's own dtype. Then the labels, unless the model gives its own loss.
  std::vector<Input> columns;
  BatchSize size;
  // The labels of the whole data set, if they are known. They are checked here once, and not on every step.
  std::optional<Tensor> all_labels;
  std::string path;  // Of the data, for errors.
};

struct LossOptions {
  Loss kind = Loss::kOutput;
  std::optional<int64_t> class_axis;
  Notify notify = [](const std::string&) {};
};

// The new entry gives the mean loss of the batch. With `mse`,
//   func @main(%x: f32[2]) : f32[2] { ... return %y }
// becomes
//   func @main(%x: f32[2], %label: f32[2]) : f32[] {
//     ...
//     %d = sub(%y, %label)
//     return div(reduce(mul(%d, %d)) {with = "add"}, 2)
//   }
Checked<Module> AddLoss(const Module& forward, const BatchSpec& batch, const LossOptions& loss);

// The new entry gives a sum and a count for each metric, so that the caller can average over many batches. For the loss
// above, it would end in
//   return reduce(mul(%d, %d)) {with = "add"}, 2
Checked<Module> AddMetrics(const Module& forward, const BatchSpec& batch, const LossOptions& loss,
                           std::span<const Metric> metrics);

// Whether the results depend on the random generator.
bool DrawsRandomNumbers(const Module& module);

}  // namespace fgc::train
