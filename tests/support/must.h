// Must(checked) gives the value, or fails the test with the diagnostic.
#pragma once

#include <utility>

#include "catch2/catch_test_macros.hpp"
#include "compiler/base/diagnostic.h"

namespace fgc {

template <typename T>
T Must(Checked<T> result) {
  if (!result.ok()) FAIL(result.failure().message);
  return *std::move(result);
}

}  // namespace fgc
