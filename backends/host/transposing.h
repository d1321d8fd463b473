// A copy that reads along one axis and writes along another, with whole vectors on both sides.
#pragma once

#include <optional>

#include "backends/host/loop_nest.h"

namespace fgc::host {

// An outer axis along which the value's elements lie in memory, when they do not along the inner loop.
std::optional<size_t> FindAxisToTranspose(LoopNest& nest, const Index& extents, const InnerLoop& inner,
                                          absl::FunctionRef<Accesses(const Index&)> probe);

// Reads a square of vectors along `axis`, turns it in registers, and writes it along the inner loop.
void EmitTransposing(LoopNest& nest, const Index& extents, InnerLoop written, size_t axis,
                     absl::FunctionRef<Expr(const Index&)> get, absl::FunctionRef<void(const Index&, Expr)> store);

}  // namespace fgc::host
