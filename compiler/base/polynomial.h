// Integer polynomials in canonical form, so that equal ones compare equal. They serve as extents and as indices.
#pragma once

#include <compare>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"

namespace fgc {

class Polynomial {
 public:
  using Symbol = int32_t;

  struct Term {
    std::vector<Symbol> factors;  // Sorted, with repeats for powers.
    int64_t coefficient = 0;

    friend auto operator<=>(const Term&, const Term&) = default;
  };

  Polynomial() = default;
  Polynomial(int64_t constant);  // NOLINT(google-explicit-constructor): numbers are polynomials.
  explicit Polynomial(Term term);
  static Polynomial Of(Symbol symbol) { return Polynomial(Term{{symbol}, 1}); }

  const std::vector<Term>& terms() const { return terms_; }
  std::optional<int64_t> constant() const;
  bool Mentions(Symbol symbol) const;

  // Coefficients wrap on overflow.
  friend Polynomial operator+(const Polynomial& a, const Polynomial& b);
  friend Polynomial operator*(const Polynomial& a, const Polynomial& b);
  friend Polynomial operator-(const Polynomial& a, const Polynomial& b) { return a + b * -1; }
  friend auto operator<=>(const Polynomial&, const Polynomial&) = default;

  // Writes this as `quotient * divisor + rest`, where the quotient takes the terms that the divisor divides.
  std::pair<Polynomial, Polynomial> Split(const Polynomial& divisor) const;
  Polynomial Substitute(absl::FunctionRef<Polynomial(Symbol)> replacement) const;
  std::string Text(absl::FunctionRef<std::string(Symbol)> name) const;

 private:
  void Normalise();

  std::vector<Term> terms_;  // Sorted by factors; no coefficient is zero.
};

}  // namespace fgc
