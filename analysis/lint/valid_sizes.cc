#include "analysis/lint/valid_sizes.h"

#include <algorithm>
#include <map>
#include <set>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "compiler/specializer/specializer.h"

namespace fgc::lint {
namespace {

using Axis = std::pair<size_t, int>;  // Of an input.

// The sizes nearest to these two, as many as can be inferred in about a second.
std::set<int64_t> SizesToTry(const Module& module, int64_t exported, int64_t wanted) {
  constexpr int64_t kNodesInferred = 60'000;
  const int64_t count = std::clamp<int64_t>(kNodesInferred / (module.ops.size() + 1), 6, 128);
  std::set<int64_t> sizes;
  for (int64_t distance = 0; std::ssize(sizes) < count; ++distance) {
    for (const int64_t size : {wanted - distance, wanted + distance, exported - distance, exported + distance}) {
      if (size > 0) sizes.insert(size);
    }
  }
  return sizes;
}

// Such as "1 to 4, 8, 16".
std::string RunsText(const std::set<int64_t>& sizes) {
  constexpr size_t kMostRuns = 10;
  std::vector<std::string> runs;
  for (const int64_t first : sizes) {
    int64_t last = first;
    if (sizes.contains(first - 1)) continue;
    while (sizes.contains(last + 1)) ++last;
    runs.push_back(first == last ? absl::StrCat(first) : absl::StrCat(first, " to ", last));
  }
  if (runs.size() > kMostRuns) {
    runs.resize(kMostRuns);
    runs.emplace_back("...");
  }
  return runs.empty() ? "none" : absl::StrJoin(runs, ", ");
}

}  // namespace

// Axes that were changed from and to the same sizes form a group, which is varied while the other groups keep their
// exported sizes.
Diagnostics ValidSizes(const Module& retyped, const std::vector<Input>& exported) {
  const std::vector<ValueId>& inputs = retyped.body(Module::kEntry).parameters;
  std::map<std::pair<int64_t, int64_t>, std::vector<Axis>> groups;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Shape& before = exported[i].type.shape;
    const Shape& after = retyped.type(inputs[i]).shape;
    for (int axis = 0; before.size() == after.size() && axis < std::ssize(after); ++axis) {
      if (after[axis].is_static() && after[axis] != before[axis]) {
        groups[{before[axis].size, after[axis].size}].emplace_back(i, axis);
      }
    }
  }
  Diagnostics notes;
  for (const auto& [change, axes] : groups) {
    const std::set<int64_t> tried = SizesToTry(retyped, change.first < 0 ? change.second : change.first, change.second);
    std::set<int64_t> valid;
    for (const int64_t size : tried) {
      Module probe = retyped;
      for (const auto& [other, others] : groups) {
        for (const auto& [input, axis] : others) {
          probe.values[inputs[input]].type.shape[axis] = other == change ? size : other.first;
        }
      }
      if (!HasError(Specialize(probe, {.cross_check = false}).diagnostics)) valid.insert(size);
    }
    const std::string name = absl::StrJoin(axes, " = ", [&](std::string* out, const Axis& axis) {
      absl::StrAppend(out, exported[axis.first].name, ".shape[", axis.second, "]");
    });
    notes.push_back(Diagnostic{
        Code::kInputConstraint,
        valid == tried ? absl::StrCat(name, " may be any size that was tried: ", RunsText(tried))
                       : absl::StrCat(name, " may be ", RunsText(valid), " (of those tried: ", RunsText(tried), ")")}
                        .InFile(retyped.path));
  }
  return notes;
}

}  // namespace fgc::lint
