// The update rule of each optimizer, in core ops. `fgc train` and MindSpore's dense and sparse primitives share them.
#pragma once

#include <string_view>

#include "compiler/ir/builder.h"

namespace fgc::optimizers {

// What a rule reads and writes to update one weight. It gives each argument in the weight's shape and working dtype, by
// the name that the primitive's signature has for it.
class WeightUpdate {
 public:
  virtual ~WeightUpdate() = default;

  virtual Value operator[](std::string_view name) const = 0;
  virtual bool Has(std::string_view name) const = 0;
  virtual Checked<bool> Flag(std::string_view name) const = 0;
  // Sets the next contents of a running statistic, and returns `next`.
  virtual Value Set(std::string_view name, Value next) = 0;

  // Updates an exponential moving average, whose rate is the argument `decay`, and returns it.
  Value Track(std::string_view name, std::string_view decay, Value sample);
};

// Each gives what is subtracted from the weight.
using Rule = Checked<Value> (*)(WeightUpdate&);
Checked<Value> Descent(WeightUpdate& s);
Checked<Value> Sgd(WeightUpdate& s);
Checked<Value> Momentum(WeightUpdate& s);
Checked<Value> Adam(WeightUpdate& s);
Checked<Value> AdamWeightDecay(WeightUpdate& s);
Checked<Value> AdamW(WeightUpdate& s);
Checked<Value> AdaMax(WeightUpdate& s);
Checked<Value> Lamb(WeightUpdate& s);
Checked<Value> Adadelta(WeightUpdate& s);
Checked<Value> Adagrad(WeightUpdate& s);
Checked<Value> RmsProp(WeightUpdate& s);
Checked<Value> ProximalAdagrad(WeightUpdate& s);
Checked<Value> Ftrl(WeightUpdate& s);
Checked<Value> KerasMomentum(WeightUpdate& s);
Checked<Value> ProximalDescent(WeightUpdate& s);
Checked<Value> AdagradDualAveraging(WeightUpdate& s);
Checked<Value> AddSign(WeightUpdate& s);
Checked<Value> PowerSign(WeightUpdate& s);

}  // namespace fgc::optimizers
