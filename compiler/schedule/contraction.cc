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
  attrs.accumulator = accumulator;
  return lhs.value.builder().Emit(MakeOp(OpKind::kContract, attrs), {lhs.value, rhs.value},
                                  {accumulator, Pick(extents(), Axes(rank))});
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
    if (factor.is_precomputable && value.rank() > 0) value = b.Materialize(value);
    return b.Broadcast(value, Pick(all, labels), AxesOfLabels(labels, {kept}));
  };
  const Value left = spread(lhs);
  const int64_t free = std::ranges::count_if(labels, [&](int64_t label) { return label < rank; });
  const Value sum = b.Reduce(OpKind::kAdd, left * spread(rhs), OtherAxes(std::ssize(labels), Axes(free)));
  return b.Reshape(sum, Pick(all, Axes(rank)));
}

Contraction Convolution::AsContraction() const {
  Builder& b = input.builder();
  const int spatial = input.rank() - 2;
  const Shape taps = Pick(filter.value.shape(), Axes(spatial));
  Factor windows{b.Window(input, taps, attrs.strides, attrs.dilations), Axes(1 + spatial)};
  Factor weights = filter;
  // The taps and the input channel are summed.
  const int group = 1 + spatial;
  const int rank = group + 2;
  const int64_t channel = rank + spatial;
  for (const int64_t tap : Axes(spatial)) weights.labels.push_back(windows.labels.emplace_back(rank + tap));
  windows.labels.insert(windows.labels.end(), {group, channel});
  weights.labels.insert(weights.labels.end(), {channel, group, group + 1});
  for (Factor* factor : {&windows, &weights}) {
    Shape shape = factor->value.shape();
    shape.back() = shape.back().size / attrs.groups;
    shape.insert(shape.end() - 1, attrs.groups);
    factor->value = b.Reshape(factor->value, shape);
  }
  return {windows, weights, rank, DefaultAccumulator(input.dtype())};
}

}  // namespace fgc
