// Makes operators that work element by element, after broadcasting and promotion.
#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "compiler/ops/decomposition.h"

namespace fgc {

enum class Domain : uint8_t {
  kNumeric,   // Bools count as 0 and 1, and the result has the operands' promoted type.
  kDivision,  // The same, and an integer divisor may not be zero.
  kBits,      // The same, without floats.
  kReal,      // Integers become float32.
  kDouble,    // The same, and the work is done in float64.
  kCompare,
  kLogical,
};

// A pointwise operator whose arguments are all operands.
struct PointwiseRow {
  const char* names;  // With spaces between.
  const char* signature;
  Domain domain;
  Value (*compute)(const Values&);
};
void AddRows(std::span<const PointwiseRow> rows, Operators& operators);

using Names = std::vector<std::string_view>;
// A pointwise operator that has options as well. Optional operands that are None are left out.
Operator Pointwise(std::string_view name, const char* signature, Names operands, Domain domain,
                   Checked<Value> (*compute)(LoweringCall&, const Values&));

// The shape that the arguments broadcast to, and the dtype that they promote to.
Checked<Abstract> BroadcastAndPromote(Call& call, const Names& names);

}  // namespace fgc
