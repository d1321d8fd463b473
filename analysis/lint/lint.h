// Warnings about models that compile but are probably wrong, or slow in MindSpore.
#pragma once

#include "analysis/lint/dataflow.h"

namespace fgc::lint {

// The graph must have no errors.
Diagnostics Lint(const Dataflow& flow);

// Each family has a file of its own.
void LintNumerics(const Dataflow& flow, Diagnostics& found);
void LintUsage(const Dataflow& flow, Diagnostics& found);
void LintDataDependentControl(const Dataflow& flow, Diagnostics& found);
void LintUnorderedReads(const Dataflow& flow, Diagnostics& found);

}  // namespace fgc::lint
