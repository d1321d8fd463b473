#include "compiler/schedule/gpu_contractions.h"

#include <algorithm>

#include "compiler/base/limits.h"

namespace fgc {
namespace {

using enum OpKind;

// An open extent counts as a usual batch or length.
double Expected(const Shape& shape) {
  constexpr double kUsual = 64;
  double size = 1;
  for (const Dim dim : shape) size *= dim.is_static() ? static_cast<double>(dim.size) : kUsual;
  return size;
}

bool IsWindows(Value value) {
  const Module& module = value.builder().module();
  return std::ranges::any_of(module.ViewChain(value.id()), [&](OpId view) { return module.ops[view].kind == kWindow; });
}

// What the operand was before it was widened, if it was a half.
Value Unwidened(Value value) {
  return value.MadeBy(kCast) != nullptr && IsHalf(value.operand(0).dtype()) ? value.operand(0) : value;
}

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

Value ForLibrary(const Contraction& product) {
  Builder& b = product.lhs.value.builder();
  const auto [batch, rows, columns, summed] = product.roles();
  const Contraction plain{Flattened(product.lhs, batch, rows, summed, {0, 1, 3}),
                          Flattened(product.rhs, batch, summed, columns, {0, 3, 2}), 3};
  const Ints order = AxesOfLabels(Axes(product.rank), {batch, rows, columns});
  return b.Transpose(b.Reshape(plain.Emit({.by_library = true}), Pick(product.extents(), order)),
                     InversePermutation(order));
}

}  // namespace

std::optional<Matrices> AsMatrices(Indexer& indexer, ValueId value, const Ints& axes) {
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
      return Matrices{start, strides[0], line_stride, along == 1};
    }
  }
  return std::nullopt;
}

Value ArrangeForDevice(Contraction product, const Device& device) {
  constexpr double kFewestLines = 4;  // Fewer rows or columns would leave most of a tile empty.
  constexpr double kFewestLibraryLines = 32;
  constexpr double kGainOfTensorCores = 32;
  if (std::ranges::count(product.roles().rows, product.rank - 1) > 0) std::swap(product.lhs, product.rhs);
  const LabelRoles roles = product.roles();
  const auto size = [&](const Ints& labels) { return Expected(Pick(product.extents(), labels)); };
  const double fewest = std::min(size(roles.rows), size(roles.columns));
  const auto spans = [&](const Factor& factor) {
    return std::ranges::count_if(factor.value.shape(), [](Dim dim) { return dim != 1; });
  };
  const bool is_tiled = product.lhs.value.dtype() == DType::kF32 && fewest >= kFewestLines && size(roles.summed) > 1;
  if (!is_tiled) {
    // A warp then reads one row of the weights for each result.
    for (Factor* factor : {&product.lhs, &product.rhs}) {
      const Ints& lines = factor == &product.lhs ? roles.rows : roles.columns;
      if (factor->frozen && size(roles.batch) == 1) factor->Reorder({roles.batch, lines, roles.summed});
    }
    return product.MultiplyAndSum();
  }
  const Value a = Unwidened(product.lhs.value);
  const Value b = Unwidened(product.rhs.value);
  const bool halves = IsHalf(a.dtype()) && a.dtype() == b.dtype();
  const bool on_tensor_cores = (halves || device.tf32) && size(roles.batch) == 1;
  const double points =
      size(roles.rows) * size(roles.columns) * size(roles.summed) * (on_tensor_cores ? kGainOfTensorCores : 1);
  if (points >= static_cast<double>(device.library_points) &&
      std::min(fewest, size(roles.summed)) >= kFewestLibraryLines && !IsWindows(product.lhs.value) &&
      !IsWindows(product.rhs.value)) {
    if (halves) std::tie(product.lhs.value, product.rhs.value) = std::pair(a, b);
    return ForLibrary(product);
  }
  // A matrix can be read whichever way it lies, but a filter's axes must be in the order of the sum.
  if (product.rhs.frozen && spans(product.rhs) > 2) {
    product.rhs.Reorder({roles.batch, roles.summed, roles.columns});
    product.rhs.value = product.rhs.value.builder().Materialize(product.rhs.value);
  }
  return product.Emit();
}

}  // namespace fgc
