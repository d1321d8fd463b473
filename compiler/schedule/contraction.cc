#include "compiler/schedule/contraction.h"

#include <algorithm>

#include "compiler/ir/core_ops.h"
#include "compiler/math/arrays.h"

namespace fgc {

void Factor::Reorder(std::initializer_list<Ints> groups) {
  const Ints order = AxesOfLabels(labels, groups);
  value = value.builder().Transpose(value, order);
  labels = Pick(labels, order);
}

bool IsWindows(Value value) {
  const Module& module = value.builder().module();
  return std::ranges::any_of(module.ViewChain(value.id()),
                             [&](OpId view) { return module.ops[view].kind == OpKind::kWindow; });
}

Value Unwidened(Value value) {
  Builder& b = value.builder();
  const Op* op = b.module().definition(value.id());
  if (op == nullptr || op->operands.empty()) return value;
  const DType from = value.operand(0).dtype();
  if (op->kind == OpKind::kCast) {
    const bool widens_byte = (from == DType::kU8 || from == DType::kI8) && value.dtype() == DType::kI32;
    const bool widens_to_float = (from == DType::kU8 || IsHalf(from)) && value.dtype() == DType::kF32;
    return widens_byte || widens_to_float ? value.operand(0) : value;
  }
  if (!IsView(op->kind)) return value;
  Values operands = b.Wrap(op->operands);
  operands[0] = Unwidened(operands[0]);
  return operands[0].dtype() == from ? value : b.Emit(*op, operands, {operands[0].dtype(), value.shape()});
}

const MatrixUnit* InstructionFor(const Module& module, const Op& op, const Target& target) {
  const ContractOp contract(op);
  return FindMatrixUnit(target, MatrixUnit::Kind::kInstruction, module.type(contract.lhs).dtype,
                        module.type(contract.rhs).dtype,
                        contract.is_block_scaled() ? DType::kI32 : contract.accumulator, contract.has_nibbles);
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
  attrs.has_nibbles = has_nibbles;
  Values operands{lhs.value, rhs.value};
  if (scales) operands.insert(operands.end(), {scales->lhs_scales, scales->lhs_offsets, scales->rhs_scales});
  return lhs.value.builder().Emit(MakeOp(OpKind::kContract, attrs), operands,
                                  {accumulator, Pick(extents(), Axes(rank))});
}

// A block's offset becomes one more term, whose other factor is 1.
Contraction Contraction::Dequantized() const {
  Builder& b = lhs.value.builder();
  const Value bytes = Cast(rhs.value, DType::kI32);
  Values right = has_nibbles ? Values{bytes % 16, bytes / 16} : Values{bytes};
  right.push_back(b.Full(DType::kI32, Replaced<Dim>(bytes.shape(), 2, 1), 1));
  const auto scaled = [&](const Values& parts, Value scale) {
    const Value terms = Cast(b.Concat(parts, 2), DType::kF32);
    return terms * Spread(Cast(scale, DType::kF32), terms.shape(), {2});
  };
  const Values left{Cast(lhs.value, DType::kI32), Unsqueeze(scales->lhs_offsets, 2)};
  return {{scaled(left, scales->lhs_scales), lhs.labels, lhs.is_precomputable},
          {scaled(right, scales->rhs_scales), rhs.labels, rhs.is_precomputable},
          rank};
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
    return b.Broadcast(b.Cast(value, accumulator), Pick(all, labels), AxesOfLabels(labels, {kept}));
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
  return {windows, weights, rank, accumulator};
}

}  // namespace fgc
