// A contraction that is being put into shape for a target.
#pragma once

#include "compiler/ir/builder.h"
#include "compiler/ir/core_ops.h"
#include "compiler/ir/core_types.h"

namespace fgc {

struct Factor {
  Value value;
  Ints labels;
  bool frozen = false;

  Shape Extents(const Ints& wanted) const { return Pick(value.shape(), AxesOfLabels(labels, {wanted})); }
  // With its axes in the order of these groups of labels.
  void Reorder(std::initializer_list<Ints> groups);
};

struct Contraction {
  Factor lhs;
  Factor rhs;
  int rank = 0;

  LabelRoles roles() const { return Roles(lhs.labels, rhs.labels, rank); }
  Shape extents() const { return LabelExtents(lhs.value.shape(), lhs.labels, rhs.value.shape(), rhs.labels); }
  // Axis i of the result becomes what axis `order[i]` was.
  void Transpose(const Ints& order);

  // The op itself, with a result of the type of the accumulator. It fills in the labels.
  Value Emit(ContractAttrs attrs = {}) const;
  // An elementwise product and a sum in its place.
  Value MultiplyAndSum() const;
};

}  // namespace fgc
