// For tests of what should not fail.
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
