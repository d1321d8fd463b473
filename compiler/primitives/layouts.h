// Lets a rule that was written for batches of channels-first images take the other layouts too. It wraps the rule in
// transposes or reshapes, which the builder folds away.
#pragma once

#include "compiler/ops/decomposition.h"

namespace fgc {

// Whether the primitive's `format` is NHWC.
Checked<bool> IsChannelsLast(const Call& call);
// The argument `shape`, with its channels first.
template <typename T>
Checked<std::vector<T>> WithChannelsFirst(const Call& call, const std::vector<T>& shape) {
  return FGC_TRY(IsChannelsLast(call)) && shape.size() == 4 ? Pick(shape, {0, 3, 1, 2}) : shape;
}

// In NHWC every operand and result of rank 4 has its channels last, and so has a filter.
DecompositionRule InEitherFormat(DecompositionRule rule);
// The operands at these positions, and the results, may all lack the first of their `rank` axes.
DecompositionRule WithOptionalBatch(int rank, Ints positions, DecompositionRule rule);

}  // namespace fgc
