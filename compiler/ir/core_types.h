// The type rules of the core's tensor ops.
#pragma once

#include <cstddef>

#include "compiler/ir/module.h"

namespace fgc {

// The most integers that a `check` can put into its message.
inline constexpr size_t kCheckDetails = 3;

// Safe on any op. Run-time extents are compared by identity, and sums and products of them are taken on trust.
bool FollowsTypeRule(const Module& module, const Op& op);

// Whether the op makes a tensor that only takes up a place, such as a capture of a closure that was not chosen.
inline bool IsFiller(const Op& op) { return op.kind == OpKind::kBroadcast && op.attributes.contains("filler"); }

// A sort takes only the wider types, so that backends need few versions of it. This one holds every value of `dtype`.
DType SortKeyType(DType dtype);

// A contraction gives each operand axis a label. Label i is axis i of the result; labels past its rank are summed.
// This returns each label's extent.
Shape LabelExtents(const Shape& lhs, const Ints& lhs_labels, const Shape& rhs, const Ints& rhs_labels);

// The labels of a contraction, by the part that they play.
struct LabelRoles {
  Ints batch;    // In both operands and the result.
  Ints rows;     // In the first operand and the result.
  Ints columns;  // In the second operand and the result.
  Ints summed;   // In both operands, in the order of the first.
};

LabelRoles Roles(const Ints& lhs_labels, const Ints& rhs_labels, int result_rank);

// The axes that carry `wanted`, in that order.
Ints AxesOfLabels(const Ints& labels, std::initializer_list<Ints> wanted);

}  // namespace fgc
