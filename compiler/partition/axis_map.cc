#include "compiler/partition/axis_map.h"

#include <algorithm>

#include "compiler/ir/core_ops.h"

namespace fgc {
namespace {

using enum OpKind;

constexpr int64_t kWhole = AxisMap::kWhole;

bool IsZero(const Module& module, ValueId value) {
  const ValueInfo& info = module.values[module.Viewed(value)];
  return info.kind == ValueInfo::Kind::kConstant && info.type.rank() == 0 && info.literal.As<Tensor>()->Real(0) == 0;
}

class Mapper {
 public:
  Mapper(const Module& module, const Op& op) : module_(module), op_(op), result_(module.type(op.result()).shape) {
    for (const ValueId operand : op.operands) map_.operands.emplace_back(module.type(operand).rank(), kWhole);
    map_.result = Axes(std::ssize(result_));
  }

  AxisMap Run() {
    Fill();
    return std::move(map_);
  }

 private:
  const Shape& ShapeOf(size_t operand) const { return module_.type(op_.operands[operand]).shape; }
  int64_t rank() const { return std::ssize(result_); }

  // Gives the first `operands` operands the result's labels. Axes that fail `is_free` cannot be split.
  void Alike(size_t operands, absl::FunctionRef<bool(int64_t)> is_free) {
    for (int64_t& label : map_.result) label = is_free(label) ? label : kWhole;
    std::fill_n(map_.operands.begin(), operands, map_.result);
  }

  // For a slice, a pad or an update. It can be split along the axes that it neither shifts nor resizes.
  void Shifted(size_t operands, std::span<const ValueId> offsets) {
    Alike(operands, [&](int64_t axis) {
      return ShapeOf(operands - 1)[axis] == result_[axis] && IsZero(module_, offsets[axis]) &&
             (op_.kind != kSlice || SliceOp(op_).strides[axis] == 1);
    });
  }

  void Reshape() {
    std::ranges::fill(map_.result, kWhole);
    for (const auto& [from, to] : RegroupedAxes(ShapeOf(0), result_)) {
      map_.operands[0][from[0]] = map_.result[to[0]] = to[0];
    }
  }

  void Broadcast() {
    const Ints axes = BroadcastOp(op_).axes;
    for (size_t axis = 0; axis < axes.size(); ++axis) {
      if (ShapeOf(0)[axis] == result_[axes[axis]]) map_.operands[0][axis] = axes[axis];
      if (!ShapeOf(0)[axis].is_static()) map_.operands[0][axis] = map_.result[axes[axis]] = kWhole;
    }
  }

  // For a window or a convolution. The image's axes stay whole, since there is no exchange of halos.
  void Slide() {
    const bool mixes_channels = op_.kind == kConvolution;
    for (int64_t& label : std::span(map_.result).subspan(1, rank() - 2)) label = kWhole;
    map_.operands[0].front() = 0;
    if (mixes_channels && ConvolutionOp(op_).groups > 1) {
      map_.result.back() = kWhole;
      return;
    }
    map_.operands[0].back() = mixes_channels ? rank() : rank() - 1;
    if (!mixes_channels) return;
    map_.operands[1].end()[-2] = rank();
    map_.operands[1].back() = rank() - 1;
  }

  // The table can be split by rows. A rank gives zeros for the rows that it lacks, so the result is a partial sum.
  void Gather() {
    const int64_t axis = GatherOp(op_).axis;
    const auto inserted = std::ssize(ShapeOf(1));
    for (int64_t i = 0; i < inserted; ++i) map_.operands[1][i] = axis + i;
    for (int64_t i = 0; i < std::ssize(ShapeOf(0)); ++i) map_.operands[0][i] = i < axis ? i : i + inserted - 1;
    map_.operands[0][axis] = rank();
  }

