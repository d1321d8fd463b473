// fgc's own primitive for the gradient of any other. Captured code needs it, because MindSpore's eager backward pass
// runs most of its kernels where nothing can see them.
//
//   %y = Dense(%x, $w, none)
//   %dys = MakeTuple(%dy)
//   %dx_and_dw = Pullback("Dense", (0, 1), %dys, %x, $w, none)
//
// It takes the primitive's name; the positions of the wanted tensors among all those in its operands; a gradient or
// `none` for each of its results; and its operands. It has that primitive's attributes. It computes the primitive
// again, which costs nothing where the first use is in the same graph, and it writes nothing.
#pragma once

#include <string_view>

#include "compiler/ops/operator.h"

namespace fgc {

using OperatorFinder = const Operator* (*)(std::string_view name);

Operator PullbackOperator(OperatorFinder find);

}  // namespace fgc
