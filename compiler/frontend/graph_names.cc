#include "compiler/frontend/graph_names.h"

#include <algorithm>
#include <array>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "re2/re2.h"

namespace fgc {
namespace {

struct Mark {
  std::string_view sign;
  std::string_view old_sign;
  std::string_view meaning;
};

constexpr auto kMarks = std::to_array<Mark>({
    {"↵", "⤾", "the header of a loop in "},
    {"↻", "⥁", "the body of a loop in "},
    {"▸", "▶", "the forward pass of "},
    {"◂", "◀", "the backward pass of "},
    {"▲", "▲", "a call of the forward pass of "},
    {"✓", "✓", "the first arm of an `if` in "},
    {"✗", "✗", "the `else` arm of an `if` in "},
    {"↰", "↰", "the first arm of a conditional expression in "},
    {"↱", "↱", "the second arm of a conditional expression in "},
    {"↓", "↓", "what follows a branch or a loop in "},
});

}  // namespace

GraphName DecodeGraphName(std::string_view name) {
  constexpr int kMostDescribed = 2;
  static const RE2 kFiller(R"(@|L[-_]|\d+_?)");
  static const RE2 kCounters(R"(([._]\d+)+$)");
  static const RE2 kConstruct(R"((?:.*?_)?([A-Z][A-Za-z\d]*)_construct|construct\.(\w+))");
  GraphName decoded;
  for (int marks_described = 0;;) {
    if (RE2::Consume(&name, kFiller)) continue;
    const auto* mark = std::ranges::find_if(kMarks, [&](const Mark& kind) {
      return absl::ConsumePrefix(&name, kind.sign) || absl::ConsumePrefix(&name, kind.old_sign);
    });
    if (mark == kMarks.end()) break;
    decoded.is_loop |= marks_described == 0 && mark < kMarks.begin() + 2;
    if (!decoded.meaning.ends_with(mark->meaning) && marks_described++ < kMostDescribed) {
      decoded.meaning += mark->meaning;
    }
  }
  decoded.function = absl::StripPrefix(name, "PrimFunc_");
  RE2::Replace(&decoded.function, kCounters, "");
  std::string old_cell;
  if (RE2::FullMatch(decoded.function, kConstruct, &decoded.cell, &old_cell)) {
    if (old_cell != "Default") decoded.cell += old_cell;
    decoded.function = decoded.cell.empty() ? "construct" : decoded.cell + ".construct";
  }
  if (!decoded.meaning.empty()) absl::StrAppend(&decoded.meaning, "`", decoded.function, "`");
  return decoded;
}

}  // namespace fgc
