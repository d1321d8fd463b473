// The reports of `fgc check` that other programs read.
#pragma once

#include <string>

#include "tools/driver/checks.h"

namespace fgc {

// As docs/cli.md describes it.
std::string JsonReport(const CheckReport& report);
// SARIF 2.1.0, which code scanning services take.
std::string SarifReport(const Diagnostics& diagnostics);
// One workflow command of GitHub Actions, which annotates a line.
std::string ToAnnotation(const Diagnostic& diagnostic);

}  // namespace fgc
