// The source of all random values. Each is a hash of the seed, the number of the draw and the element's index, so the
// results do not depend on how the work is divided.
#pragma once

#include "compiler/ops/decomposition.h"

namespace fgc {

// An operator whose rule may make draws.
Operator Drawing(std::string_view name, const char* signature, DecompositionRule rule);

// One draw from the model's generator. An operator of `mint` is given the `seed` and the `offset` of a generator of
// MindSpore's, and those then number the draw, so that equal ones give equal values.
class Draw {
 public:
  explicit Draw(const LoweringCall& call);

  // Further values from the same draw, for a method that needs several for each element. `round` is a scalar.
  Draw Round(Value round) const;

  Value Bits(const Shape& shape) const;
  // Float32, strictly between 0 and 1.
  Value Uniform(const Shape& shape) const;
  Value Normal(const Shape& shape) const;
  // Each of the i64 from `least` up to `end` is as likely.
  Value Integers(const Shape& shape, Value least, Value end) const;
  Value Permutation(Dim length) const;

 private:
  Value key_;
};

// The share of its elements that a dropout keeps, which is all of them outside training.
Checked<double> ReadShareKept(const Call& call);

}  // namespace fgc
