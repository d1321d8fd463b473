#include "compiler/schedule/contraction_lowering.h"

#include <algorithm>
#include <map>
#include <utility>
#include <vector>

#include "compiler/base/limits.h"
#include "compiler/ir/core_ops.h"
#include "compiler/ir/core_types.h"
#include "compiler/ir/rewriter.h"
#include "compiler/schedule/gpu_contractions.h"
#include "compiler/schedule/indexer.h"
#include "compiler/schedule/pixel_grouping.h"
#include "compiler/schedule/weight_folding.h"
#include "compiler/schedule/winograd.h"

namespace fgc {
namespace {

using enum OpKind;

class Arranger : public Rewriter {
 public:
  Arranger(const Module& module, const Target& target)
      : Rewriter(module), target_(target), frozen_(FindFrozen(module)), users_(module.values.size()) {
    for (const Op& op : module.ops) {
      for (const ValueId operand : op.operands) users_[operand.index].push_back(&op);
    }
  }

 private:
  const Op* OnlyUser(const Op& op, OpKind kind) const {
    const std::vector<const Op*>& users = users_[op.result().index];
    return users.size() == 1 && users[0]->kind == kind ? users[0] : nullptr;
  }

  void Rewrite(OpId id) override {
    const Op& op = source().ops[id];
    if (const auto done = absorbed_.find(&op); done != absorbed_.end()) return Bind(op.result(), done->second);
    on_device_ = target_.device && IsTensorOp(op.kind) && !frozen_[op.result().index];
    if (op.kind == kConvolution) return Bind(op.result(), Convolve(op, ReadFactor(ConvolutionOp(op).filter, {})));
    if (op.kind != kContract) return Rewriter::Rewrite(id);
    const ContractOp contract(op);
    Contraction product{ReadFactor(contract.lhs, contract.lhs_labels), ReadFactor(contract.rhs, contract.rhs_labels),
                        source().type(op.result()).rank()};
    // A transpose of the result that keeps its rows whole only changes where they are stored.
    const Op* transpose = OnlyUser(op, kTranspose);
    if (transpose == nullptr || TransposeOp(*transpose).order.back() != product.rank - 1) {
      return Bind(op.result(), Emit(product));
    }
    product.Transpose(TransposeOp(*transpose).order);
    absorbed_[transpose] = Emit(product);
  }

  Factor ReadFactor(ValueId operand, Ints labels) {
    return {Lookup(operand), std::move(labels), frozen_[operand.index]};
  }

  Value Convolve(const Op& op, const Factor& filter) {
    const Value x = Lookup(ConvolutionOp(op).input);
    // The fast forms branch, which would keep work on the weights alone from being done ahead of time.
    if (target_.device || frozen_[op.result().index]) {
      return builder().Reshape(ConvolveDirectly(op, x, filter, ConvolutionOp(op).strides), MapType(op.result()).shape);
    }
    Shape sized = x.shape();
    if (!sized[0].is_static()) sized[0] = 1;  // What pays for one image pays for more.
    const std::optional<Ints> shape = StaticSize(filter.value.shape()) ? StaticExtents(sized) : std::nullopt;
    const bool plain = ConvolutionOp(op).groups == 1 && ConvolutionOp(op).strides == Ints{1, 1} &&
                       ConvolutionOp(op).dilations == Ints{1, 1};
    const int tile = plain && shape && x.dtype() == DType::kF32
                         ? ChooseWinogradTile(*shape, *StaticExtents(filter.value.shape()), filter.frozen, target_)
                         : 0;
    if (tile == 0) return ConvolveInPixelGroups(op, x, filter);
    const auto multiply = [&](Value inputs, Value weights) {
      return Emit({{inputs, {0, 1, 2, 3, 4, 6}}, {weights, {3, 4, 6, 5}, filter.frozen}, 6});
    };
    const auto convolve = [&](Value images) { return ConvolveDirectly(op, images, filter, {1, 1}); };
    return WinogradConvolution(x, filter.value, tile, multiply, convolve);
  }

