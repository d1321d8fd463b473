#include "compiler/base/polynomial.h"

#include <string>

#include "catch2/catch_test_macros.hpp"

namespace fgc {
namespace {

Polynomial X() { return Polynomial::Of(0); }
Polynomial Y() { return Polynomial::Of(1); }

TEST_CASE("equal polynomials compare equal however they were built") {
  CHECK((X() + Y()) * (X() - Y()) == X() * X() - Y() * Y());
  CHECK((X() + 1 - X()).constant() == 1);
  CHECK(!(X() * Y()).constant());
  CHECK((Y() * X() * 2 - 3).Text([](Polynomial::Symbol symbol) { return std::string(symbol == 0 ? "x" : "y"); }) ==
        "2 * x * y - 3");
}

TEST_CASE("splitting takes the terms that the divisor divides") {
  CHECK((X() * 12 + Y() + 8).Split(4) == std::pair(X() * 3 + 2, Y()));
  CHECK((X() * Y() * 6 + 1).Split(Y() * 2) == std::pair(X() * 3, Polynomial(1)));
  CHECK(((X() + 2) * Y() + 5).Split(X() + 2) == std::pair(Y(), Polynomial(5)));
  CHECK(X().Split(X() + 2) == std::pair(Polynomial(0), X()));
  CHECK(X().Split(0) == std::pair(Polynomial(0), X()));
}

}  // namespace
}  // namespace fgc
