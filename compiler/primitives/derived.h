// Primitives that are another one under a new name, or its in-place or view form. Each takes its definition and its
// traits from the original.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

namespace fgc {

struct DerivedPrimitive {
  enum class Form : uint8_t {
    kAlias,
    kInPlace,  // It writes the original's result to its first argument.
    kView,     // Its result shares the storage of its first argument.
  };

  std::string_view name;
  Form form;
  std::string_view original;
};

std::vector<DerivedPrimitive> DerivedPrimitives();

}  // namespace fgc
