// A pass: a function from a module to a module, with a name and a statement of what it needs.
#pragma once

#include <cstdint>
#include <string_view>

namespace fgc {

// What a pass may take for granted in its input, as a set of bits. The order in pipeline.cc meets these by
// construction. `fgc opt` runs passes in any order, so it checks them first; see preconditions.h.
enum Precondition : uint16_t {
  kNothing = 0,
  kGraphIr = 1 << 0,       // It starts from the typed graph. Every other pass takes core IR.
  kNoComposites = 1 << 1,  // ExpandComposites has run.
  kNoShardings = 1 << 2,   // There are no `shard` or `mark` ops.
  kNoBuckets = 1 << 3,     // Each collective has one operand and one result.
  kUnscheduled = 1 << 4,   // LowerContractions has not run.
  kWidened = 1 << 5,       // WidenHalves has run.
  kFloatResult = 1 << 6,   // The entry's first result is a float.
  kScalarResult = 1 << 7,  // The entry has one result beside its state, and that is a scalar.
  kElements = 1 << 8,      // No tensor is written as `...`.
  kNoInputs = 1 << 9,      // The entry takes only state, and its results have static shapes.
  kPrimitives = 1 << 10,   // It keeps its composites, so each op's origin names its primitive.
};

struct PassInfo {
  std::string_view name;  // For `fgc opt` and the log.
  std::string_view summary;
  unsigned needs = kNothing;
};

template <typename Function>
struct Pass {
  Function* function;
  PassInfo info;
};

template <typename Function>
Pass(Function*, PassInfo) -> Pass<Function>;

}  // namespace fgc
