// Loops for iterative algorithms, on top of the builder's.
#pragma once

#include <vector>

#include "compiler/math/complex.h"

namespace fgc {

// Runs `body(iteration, carried)` until `goes_on(carried)` is false, and at most `most` times. Gives what was last
// carried, in the types of `initial`.
Values While(Value most, const Values& initial, absl::FunctionRef<Value(const Values&)> goes_on,
             absl::FunctionRef<Values(Value, const Values&)> body);

// Builder::For and While on tensors that may be complex. One that starts real must stay real.
using Tensors = std::vector<Complex>;
Tensors For(Value count, const Tensors& initial, absl::FunctionRef<Tensors(Value, const Tensors&)> body);
Tensors While(Value most, const Tensors& initial, absl::FunctionRef<Value(const Tensors&)> goes_on,
              absl::FunctionRef<Tensors(Value, const Tensors&)> body);

}  // namespace fgc
