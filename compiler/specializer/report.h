// Turns what the specializer found into diagnostics.
#pragma once

#include <optional>

#include "compiler/base/diagnostic.h"
#include "compiler/ir/typed_graph.h"
#include "compiler/specializer/trace.h"

namespace fgc {

// One diagnostic for each primitive that fgc lacks.
Diagnostics UnsupportedPrimitives(const Module& module);

// Two values that meet at `where` and cannot be joined.
Diagnostic Clash(const TypedGraph& graph, const Abstract& a, const Abstract& b, Origin where);

// Whether a new block is one version too many, and if so the cycle and the argument that keep making them.
std::optional<Diagnostic> FindRunaway(const TypedGraph& graph, const Traces& traces, BlockId newest);

// Adds the faults of the live blocks, errors first, once the analysis has ended.
void Report(const TypedGraph& graph, const Traces& traces, bool cross_check, Diagnostics& diagnostics);

}  // namespace fgc
