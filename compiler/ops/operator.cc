#include "compiler/ops/operator.h"

#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "compiler/ir/parser.h"

namespace fgc {

Signature::Signature(const char* text) : text_(text) {
  for (std::string_view part : absl::StrSplit(text_, ", ", absl::SkipEmpty())) {
    variadic_ = absl::ConsumePrefix(&part, "*");
    const std::pair<std::string, std::string_view> named = absl::StrSplit(part, '=');
    parameters_.push_back({named.first, named.second.empty() ? Abstract() : Abstract::Of(*ParseLiteral(named.second))});
  }
}

}  // namespace fgc
