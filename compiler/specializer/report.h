// Turns what the specializer found into diagnostics.
#pragma once

#include <optional>

#include "compiler/base/diagnostic.h"
#include "compiler/ir/typed_graph.h"
#include "compiler/specializer/trace.h"

namespace fgc {

// One diagnostic for each primitive that fgc lacks.
Diagnostics UnsupportedPrimitives(const Module& module);

// The error for two values that meet at `where` and cannot be joined.
Diagnostic JoinMismatch(const TypedGraph& graph, const Abstract& a, const Abstract& b, Origin where);

// An error if the newest block is one version too many of its graph. It names the cycle and the argument that keep
// needing new versions.
std::optional<Diagnostic> FindUnboundedSpecialization(const TypedGraph& graph, const Traces& traces, BlockId newest);

// Adds the errors of the live blocks, errors first, once the analysis has ended.
void Report(const TypedGraph& graph, const Traces& traces, bool cross_check, Diagnostics& diagnostics);

}  // namespace fgc
