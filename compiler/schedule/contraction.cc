#include "compiler/schedule/contraction.h"

#include <algorithm>

#include "compiler/ir/core_ops.h"

namespace fgc {

void Factor::Reorder(std::initializer_list<Ints> groups) {
  const Ints order = AxesOfLabels(labels, groups);
  value = value.builder().Transpose(value, order);
  labels = Pick(labels, order);
}

void Contraction::Transpose(const Ints& order) {
  const Ints moved = InversePermutation(order);
  for (Factor* factor : {&lhs, &rhs}) {
    for (int64_t& label : factor->labels) label = label < rank ? moved[label] : label;
  }
}

Value Contraction::Emit(ContractAttrs attrs) const {
  attrs.lhs_labels = lhs.labels;
  attrs.rhs_labels = rhs.labels;
  return lhs.value.builder().Emit(MakeOp(OpKind::kContract, attrs), {lhs.value, rhs.value},
                                  {attrs.accumulator, Pick(extents(), Axes(rank))});
}

Value Contraction::MultiplyAndSum() const {
  Builder& b = lhs.value.builder();
  const Shape all = extents();
  // Axes of extent 1 are left out, so that a depthwise convolution ends in its channels.
  Ints labels = Axes(std::ssize(all));
  std::erase_if(labels, [&](int64_t label) { return all[label] == 1; });
  const auto spread = [&](const Factor& factor) {
    Ints kept = factor.labels;
    std::erase_if(kept, [&](int64_t label) { return all[label] == 1; });
    Value value = b.Reshape(factor.value, Pick(all, kept));
    if (factor.frozen && value.rank() > 0) value = b.Materialize(value);
    return b.Broadcast(value, Pick(all, labels), AxesOfLabels(labels, {kept}));
  };
  const Value left = spread(lhs);
  const int64_t free = std::ranges::count_if(labels, [&](int64_t label) { return label < rank; });
  const Value sum = b.Reduce(OpKind::kAdd, left * spread(rhs), OtherAxes(std::ssize(labels), Axes(free)));
  return b.Reshape(sum, Pick(all, Axes(rank)));
}

}  // namespace fgc
