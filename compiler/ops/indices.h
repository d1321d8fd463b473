// The ways in which primitives name elements, checked and put in the core's terms. Gathers and scatters share them.
#pragma once

#include "compiler/ops/lowering.h"

namespace fgc {

// `indices` has the rank of `shape`, and stands in for each element's own position along `axis`. Gives flat indices.
Checked<Value> ReadElementIndices(const Lowering& call, const Shape& shape);

// The last axis of `indices` holds a place in the leading axes of `shape`.
struct PointIndices {
  Value flat;  // Into those axes, merged.
  int64_t depth;
};
Checked<PointIndices> ReadPointIndices(const Lowering& call, const Shape& shape);

}  // namespace fgc
