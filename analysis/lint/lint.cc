#include "analysis/lint/lint.h"

#include <algorithm>
#include <map>
#include <set>

#include "absl/strings/str_cat.h"

namespace fgc::lint {

// A mistake in a layer recurs in each copy of that layer. So warnings of one kind are merged into the first, with
// labels for the others.
Diagnostics Lint(const Dataflow& flow) {
  constexpr size_t kMostShown = 3;
  Diagnostics found;
  for (const auto family : {LintNumerics, LintUsage, LintDataDependentControl, LintUnorderedReads}) family(flow, found);
  Diagnostics merged;
  std::set<std::tuple<Code, Origin, std::string>> seen;
  // Each group's position in `merged`, and its size.
  std::map<std::pair<Code, std::string>, std::pair<size_t, size_t>> groups;
  for (Diagnostic& diagnostic : found) {
    if (!seen.emplace(diagnostic.code, diagnostic.origin, diagnostic.message).second) continue;
    const bool groups_up = diagnostic.severity() == Severity::kWarning && !diagnostic.origin.scope.empty();
    auto& [position, size] = groups[{diagnostic.code, diagnostic.help}];
    if (!groups_up || size++ == 0) {
      if (groups_up) position = merged.size();
      merged.push_back(std::move(diagnostic));
    } else if (size <= kMostShown) {
      merged[position].labels.push_back({"the same here", diagnostic.origin});
    }
  }
  for (const auto& [key, group] : groups) {
    if (group.second > kMostShown) {
      merged[group.first].labels.push_back(
          {absl::StrCat("and in ", Count(static_cast<int64_t>(group.second - kMostShown), "more place"))});
    }
  }
  std::ranges::stable_sort(merged, {}, &Diagnostic::severity);
  return merged;
}

}  // namespace fgc::lint