  Value ConvolveInPixelGroups(const Op& op, Value x, const Factor& filter) {
    const Shape result = MapType(op.result()).shape;
    Ints strides = ConvolutionOp(op).strides;
    const std::optional<Ints> extents = StaticExtents(filter.value.shape());
    const bool fits = extents && !strides.empty() && result.end()[-2].is_static() && x.dtype() == DType::kF32 &&
                      ConvolutionOp(op).groups == 1 && ConvolutionOp(op).dilations.back() == 1;
    const int64_t pixels = fits ? ChoosePixelsPerVector(*extents, strides.back(), result.end()[-2].size, target_) : 1;
    const auto direct = [&] {
      return builder().Reshape(ConvolveDirectly(op, x, filter, ConvolutionOp(op).strides), result);
    };
    if (pixels == 1) return direct();
    const Factor wide{FilterForPixels(filter.value, strides.back(), pixels), filter.labels, filter.frozen};
    strides.back() *= pixels;
    return RecomputeNans(builder().Reshape(ConvolveDirectly(op, x, wide, strides), result), direct);
  }

  // A contraction over a view of the input's windows, which is never stored.
  Value ConvolveDirectly(const Op& op, Value x, Factor filter, const Ints& strides) {
    Builder& b = builder();
    const int spatial = x.rank() - 2;
    const int64_t groups = ConvolutionOp(op).groups;
    const Shape taps = Pick(filter.value.shape(), Axes(spatial));
    // A tile wants each pixel's channels side by side.
    const Op* turned = x.MadeBy(kTranspose);
    if (!on_device_ && turned != nullptr && TransposeOp(*turned).order.back() != x.rank() - 1) x = b.Materialize(x);
    Factor input{b.Window(x, taps, strides, ConvolutionOp(op).dilations), Axes(1 + spatial)};
    // The result is [batch, windows..., group, output]; the taps and the input channel are summed.
    const int group = 1 + spatial;
    const int rank = group + 2;
    const int64_t channel = rank + spatial;
    for (const int64_t tap : Axes(spatial)) filter.labels.push_back(input.labels.emplace_back(rank + tap));
    input.labels.insert(input.labels.end(), {group, channel});
    filter.labels.insert(filter.labels.end(), {channel, group, group + 1});
    for (Factor* factor : {&input, &filter}) {
      Shape shape = factor->value.shape();
      shape.back() = shape.back().size / groups;
      shape.insert(shape.end() - 1, groups);
      factor->value = b.Reshape(factor->value, shape);
    }
    return Emit({input, filter, rank});
  }

  Value Emit(Contraction product) {
    if (on_device_) return ArrangeForDevice(product, *target_.device);
    // The operand that is packed should be the one that is frozen, or else the one that holds the last axis.
    const bool last_is_row = std::ranges::count(product.roles().rows, product.rank - 1) > 0;
    if (product.lhs.frozen != product.rhs.frozen ? product.lhs.frozen : last_is_row) {
      std::swap(product.lhs, product.rhs);
    }
    const auto [batch, rows, columns, summed] = product.roles();
    const Shape extents = product.extents();
    const auto size = [&](const Ints& labels) { return StaticSize(Pick(extents, labels)).value_or(limits::kElements); };
    // Tiles need a few columns to fill a vector, and rows to repay packing an operand on every call.
    constexpr int64_t kFewest = 4;
    const bool tiled = product.lhs.value.dtype() == DType::kF32 && columns.size() == 1 && size(columns) >= kFewest &&
                       size(summed) > 0 && (product.rhs.frozen || size(rows) >= kFewest);
    if (!tiled) return product.MultiplyAndSum();
    Ints order = OtherAxes(product.rank, columns);
    order.push_back(columns[0]);
    product.Transpose(order);
    return builder().Transpose(Tiled(product), InversePermutation(order));
  }

