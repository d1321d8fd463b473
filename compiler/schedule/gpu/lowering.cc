#include "compiler/schedule/gpu/lowering.h"

#include <algorithm>
#include <utility>

namespace fgc::gpu {
namespace {

using enum OpKind;

// The labels of a library call's operands. Its result has 0, 1 and 2.
Ints LibraryLabels(int operand) { return operand == 0 ? Ints{0, 1, 3} : Ints{0, 3, 2}; }

// `axes` are those of the batch, the rows and the columns. It gives nothing if BLAS could not read the view where it
// lies.
std::optional<StridedMatrices> AsMatrices(Indexer& indexer, ValueId value, const Ints& axes) {
  const Index extents = indexer.Extents(value);
  const Index index = indexer.Variables(extents);
  Polynomial start = indexer.ViewedOffset(value, index);
  Index strides;
  for (const Polynomial& variable : Pick(index, axes)) {
    strides.push_back(variable == 0 ? 0 : indexer.Stride(start, SymbolOf(variable)).value_or(-1));
    start = start - strides.back() * variable;
  }
  const auto is_fixed = [&](const Polynomial& part) {
    const auto moves_it = [&](const Polynomial& variable) {
      return variable != 0 && indexer.DependsOn(part, SymbolOf(variable));
    };
    return std::ranges::none_of(index, moves_it) && indexer.IsNatural(part);
  };
  // Tensor cores want their operands aligned.
  constexpr int64_t kAlignment = 8;
  if (!is_fixed(start) || start.Split(kAlignment).second != 0 || !std::ranges::all_of(strides, is_fixed)) {
    return std::nullopt;
  }
  for (const int along : {2, 1}) {
    const Polynomial& line_stride = strides[3 - along];
    if (strides[along] == 1 && indexer.IsNatural(line_stride - extents[axes[along]])) {
      return StridedMatrices{start, strides[0], line_stride, along == 1};
    }
  }
  return std::nullopt;
}

// The operand with each group of labels merged into one axis. It is stored anew if BLAS could not read that view.
Factor Flattened(Factor factor, const Ints& batch, const Ints& rows, const Ints& columns, Ints labels) {
  Builder& b = factor.value.builder();
  Shape shape;
  for (const Ints* group : {&batch, &rows, &columns}) shape.push_back(Builder::AsDim(b.Size(factor.Extents(*group))));
  factor.Reorder({batch, rows, columns});
  const Value value = b.Reshape(factor.value, shape);
  const Module& module = b.module();
  Indexer indexer(module);
  const bool in_place =
      std::ssize(module.ViewChain(value.id())) <= kMostReshapes && AsMatrices(indexer, value.id(), Axes(3));
  return {in_place ? value : b.Materialize(value), std::move(labels)};
}

Value EmitForLibrary(const Contraction& contraction) {
  Builder& b = contraction.lhs.value.builder();
  const auto [batch, rows, columns, summed] = contraction.roles();
  const Contraction plain{Flattened(contraction.lhs, batch, rows, summed, LibraryLabels(0)),
                          Flattened(contraction.rhs, batch, summed, columns, LibraryLabels(1)), 3,
                          contraction.accumulator};
  const Ints order = AxesOfLabels(Axes(contraction.rank), {batch, rows, columns});
  return b.Transpose(b.Reshape(plain.Emit({.by_library = true}), Pick(contraction.extents(), order)),
                     InversePermutation(order));
}

}  // namespace

Value LowerContraction(Contraction contraction, const Policy& policy) {
  constexpr double kFewestLines = 4;          // Fewer rows or columns would leave most of a tile empty.
  constexpr double kFewestLibraryLines = 32;  // The library's tiles are larger, and it fuses no epilogue.
  if (contraction.scales) contraction = contraction.Dequantized();
  const Target& target = policy.target();
  Factor& lhs = contraction.lhs;
  Factor& rhs = contraction.rhs;
  if (std::ranges::count(contraction.roles().rows, contraction.rank - 1) > 0) std::swap(lhs, rhs);
  const LabelRoles roles = contraction.roles();
  const auto size = [&](const Ints& labels) {
    double points = 1;
    for (const Dim dim : Pick(contraction.extents(), labels)) {
      points *= static_cast<double>(dim.is_static() ? dim.size : policy.guesses().extent);
    }
    return points;
  };
  const double fewest = std::min(size(roles.rows), size(roles.columns));
  if (contraction.FindUnit(target, MatrixUnit::Kind::kInstruction) == nullptr || fewest < kFewestLines ||
      size(roles.summed) <= 1) {
    // With the summed axes last, a warp reads one row of the weights for each result.
    if (lhs.is_precomputable && size(roles.batch) == 1) lhs.Reorder({roles.batch, roles.rows, roles.summed});
    if (rhs.is_precomputable && size(roles.batch) == 1) rhs.Reorder({roles.batch, roles.columns, roles.summed});
    return contraction.MultiplyAndSum();
  }

  // The library gets the operands as they were before WidenHalves, if it has those types.
  Contraction plain = contraction;
  plain.lhs.value = Unwidened(lhs.value);
  plain.rhs.value = Unwidened(rhs.value);
  if (plain.FindUnit(target, MatrixUnit::Kind::kLibrary) == nullptr) plain = contraction;
  if (const MatrixUnit* library = plain.FindUnit(target, MatrixUnit::Kind::kLibrary)) {
    // A batch of small matrices, as in attention, is better fused with its neighbours.
    const auto gain = static_cast<double>(size(roles.batch) == 1 ? library->library_gain : 1);
    const double points = size(roles.rows) * size(roles.columns) * size(roles.summed) * gain;
    if (points >= static_cast<double>(target.device->library_points) &&
        std::min(fewest, size(roles.summed)) >= kFewestLibraryLines && !IsWindows(lhs.value) && !IsWindows(rhs.value)) {
      return EmitForLibrary(plain);
    }
  }

  // A matrix can be read whichever way it lies, but a filter's axes must be in the order of the sum.
  if (rhs.is_precomputable && std::ranges::count_if(rhs.value.shape(), [](Dim dim) { return dim != 1; }) > 2) {
    rhs.Reorder({roles.batch, roles.summed, roles.columns});
    rhs.value = rhs.value.builder().Materialize(rhs.value);
  }
  return contraction.Emit();
}

std::optional<StridedMatrices> LibraryOperand(Indexer& indexer, const Op& contraction, int operand) {
  const ContractOp contract(contraction);
  const Ints& labels = operand == 0 ? contract.lhs_labels : contract.rhs_labels;
  const Ints wanted = LibraryLabels(operand);
  if (!std::ranges::is_permutation(labels, wanted)) return std::nullopt;
  return AsMatrices(indexer, contraction.operands[operand], AxesOfLabels(labels, {wanted}));
}

}  // namespace fgc::gpu
