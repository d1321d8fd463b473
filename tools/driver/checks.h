// All that `check` does, as a library.
#pragma once

#include <string>
#include <vector>

#include "analysis/cost/cost.h"
#include "tools/driver/evidence.h"
#include "tools/driver/source.h"

namespace fgc {

struct CheckOptions {
  std::vector<std::string> source_folders;
  // A warning's name or code, or `warnings` for all, and whether it is denied or allowed. The last that matches counts.
  std::vector<std::pair<std::string, bool>> levels;
  std::vector<std::string> budgets;
  std::string encoding;  // Of text that is not UTF-8. It is detected if this is empty.
  bool measures_cost = false;
};

struct CheckReport {
  Diagnostics diagnostics;
  std::vector<std::string> verdicts;  // On the files that have no errors.
  std::vector<std::pair<std::string, cost::Costs>> costs;
};

Checked<> Validate(const CheckOptions& options);

CheckReport Check(Gathered gathered, const SourceOptions& source, const CheckOptions& options,
                  absl::FunctionRef<void(std::string_view)> progress);

}  // namespace fgc