  // Whether a tile can walk the operand where it lies. The column, if there is one, must have a stride of 1.
  bool CanReadInPlace(const Factor& factor, int rank, std::optional<int64_t> column) {
    const Module& module = builder().module();
    const auto reshapes = std::ranges::count(module.ViewChain(factor.value.id()), kReshape,
                                             [&](OpId view) { return module.ops[view].kind; });
    if (reshapes > kMostReshapes || module.type(module.Viewed(factor.value.id())).rank() == 0) return false;
    Indexer indexer(module);
    const Index index = indexer.Variables(indexer.Extents(factor.value.id()));
    const Polynomial offset = indexer.ViewedOffset(factor.value.id(), index);
    for (size_t axis = 0; axis < index.size(); ++axis) {
      if (index[axis] == 0 || (factor.labels[axis] < rank && factor.labels[axis] != column)) continue;
      const std::optional<Polynomial> stride = indexer.Stride(offset, SymbolOf(index[axis]));
      const auto varies = [&](const Polynomial& other) {
        return other != 0 && indexer.DependsOn(*stride, SymbolOf(other));
      };
      if (!stride || std::ranges::any_of(index, varies) || (factor.labels[axis] == column && stride != 1)) return false;
    }
    return true;
  }

  // Stores the operand in panels, and leaves it as a view of them with its old meaning.
  void Pack(Factor& factor, const LabelRoles& roles) {
    Builder& b = builder();
    factor.Reorder({roles.batch, roles.summed, roles.columns});
    const Shape logical = factor.value.shape();
    const int last = factor.value.rank() - 1;
    const Value panels = (b.Extent(logical[last]) + (kPanelWidth - 1)) / kPanelWidth;
    Shape padded = logical;
    padded[last] = Builder::AsDim(panels * kPanelWidth);
    Shape split = logical;
    split[last] = Builder::AsDim(panels);
    split.emplace_back(kPanelWidth);
    Ints order = OtherAxes(last + 2, {last});
    order.insert(order.begin() + std::ssize(roles.batch), last);

    const Value wide = b.Pad(factor.value, b.Scalar(DType::kF32, 0), Values(last + 1, b.Index(0)), padded);
    const Value packed = b.Materialize(b.Transpose(b.Reshape(wide, split), order));
    factor.value =
        b.SliceAxis(b.Reshape(b.Transpose(packed, InversePermutation(order)), padded), last, b.Index(0), logical[last]);
  }

  Value Tiled(Contraction product) {
    auto& [lhs, rhs, rank] = product;
    const LabelRoles roles = product.roles();
    if (!CanReadInPlace(lhs, rank, std::nullopt)) {
      lhs.Reorder({roles.batch, roles.rows, roles.summed});
      lhs.value = builder().Materialize(lhs.value);
    }
    // Steps that are far apart evict one another, so an operand is read unpacked only if it is small or narrow.
    const int64_t depth = StaticSize(rhs.Extents(roles.summed)).value_or(limits::kElements);
    const auto is_compact = [&](Dim width) {
      return width.size <= 2 * kPanelWidth || depth * width.size * ByteSize(DType::kF32) <= target_.l1_bytes / 2;
    };
    const Dim width = rhs.Extents(roles.columns)[0];
    // The same goes for a first operand that is stored transposed, as in a weight's gradient.
    const Dim height = roles.rows.size() == 1 ? lhs.Extents(roles.rows)[0] : Dim();
    if (height.is_static() && !is_compact(height) && !is_compact(width) && CanReadInPlace(lhs, rank, roles.rows[0])) {
      Pack(lhs, {roles.batch, {}, roles.rows, roles.summed});
    }
    const bool in_place = !rhs.frozen && width.is_static() && is_compact(width) && CanReadInPlace(rhs, rank, rank - 1);
    if (!in_place) Pack(rhs, roles);
    return in_place ? product.Emit() : product.Emit({.panels = roles.summed});
  }

  const Target& target_;
  std::vector<bool> frozen_;
  std::vector<std::vector<const Op*>> users_;
  std::map<const Op*, Value> absorbed_;  // Ops whose work a product has taken on.
  // Whether the op that is being rewritten runs on a GPU. Work on the weights alone is done by the host.
  bool on_device_ = false;
};

}  // namespace

Module LowerContractions(const Module& module, const Target& target) { return Arranger(module, target).Run(); }

}  // namespace fgc
