// The type rules of the core's tensor ops.
#pragma once

#include <cstddef>

#include "compiler/ir/module.h"

namespace fgc {

// The most integers that a `check` can put into its message.
inline constexpr size_t kCheckDetails = 3;

// Safe on any tensor op that has the attributes of its kind. Dynamic extents are compared by identity, and sums and
// products of them are taken on trust.
bool FollowsTypeRule(const Module& module, const Op& op);

// The dtype in which a contraction with this result is summed, unless it says otherwise.
inline DType DefaultAccumulator(DType result) { return IsHalf(result) ? DType::kF32 : result; }

// A sort takes only the wider types, so that backends need few versions of it. This one holds every value of `dtype`.
DType SortKeyType(DType dtype);

// The extent of each label of a contraction.
Shape LabelExtents(const Shape& lhs, const Ints& lhs_labels, const Shape& rhs, const Ints& rhs_labels);
Shape LabelExtents(const Module& module, const Op& contraction);

// The labels of a contraction, by the part that they play.
struct LabelRoles {
  Ints batch;    // In both operands and the result.
  Ints rows;     // In the first operand and the result.
  Ints columns;  // In the second operand and the result.
  Ints summed;   // In both operands, in the order of the first.
};

LabelRoles Roles(const Ints& lhs_labels, const Ints& rhs_labels, int result_rank);
LabelRoles Roles(const Module& module, const Op& contraction);

// The axes that carry `wanted`, in that order.
Ints AxesOfLabels(const Ints& labels, std::initializer_list<Ints> wanted);

}  // namespace fgc
