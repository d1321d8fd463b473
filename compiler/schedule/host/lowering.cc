#include "compiler/schedule/host/lowering.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "compiler/base/limits.h"
#include "compiler/math/arrays.h"
#include "compiler/schedule/host/pixel_grouping.h"
#include "compiler/schedule/host/winograd.h"
#include "compiler/schedule/indexer.h"

namespace fgc::host {
namespace {

using enum OpKind;

// Whether a tile can walk the operand where it lies. The label `adjacent`, if there is one, must have a stride of 1.
bool CanReadInPlace(const Factor& factor, int rank, std::optional<int64_t> adjacent) {
  const Module& module = factor.value.builder().module();
  const auto reshapes = std::ranges::count(module.ViewChain(factor.value.id()), kReshape,
                                           [&](OpId view) { return module.ops[view].kind; });
  if (reshapes > kMostReshapes || module.type(module.Viewed(factor.value.id())).rank() == 0) return false;
  Indexer indexer(module);
  const Index index = indexer.Variables(indexer.Extents(factor.value.id()));
  const Polynomial offset = indexer.ViewedOffset(factor.value.id(), index);
  for (size_t axis = 0; axis < index.size(); ++axis) {
    if (index[axis] == 0 || (factor.labels[axis] < rank && factor.labels[axis] != adjacent)) continue;
    const std::optional<Polynomial> stride = indexer.Stride(offset, SymbolOf(index[axis]));
    const auto varies = [&](const Polynomial& other) {
      return other != 0 && indexer.DependsOn(*stride, SymbolOf(other));
    };
    if (!stride || std::ranges::any_of(index, varies) || (factor.labels[axis] == adjacent && stride != 1)) return false;
  }
  return true;
}

// Stores the operand in panels of `width` columns, and leaves it as a view of them with its old meaning. Within a
// column, each `terms` neighbours along the last summed axis lie together.
void Pack(Factor& factor, const LabelRoles& roles, int64_t width, int64_t terms = 1) {
  Builder& b = factor.value.builder();
  factor.Reorder({roles.batch, roles.summed, roles.columns});
  const Shape logical = factor.value.shape();
  const int last = factor.value.rank() - 1;
  const Value panels = CeilDivide(b.Extent(logical[last]), static_cast<double>(width));
  const Shape padded = Replaced(logical, last, ToDim(panels * static_cast<double>(width)));
  Shape by_panel = Inserted<Dim>(Replaced(logical, last, ToDim(panels)), last + 1, width);
  Ints order = Inserted<int64_t>(OtherAxes(last + 2, {last}), std::ssize(roles.batch), last);
  if (terms > 1) {
    by_panel = Inserted<Dim>(Replaced<Dim>(by_panel, last - 1, logical[last - 1].size / terms), last, terms);
    for (int64_t& axis : order) axis += axis >= last ? 1 : 0;
    order.push_back(last);
  }

  const Value wide = b.Pad(factor.value, b.Scalar(factor.value.dtype(), 0), Values(last + 1, b.Index(0)), padded);
  const Value packed = b.Materialize(b.Transpose(b.Reshape(wide, by_panel), order));
  factor.value =
      b.SliceAxis(b.Reshape(b.Transpose(packed, InversePermutation(order)), padded), last, b.Index(0), logical[last]);
}

// Stores a copy of the operand with its axes in this order.
void Store(Factor& factor, std::initializer_list<Ints> groups) {
  factor.Reorder(groups);
  factor.value = factor.value.builder().Materialize(factor.value);
}

// Lengthens a static axis with zeros, to a multiple of `terms`.
Value PadToMultiple(Value x, int64_t axis, int64_t terms) {
  return PadAxis(x, axis, x.builder().Index(0), RoundUp(x.dim(axis).size, terms));
}

// For a unit that takes several terms at once, which must be neighbours along the last summed axis.
Value EmitForDotProducts(Contraction contraction, const MatrixUnit& unit) {
  Factor& lhs = contraction.lhs;
  const LabelRoles roles = contraction.roles();
  for (Factor* factor : {&lhs, &contraction.rhs}) {
    factor->value = PadToMultiple(factor->value, AxesOfLabels(factor->labels, {roles.summed}).back(), unit.k);
  }
  if (!CanReadInPlace(lhs, contraction.rank, roles.summed.back())) Store(lhs, {roles.batch, roles.rows, roles.summed});
  // Vectors can transpose an operand, or interleave its rows, but not both at once.
  Factor& rhs = contraction.rhs;
  if (!rhs.is_precomputable && !CanReadInPlace(rhs, contraction.rank, roles.columns[0])) {
    Store(rhs, {roles.batch, roles.summed, roles.columns});
  }
  Pack(rhs, roles, unit.panel_columns, unit.k);
  return contraction.Emit({.panels = roles.summed});
}

// The value, in a form whose elements lie in order in memory.
Value Dense(Value x) {
  const Module& module = x.builder().module();
  const auto is_reshape = [&](OpId view) { return module.ops[view].kind == kReshape; };
  return std::ranges::all_of(module.ViewChain(x.id()), is_reshape) ? x : x.builder().Materialize(x);
}

Value EmitBlockScaled(Contraction contraction, const MatrixUnit& unit) {
  const LabelRoles roles = contraction.roles();
  BlockScales<Value>& scales = *contraction.scales;
  for (Value* value : {&contraction.lhs.value, &scales.lhs_scales, &scales.lhs_offsets}) *value = Dense(*value);
  const auto pack = [&](Factor& factor, const Ints& summed, int64_t terms) {
    Pack(factor, {.columns = roles.columns, .summed = summed}, unit.panel_columns, terms);
    factor.Reorder({roles.columns, summed});
  };
  pack(contraction.rhs, roles.summed, unit.k);
  Factor by_block{scales.rhs_scales, {roles.columns[0], roles.summed[0]}};
  pack(by_block, {roles.summed[0]}, 1);
  scales.rhs_scales = by_block.value;
  return contraction.Emit({.panels = roles.summed});
}

// Whether it pays to pack the second operand for dot products on every call. Copying windows never does.
bool RepaysPacking(const Contraction& contraction, const MatrixUnit& unit) {
  constexpr int64_t kFewest = 32;
  const LabelRoles roles = contraction.roles();
  const auto is_long = [&](const Ints& labels) {
    return StaticSize(Pick(contraction.extents(), labels)).value_or(kFewest) >= kFewest;
  };
  const bool reads_in_place = contraction.lhs.Extents(roles.summed).back().size % unit.k == 0 &&
                              CanReadInPlace(contraction.lhs, contraction.rank, roles.summed.back());
  return unit.k > 1 && unit.is_native() && is_long(roles.rows) && is_long(roles.summed) &&
         (reads_in_place || !IsWindows(contraction.lhs.value));
}

// Gives the operands the types that they had before they were widened, as far as the target has a unit for those.
void Narrow(Contraction& contraction, const Target& target) {
  const Ints summed = contraction.roles().summed;
  if (summed.empty() || !contraction.lhs.Extents(summed).back().is_static()) return;
  Contraction narrow = contraction;
  narrow.rhs.value = Unwidened(contraction.rhs.value);
  for (const Value lhs : {Unwidened(contraction.lhs.value), contraction.lhs.value}) {
    narrow.lhs.value = lhs;
    const MatrixUnit* unit = narrow.FindUnit(target, MatrixUnit::Kind::kInstruction);
    if (unit == nullptr || (!narrow.rhs.is_precomputable && !RepaysPacking(narrow, *unit))) continue;
    contraction = narrow;
    return;
  }
}

// Builds the contraction, after copying or packing each operand that tiles could not read well where it lies.
Value EmitForTiles(Contraction contraction, const MatrixUnit& unit, const Target& target) {
  if (unit.k > 1) return EmitForDotProducts(contraction, unit);
  Factor& lhs = contraction.lhs;
  Factor& rhs = contraction.rhs;
  const int rank = contraction.rank;
  const LabelRoles roles = contraction.roles();
  if (!CanReadInPlace(lhs, rank, std::nullopt)) Store(lhs, {roles.batch, roles.rows, roles.summed});
  // Steps that are far apart evict one another, so an operand is read unpacked only if it is small or narrow.
  const int64_t depth = StaticSize(rhs.Extents(roles.summed)).value_or(limits::kElements);
  const auto is_compact = [&](Dim width, DType dtype) {
    return width.size <= 2 * unit.panel_columns || depth * width.size * ByteSize(dtype) <= target.l1_bytes / 2;
  };
  const Dim width = rhs.Extents(roles.columns)[0];
  // The same goes for a first operand that is stored transposed, as in a weight's gradient.
  const Dim height = roles.rows.size() == 1 ? lhs.Extents(roles.rows)[0] : Dim();
  if (height.is_static() && !is_compact(height, unit.lhs) && !is_compact(width, unit.rhs) &&
      CanReadInPlace(lhs, rank, roles.rows[0])) {
    Pack(lhs, {roles.batch, {}, roles.rows, roles.summed}, unit.panel_columns);
  }
  if (!rhs.is_precomputable && width.is_static() && is_compact(width, unit.rhs) &&
      CanReadInPlace(rhs, rank, rank - 1)) {
    return contraction.Emit();
  }
  Pack(rhs, roles, unit.panel_columns);
  return contraction.Emit({.panels = roles.summed});
}

// The unit that takes both the convolution's operands as they were before they were widened, or null.
const MatrixUnit* FindDotProduct(const Convolution& convolution, const Target& target) {
  const MatrixUnit* unit = FindMatrixUnit(target, MatrixUnit::Kind::kInstruction, Unwidened(convolution.input).dtype(),
                                          Unwidened(convolution.filter.value).dtype(), convolution.accumulator);
  return unit != nullptr && unit->k > 1 && convolution.filter.is_precomputable ? unit : nullptr;
}

// The result is that of Convolution::AsContraction.
Value LowerAsGemm(Convolution convolution, const Target& target) {
  Value& input = convolution.input;
  Value& filter = convolution.filter.value;
  const bool is_depthwise = convolution.attrs.groups > 1 && filter.dim(-2) == 1;
  if (const MatrixUnit* unit = FindDotProduct(convolution, target); unit != nullptr && !is_depthwise) {
    input = Unwidened(input);
    filter = Unwidened(filter);
    // Padding the image's channels spares a padded copy of all its windows.
    if (convolution.attrs.groups == 1) {
      input = PadToMultiple(input, input.rank() - 1, unit->k);
      filter = PadToMultiple(filter, filter.rank() - 2, unit->k);
    }
  } else if (is_depthwise) {
    input = Unwidened(input);  // It is widened again in the loop, and so never stored wide.
  }
  // A tile wants each pixel's channels side by side.
  const Op* transpose = input.MadeBy(kTranspose);
  if (transpose != nullptr && TransposeOp(*transpose).order.back() != input.rank() - 1) {
    input = input.builder().Materialize(input);
  }
  return LowerContraction(convolution.AsContraction(), target);
}

Value LowerDirectly(const Convolution& convolution, const Target& target) {
  return convolution.input.builder().Reshape(LowerAsGemm(convolution, target), convolution.result);
}

Value LowerByWinograd(const Convolution& convolution, int tile, const Target& target) {
  const auto multiply = [&](Value inputs, Value weights) {
    return LowerContraction(
        {{inputs, {0, 1, 2, 3, 4, 6}}, {weights, {3, 4, 6, 5}, convolution.filter.is_precomputable}, 6}, target);
  };
  const auto convolve = [&](Value images) {
    return LowerAsGemm({images, convolution.filter, convolution.attrs}, target);
  };
  return WinogradConvolution(convolution.input, convolution.filter.value, tile, multiply, convolve);
}

Value LowerInPixelGroups(const Convolution& convolution, int64_t pixels, const Target& target) {
  Convolution grouped = convolution;
  grouped.filter.value = FilterForPixels(convolution.filter.value, convolution.attrs.strides.back(), pixels);
  grouped.attrs.strides.back() *= pixels;
  return RecomputeNans(LowerDirectly(grouped, target), [&] { return LowerDirectly(convolution, target); });
}

}  // namespace

Value LowerContraction(Contraction contraction, const Target& target) {
  // Tiles need a few columns to fill a vector, and a few rows to repay packing an operand on every call.
  constexpr int64_t kFewestLines = 4;
  if (contraction.scales) {
    return EmitBlockScaled(
        contraction, *FindMatrixUnit(target, MatrixUnit::Kind::kInstruction, DType::kI8, DType::kU8, DType::kI32));
  }
  // The operand that is packed should be the precomputable one, or else the one that holds the last axis.
  const bool last_is_row = std::ranges::count(contraction.roles().rows, contraction.rank - 1) > 0;
  const bool one_is_precomputable = contraction.lhs.is_precomputable != contraction.rhs.is_precomputable;
  if (one_is_precomputable ? contraction.lhs.is_precomputable : last_is_row) {
    std::swap(contraction.lhs, contraction.rhs);
  }

  const LabelRoles roles = contraction.roles();
  const Shape extents = contraction.extents();
  const auto size = [&](const Ints& labels) { return StaticSize(Pick(extents, labels)).value_or(limits::kElements); };
  const bool is_tiled = roles.columns.size() == 1 && size(roles.columns) >= kFewestLines && size(roles.summed) > 0 &&
                        (contraction.rhs.is_precomputable || size(roles.rows) >= kFewestLines);
  if (is_tiled) Narrow(contraction, target);
  const MatrixUnit* unit = contraction.FindUnit(target, MatrixUnit::Kind::kInstruction);
  if (!is_tiled || unit == nullptr) return contraction.MultiplyAndSum();
  Ints order = OtherAxes(contraction.rank, roles.columns);
  order.push_back(roles.columns[0]);
  contraction.Transpose(order);
  return contraction.lhs.value.builder().Transpose(EmitForTiles(contraction, *unit, target), InversePermutation(order));
}

Value LowerConvolution(const Convolution& convolution, const Target& target) {
  const ConvolutionAttrs& attrs = convolution.attrs;
  const DType dtype = convolution.input.dtype();
  const MatrixUnit* unit = FindMatrixUnit(target, MatrixUnit::Kind::kInstruction, dtype, dtype, dtype);
  const std::optional<Ints> filter = StaticExtents(convolution.filter.value.shape());
  // The other two forms branch, which would keep work on the weights alone from being done ahead of time. They would
  // also store a narrow filter wide.
  if (convolution.is_precomputable || unit == nullptr || !filter || attrs.groups != 1 || attrs.strides.empty() ||
      (convolution.filter.is_precomputable && Unwidened(convolution.filter.value).dtype() != dtype)) {
    return LowerDirectly(convolution, target);
  }

  Shape sized = convolution.input.shape();
  if (!sized[0].is_static()) sized[0] = 1;  // What pays for one image pays for more.
  const std::optional<Ints> input = StaticExtents(sized);
  // Winograd's bounds on its error are worked out for f32.
  if (input && dtype == DType::kF32 && attrs.strides == Ints{1, 1} && attrs.dilations == Ints{1, 1}) {
    const int tile = ChooseWinogradTile(*input, *filter, convolution.filter.is_precomputable, unit->n);
    if (tile != 0) return LowerByWinograd(convolution, tile, target);
  }

  const Dim width = convolution.result.end()[-2];
  if (width.is_static() && attrs.dilations.back() == 1) {
    const int64_t pixels = ChoosePixelsPerVector(*filter, attrs.strides.back(), width.size, unit->n);
    if (pixels > 1) return LowerInPixelGroups(convolution, pixels, target);
  }
  return LowerDirectly(convolution, target);
}

}  // namespace fgc::host
