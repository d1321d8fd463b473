#include "analysis/lint/lint.h"

#include <algorithm>
#include <map>
#include <set>

#include "absl/strings/str_cat.h"

namespace fgc::lint {

// A flaw in a layer recurs in each copy of the layer, so one warning of a kind lists the places of the others.
Diagnostics Lint(const Dataflow& flow) {
  constexpr size_t kMostPlaces = 3;
  Diagnostics found;
  for (const auto family : {LintNumerics, LintStructure, LintControl}) family(flow, found);
  Diagnostics merged;
  std::set<std::tuple<Code, Origin, std::string>> seen;
  std::map<std::pair<Code, std::string>, std::pair<size_t, size_t>> groups;  // To its position, and its size.
  for (Diagnostic& diagnostic : found) {
    if (!seen.emplace(diagnostic.code, diagnostic.origin, diagnostic.message).second) continue;
    const bool groups_up = diagnostic.severity() == Severity::kWarning && !diagnostic.origin.scope.empty();
    auto& [position, size] = groups[{diagnostic.code, diagnostic.help}];
    if (!groups_up || size++ == 0) {
      position = groups_up ? merged.size() : position;
      merged.push_back(std::move(diagnostic));
    } else if (size <= kMostPlaces) {
      merged[position].labels.push_back({"the same here", diagnostic.origin});
    }
  }
  for (const auto& [key, group] : groups) {
    if (group.second > kMostPlaces) {
      merged[group.first].labels.push_back(
          {absl::StrCat("and in ", Count(static_cast<int64_t>(group.second - kMostPlaces), "more place"))});
    }
  }
  std::ranges::stable_sort(merged, {}, &Diagnostic::severity);
  return merged;
}

}  // namespace fgc::lint
