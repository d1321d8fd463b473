#include "compiler/base/diagnostic.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"

namespace fgc {

std::string Origin::Layer() const {
  // A cell's part of a scope is `attribute-Class`, and the operator's own part is `Name-opN`.
  std::vector<std::string_view> path;
  for (const std::string_view part : absl::StrSplit(scope, '/')) {
    const size_t dash = part.rfind('-');
    if (dash != std::string_view::npos && !part.substr(dash).starts_with("-op")) path.push_back(part.substr(0, dash));
  }
  return absl::StrJoin(path, ".");
}

std::string_view Origin::Differentiated() const {
  constexpr std::string_view kMark = "/Grad_";
  const size_t mark = scope.find(kMark);
  if (mark == std::string::npos) return {};
  const std::string_view rest = std::string_view(scope).substr(mark + kMark.size());
  return rest.substr(0, rest.find('/'));
}

std::string Origin::Python() const {
  if (!Differentiated().empty()) return absl::StrCat("the gradient of ", Differentiated());
  const std::string layer = Layer();
  if (layer.empty()) return "";
  const std::string_view cells = std::string_view(scope).substr(0, scope.rfind('/'));
  return absl::StrCat("the ", cells.substr(cells.rfind('-') + 1), " `", layer, "`");
}

bool Origin::IsNamed(std::string_view name) const {
  return primitive == name || scope.find(absl::StrCat("-", name, "/")) != std::string::npos ||
         absl::StrCat(".", Layer(), ".").starts_with(absl::StrCat(".", name, "."));
}

bool HasError(const Diagnostics& diagnostics) { return std::ranges::any_of(diagnostics, &Diagnostic::is_error); }

std::string Count(int64_t count, std::string_view singular, std::string_view plural) {
  if (count == 1) return absl::StrCat("1 ", singular);
  return plural.empty() ? absl::StrCat(count, " ", singular, "s") : absl::StrCat(count, " ", plural);
}

}  // namespace fgc
