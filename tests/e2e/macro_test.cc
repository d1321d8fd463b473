// A model that fgc.bzl has made a build target, called through its typed function.
#include <array>
#include <cmath>

#include "catch2/catch_test_macros.hpp"
#include "tests/e2e/roots/roots.h"

TEST_CASE("a model is a library") {
  FgcError error{};
  FgcModel* model = roots_open("tests/e2e/roots/roots.weights", &error);
  FgcModelInstance* instance = roots_create(model, nullptr, &error);
  roots_close(model);
  const std::array<float, 2> cubes{8, 27};
  FgcTensor roots{};
  int32_t steps = 0;
  REQUIRE(roots_run(instance, cubes.data(), cubes.size(), &roots, &steps, &error) == 0);
  CHECK(roots.shape[0] == 2);
  CHECK(std::abs(static_cast<const float*>(roots.data)[1] - 3) < 1e-5);
  CHECK(steps == 9);
  roots_destroy(instance);
}
