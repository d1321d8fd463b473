// The rules of the optimizers that `fgc train` and MindSpore's dense and sparse primitives share.
#pragma once

#include <string_view>

#include "compiler/ir/builder.h"

namespace fgc::optimizers {

// One step for one weight. It gives each argument in the weight's shape and working dtype, by the name that the
// primitive's signature has for it.
class Step {
 public:
  virtual ~Step() = default;

  virtual Value operator[](std::string_view name) const = 0;
  virtual bool Has(std::string_view name) const = 0;
  virtual Checked<bool> Flag(std::string_view name) const = 0;
  // Gives `next` back.
  virtual Value Set(std::string_view name, Value next) = 0;

  // Moves a running mean towards the sample.
  Value Track(std::string_view name, std::string_view decay, Value sample) {
    return Set(name, (*this)[name] + (sample - (*this)[name]) * (1 - (*this)[decay]));
  }
};

// Each gives what is subtracted from the weight.
using Rule = Checked<Value> (*)(Step&);
Checked<Value> Descent(Step& s);
Checked<Value> Sgd(Step& s);
Checked<Value> Momentum(Step& s);
Checked<Value> Adam(Step& s);
Checked<Value> AdamWeightDecay(Step& s);
Checked<Value> Adagrad(Step& s);
Checked<Value> RmsProp(Step& s);
Checked<Value> ProximalAdagrad(Step& s);
Checked<Value> Ftrl(Step& s);

}  // namespace fgc::optimizers