  // A scatter that adds can also be split by destination row: each rank drops the updates of the others' rows. If it
  // adds into zeros, it can be split by updates too, which leaves a partial sum.
  void Scatter() {
    const int64_t depth = ShapeOf(1)[1].size;
    const bool adds = ScatterOp(op_).combiner == kAdd;
    Alike(1, [&](int64_t axis) { return axis >= depth || (adds && depth == 1); });
    std::copy(map_.result.begin() + depth, map_.result.end(), map_.operands[2].begin() + 1);
    if (adds && IsZero(module_, ScatterOp(op_).input)) map_.operands[1][0] = map_.operands[2][0] = rank();
  }

  void Reduce() {
    map_.combiner = ReduceOp(op_).combiner;
    map_.operands[0] = Axes(std::ssize(ShapeOf(0)));
    map_.result = OtherAxes(std::ssize(ShapeOf(0)), ReduceOp(op_).axes);
  }

  void Fill() {
    switch (op_.kind) {
      case kBroadcast:
        return Broadcast();
      case kTranspose:
        map_.operands[0] = InversePermutation(TransposeOp(op_).order);
        return;
      case kReshape:
        return Reshape();
      case kSlice:
        return Shifted(1, SliceOp(op_).starts);
      case kPad:
        return Shifted(1, PadOp(op_).before);
      case kUpdate:
        return Shifted(2, UpdateOp(op_).starts);
      case kWindow:
      case kConvolution:
        return Slide();
      case kGather:
        return Gather();
      case kConcat:
        return Alike(op_.operands.size(), [&](int64_t axis) { return axis != ConcatOp(op_).axis; });
      case kScan:
      case kSort:
        return Alike(1, [&](int64_t axis) { return axis + 1 < rank(); });
      case kIota:
      case kComposite:
        return Alike(0, [](int64_t) { return false; });
      case kReduce:
        return Reduce();
      case kContract:
        map_.operands = {ContractOp(op_).lhs_labels, ContractOp(op_).rhs_labels};
        return;
      case kScatter:
        return Scatter();
      case FGC_ELEMENTWISE_OPS:
      case kMaterialize:
      case kShard:
      case kMark:
        return Alike(op_.operands.size(), [](int64_t) { return true; });
      case FGC_NON_TENSOR_OPS:
        UnexpectedOp(op_.kind);
    }
  }

  const Module& module_;
  const Op& op_;
  const Shape& result_;
  AxisMap map_;
};

}  // namespace

int64_t AxisMap::label_count() const {
  int64_t count = 0;
  for (const int64_t label : result) count = std::max(count, label + 1);
  for (const Ints& labels : operands) {
    for (const int64_t label : labels) count = std::max(count, label + 1);
  }
  return count;
}

AxisMap MapAxes(const Module& module, const Op& op) { return Mapper(module, op).Run(); }

std::vector<std::pair<Ints, Ints>> RegroupedAxes(const Shape& from, const Shape& to) {
  std::vector<std::pair<Ints, Ints>> groups;
  std::pair<Ints, Ints> open;
  int64_t size_from = 1;
  int64_t size_to = 1;
  for (int64_t i = 0, j = 0; i < std::ssize(from) || j < std::ssize(to);) {
    const bool takes_from = j == std::ssize(to) || (i < std::ssize(from) && size_from <= size_to);
    const Dim dim = takes_from ? from[i++] : to[j++];
    if (dim == 1) continue;
    // A dynamic extent is never split, and can be passed over only if it stays as it is.
    if (!dim.is_static() && takes_from && open.first.empty() && j < std::ssize(to) && to[j] == dim) {
      ++j;
      continue;
    }
    if (dim.size <= 0) break;
    if (takes_from) {
      open.first.push_back(i - 1);
      size_from *= dim.size;
    } else {
      open.second.push_back(j - 1);
      size_to *= dim.size;
    }
    if (size_from == size_to) groups.push_back(std::exchange(open, {}));
  }
  return groups;
}

}  // namespace fgc
