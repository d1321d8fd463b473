#include "compiler/ops/operator.h"

#include "absl/log/check.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "compiler/ir/parser.h"

namespace fgc {
namespace {

using Halves = std::pair<std::string_view, std::string_view>;

void ReadRanks(std::string_view text, Parameter& parameter) {
  const auto [least, most] = Halves(absl::StrSplit(text, ".."));
  CHECK(absl::SimpleAtoi(least, &parameter.least_rank)) << text;
  if (least == text) parameter.most_rank = parameter.least_rank;
  CHECK(most.empty() || absl::SimpleAtoi(most, &parameter.most_rank)) << text;
}

}  // namespace

Signature::Signature(const char* text) : text_(text) {
  for (std::string_view part : absl::StrSplit(text_, ", ", absl::SkipEmpty())) {
    Parameter& parameter = parameters_.emplace_back();
    variadic_ = absl::ConsumePrefix(&part, "*");
    parameter.by_reference = absl::ConsumePrefix(&part, "&");
    const auto [declaration, fallback] = Halves(absl::StrSplit(part, '='));
    const auto [name, type] = Halves(absl::StrSplit(declaration, ": "));
    const auto [kind, ranks] = Halves(absl::StrSplit(type, absl::ByAnyChar("[]")));
    parameter.name = name;
    parameter.kind = kind;
    if (!ranks.empty()) ReadRanks(ranks, parameter);
    if (!fallback.empty()) parameter.fallback = Abstract::Of(*ParseLiteral(fallback));
  }
}

Signature Signature::WithFirstByReference() const { return Signature(("&" + text_).c_str()); }

Operator::Operator(std::string_view name, const char* signature, InferRule infer, LowerRule lower, Role role)
    : name(name), signature(signature), infer(std::move(infer)), lower(std::move(lower)), role(role) {}

Operator::Operator(const Operator& other) = default;
Operator::Operator(Operator&& other) noexcept = default;
Operator& Operator::operator=(const Operator& other) = default;
Operator& Operator::operator=(Operator&& other) noexcept = default;
Operator::~Operator() = default;

}  // namespace fgc
