// The passes that finish a training step. A step is one module, which takes a batch and a learning rate, updates its
// state, and gives the results that StepResult lists. So the scheduler and the engines know nothing of training.
#pragma once

#include <cstdint>
#include <set>
#include <string>
#include <vector>

#include "compiler/ir/module.h"
#include "compiler/training/boost.h"
#include "compiler/training/options.h"
#include "compiler/training/transposed_weights.h"
#include "compiler/training/weight_groups.h"

namespace fgc::train {

// The step's results, all of rank 0. After them, each weight that it trains on parameter servers has two: the ids of
// some rows, which may repeat or lie outside it, and those rows' gradients.
enum StepResult : uint8_t { kLoss, kRate, kLossScale, kOverflow, kStepResults };

// How a step takes its learning rate, after its batch.
enum class RateInput : uint8_t {
  kOne,
  kListed,  // A vector of rates, and the number of the update that the first is for.
};

struct StepOptions {
  OptimizerOptions optimizer;
  LossScaleOptions loss_scale{.kind = LossScaleOptions::Kind::kNone};  // A kind other than none needs `first` too.
  RateInput rates = RateInput::kListed;
  std::set<std::string> served;  // The weights that lie on parameter servers, which update them.
  BoostPlan boost;
};

// What Differentiate gave for the result of ExposeRows. Its results are the loss, the ids and the rows of each lookup,
// the gradient of each lookup's rows, and the gradient of each other weight.
struct Differentiated {
  Module module;
  std::vector<std::string> tables;  // Of each lookup.
  std::vector<std::string> others;
};

// Adds the optimizer's update, with loss scaling, clipping and accumulation. The trained weights become state, beside
// the optimizer's own. With plain `sgd`,
//   weight $w = f32[2](...)
//   func @main(%x: f32[2], %seed: f32[]) : f32[], f32[2] { ... return %loss, %dw }
// becomes
//   state $w = f32[2](...)
//   state $global_step = i32[1](0)
//   func @main(%x: f32[2], %learning_rate: f32[], %w: f32[2], %global_step: i32[1]) {
//     ...
//     return %loss, %learning_rate, 1, false, sub(%w, mul(%learning_rate, %dw)), add(%global_step, 1)
//   }
Module AddOptimizer(const Differentiated& gradient, const Module& loss, const WeightGroups& groups,
                    const TransposedWeights& transposed, const StepOptions& options);

// The same update for some rows of one weight, which a parameter server or a cache holds. The entry takes the distinct
// ids of some of them, how often each was looked up, their gradients and the learning rate, and has no results. If
// `rows` is elided, so is all the state that has an element or a row for each of its rows.
Module BuildRowUpdate(const NamedTensor& rows, const OptimizerOptions& options);

// The weights whose gradients the step gives, in order.
std::vector<std::string> PushedWeights(const WeightGroups& groups, const std::set<std::string>& served);

// Gives an export of a whole step, which has an optimizer of its own, the inputs and results of one that fgc builds.
//   func @main(%x: f32[2], %w: f32[2]) { ... return %loss, %next_w }
// becomes
//   func @main(%x: f32[2], %rates: f32[?], %first_update: i64[], %w: f32[2]) { ... return %loss, %rate, 1, false,
//   %next_w }
Module AdaptWholeStep(const Module& loss);

}  // namespace fgc::train
