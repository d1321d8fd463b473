#include "compiler/frontend/dialects.h"

#include <algorithm>
#include <array>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"

namespace fgc {
namespace {

constexpr auto kRenamed = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"ScalarFloordiv", "ScalarFloorDiv"},
    {"bool_not", "BoolNot"},
    {"scalar_eq", "ScalarEq"},
    {"scalar_ge", "ScalarGe"},
    {"scalar_gt", "ScalarGt"},
    {"scalar_le", "ScalarLe"},
    {"scalar_lt", "ScalarLt"},
});

constexpr auto kBookkeeping = std::to_array<std::string_view>(
    {"input_names", "output_names", "side_effect_propagate", "is_load", "cust_aicpu", "SrcT", "DstT"});

bool IsBefore(std::string_view release, std::pair<int, int> bound) {
  const std::pair<std::string_view, std::string_view> parts = absl::StrSplit(release, '.');
  std::pair<int, int> version;
  return absl::SimpleAtoi(parts.first, &version.first) && absl::SimpleAtoi(parts.second, &version.second) &&
         version < bound;
}

}  // namespace

void NormalisePrimitive(Op& op, std::string_view release) {
  for (const auto& [old_name, name] : kRenamed) {
    if (op.primitive == old_name) op.primitive = name;
  }
  // Div of two integers truncated, as RealDiv still does, until it became true division. That was after 2.0 and by 2.7.
  if (op.primitive == "Div" && IsBefore(release, {2, 3})) op.primitive = "RealDiv";
  std::erase_if(op.attributes, [](const auto& entry) { return std::ranges::count(kBookkeeping, entry.first) > 0; });
}

}  // namespace fgc
