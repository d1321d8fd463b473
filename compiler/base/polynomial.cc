#include "compiler/base/polynomial.h"

#include <algorithm>
#include <iterator>
#include <ranges>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

namespace fgc {
namespace {

int64_t WrappingAdd(uint64_t a, uint64_t b) { return static_cast<int64_t>(a + b); }
int64_t WrappingMultiply(uint64_t a, uint64_t b) { return static_cast<int64_t>(a * b); }

std::optional<Polynomial::Term> Divide(const Polynomial::Term& term, const Polynomial::Term& divisor) {
  if (divisor.coefficient <= 0 || term.coefficient % divisor.coefficient != 0) return std::nullopt;
  if (!std::ranges::includes(term.factors, divisor.factors)) return std::nullopt;
  Polynomial::Term quotient{.coefficient = term.coefficient / divisor.coefficient};
  std::ranges::set_difference(term.factors, divisor.factors, std::back_inserter(quotient.factors));
  return quotient;
}

}  // namespace

Polynomial::Polynomial(int64_t constant) : Polynomial(Term{{}, constant}) {}

Polynomial::Polynomial(Term term) {
  if (term.coefficient != 0) terms_.push_back(std::move(term));
}

std::optional<int64_t> Polynomial::constant() const {
  if (terms_.empty()) return 0;
  if (terms_.size() == 1 && terms_[0].factors.empty()) return terms_[0].coefficient;
  return std::nullopt;
}

bool Polynomial::Mentions(Symbol symbol) const {
  return std::ranges::any_of(terms_,
                             [&](const Term& term) { return std::ranges::binary_search(term.factors, symbol); });
}

void Polynomial::Normalise() {
  std::ranges::sort(terms_);
  std::vector<Term> merged;
  for (Term& term : terms_) {
    if (!merged.empty() && merged.back().factors == term.factors) {
      merged.back().coefficient = WrappingAdd(merged.back().coefficient, term.coefficient);
    } else {
      merged.push_back(std::move(term));
    }
  }
  std::erase_if(merged, [](const Term& term) { return term.coefficient == 0; });
  terms_ = std::move(merged);
}

Polynomial operator+(const Polynomial& a, const Polynomial& b) {
  Polynomial sum = a;
  sum.terms_.insert(sum.terms_.end(), b.terms_.begin(), b.terms_.end());
  sum.Normalise();
  return sum;
}

Polynomial operator*(const Polynomial& a, const Polynomial& b) {
  Polynomial product;
  for (const Polynomial::Term& left : a.terms_) {
    for (const Polynomial::Term& right : b.terms_) {
      Polynomial::Term& term = product.terms_.emplace_back();
      std::ranges::merge(left.factors, right.factors, std::back_inserter(term.factors));
      term.coefficient = WrappingMultiply(left.coefficient, right.coefficient);
    }
  }
  product.Normalise();
  return product;
}

std::pair<Polynomial, Polynomial> Polynomial::Split(const Polynomial& divisor) const {
  if (divisor.terms_.empty()) return {0, *this};
  // One term of the divisor proposes the quotient. With several, it stands only if it leaves none of them behind.
  const Term& lead = divisor.terms_.back();
  Polynomial quotient;
  for (const Term& term : terms_) {
    if (std::optional<Term> part = Divide(term, lead)) quotient.terms_.push_back(*std::move(part));
  }
  quotient.Normalise();
  Polynomial rest = *this - quotient * divisor;
  if (rest.terms_.size() >= terms_.size()) return {0, *this};
  return {quotient, rest};
}

Polynomial Polynomial::Substitute(absl::FunctionRef<Polynomial(Symbol)> replacement) const {
  Polynomial sum;
  for (const Term& term : terms_) {
    Polynomial product = term.coefficient;
    for (const Symbol symbol : term.factors) product = product * replacement(symbol);
    sum = sum + product;
  }
  return sum;
}

std::string Polynomial::Text(absl::FunctionRef<std::string(Symbol)> name) const {
  std::string text;
  for (const Term& term : std::views::reverse(terms_)) {
    const bool negative = term.coefficient < 0;
    const uint64_t magnitude = negative ? -static_cast<uint64_t>(term.coefficient) : term.coefficient;
    std::vector<std::string> parts;
    if (magnitude != 1 || term.factors.empty()) parts.push_back(absl::StrCat(magnitude));
    for (const Symbol symbol : term.factors) parts.push_back(name(symbol));
    if (!text.empty()) text += negative ? " - " : " + ";
    absl::StrAppend(&text, text.empty() && negative ? "-" : "", absl::StrJoin(parts, " * "));
  }
  return text.empty() ? "0" : text;
}

}  // namespace fgc
