#include "compiler/ir/core_types.h"

#include <algorithm>
#include <span>
#include <vector>

#include "compiler/ir/core_ops.h"

namespace fgc {
namespace {

bool Has(const Ints& items, int64_t item) { return std::ranges::count(items, item) > 0; }

bool AreDistinctBelow(const Ints& axes, int64_t limit) {
  return std::ranges::all_of(
      axes, [&](int64_t axis) { return axis >= 0 && axis < limit && std::ranges::count(axes, axis) == 1; });
}

bool IsIn(OpDomain domain, DType dtype) {
  switch (domain) {
    case OpDomain::kAny:
      break;
    case OpDomain::kNumbers:
      return dtype != DType::kBool;
    case OpDomain::kFloats:
      return IsFloat(dtype);
    case OpDomain::kIntegers:
      return IsInteger(dtype);
    case OpDomain::kBits:
      return !IsFloat(dtype);
    case OpDomain::kBools:
      return dtype == DType::kBool;
  }
  return true;
}

// Whether a contraction can multiply and sum an operand in `accumulator`, which must hold each of its values.
bool Accumulates(DType operand, DType accumulator) {
  return !IsHalf(accumulator) && IsFloat(operand) == IsFloat(accumulator) &&
         (operand == accumulator ||
          (ByteSize(operand) < ByteSize(accumulator) && Promote(operand, accumulator) == accumulator));
}

class Rule {
 public:
  Rule(const Module& module, const Op& op) : op_(op), result_(module.type(op.result())) {
    for (const ValueId operand : op.operands) operands_.push_back(module.type(operand));
  }

  // Each case first counts the operands, so that the checks after it may index them.
  bool Holds() const {
    using enum OpKind;
    const auto is_tensor = [](const Type& type) { return type.kind == Type::Kind::kTensor; };
    if (!is_tensor(result_) || !std::ranges::all_of(operands_, is_tensor)) return false;
    switch (op_.kind) {
      case FGC_ELEMENTWISE_OPS:
        return Takes(TraitsOf(op_.kind).arity) && Elementwise();
      case kBroadcast:
        return Takes(1) && KeepsDType() && Broadcast(BroadcastOp(op_));
      case kTranspose:
        return Takes(1) && KeepsDType() && Transpose(TransposeOp(op_));
      case kReshape:
        return Takes(1) && KeepsDType() && KeepsSize();
      case kSlice:
        return EndsWithOffsets(1) && KeepsDType() && std::ssize(SliceOp(op_).strides) == x().rank();
      case kWindow:
        return Takes(1) && KeepsDType() && Window(WindowOp(op_));
      case kPad:
        return EndsWithOffsets(2) && KeepsDType() && operands_[1] == Type{x().dtype};
      case kGather:
        return Takes(2) && KeepsDType() && Gather(GatherOp(op_));
      case kConcat:
        return !operands_.empty() && Concat(ConcatOp(op_));
      case kMaterialize:
      case kMark:
        return Takes(1) && x() == result_;
      case kShard:
        return Takes(1) && x() == result_ && Shard(ShardOp(op_));
      case kComposite:
        return Takes(1) && x() == result_ && AreDistinctBelow(CompositeOp(op_).axes, x().rank());
      case kIota:
        return Takes(0) && result_.rank() == 1 && IsInteger(result_.dtype);
      case kReduce:
        return Takes(1) && KeepsDType() && Reduce(ReduceOp(op_));
      case kScan:
        return Takes(1) && Combines(ScanOp(op_).combiner) && x() == result_ && x().rank() > 0;
      case kSort:
        return Takes(1) && Sort();
      case kContract:
        return (Takes(2) && Contract(ContractOp(op_))) || (Takes(5) && BlockScaled(ContractOp(op_)));
      case kConvolution:
        return Takes(2) && KeepsDType() && Convolution(ConvolutionOp(op_));
      case kScatter:
        return Takes(3) && x() == result_ && Scatter(ScatterOp(op_));
      case kUpdate:
        return EndsWithOffsets(2) && x() == result_ && operands_[1].dtype == x().dtype &&
               operands_[1].rank() == x().rank();
      case FGC_NON_TENSOR_OPS:
        break;
    }
    UnexpectedOp(op_.kind);
  }

 private:
  const Type& x() const { return operands_[0]; }
  bool Takes(size_t count) const { return operands_.size() == count; }
  bool KeepsDType() const { return x().dtype == result_.dtype; }

  bool KeepsSize() const {
    const std::optional<int64_t> from = StaticSize(x().shape);
    const std::optional<int64_t> to = StaticSize(result_.shape);
    return !from || !to || from == to;
  }

  // Whether the operands from `first` on are one i64 for each axis.
  bool EndsWithOffsets(size_t first) const {
    return Takes(first + result_.rank()) && x().rank() == result_.rank() &&
           std::all_of(operands_.begin() + static_cast<int>(first), operands_.end(),
                       [](const Type& type) { return type == Type{DType::kI64}; });
  }

  bool Elementwise() const {
    if (!std::ranges::all_of(operands_, [&](const Type& type) { return type.shape == result_.shape; })) return false;
    if (op_.kind == OpKind::kCast) return true;
    if (op_.kind == OpKind::kSelect) {
      return x().dtype == DType::kBool && operands_[1] == result_ && operands_[2] == result_;
    }
    return operands_.back().dtype == x().dtype && IsIn(TraitsOf(op_.kind).domain, x().dtype) &&
           result_.dtype == (IsComparison(op_.kind) ? DType::kBool : x().dtype);
  }

  bool Broadcast(const BroadcastAttrs& attrs) const {
    if (std::ssize(attrs.axes) != x().rank() || !AreDistinctBelow(attrs.axes, result_.rank())) return false;
    return std::ranges::equal(x().shape, Pick(result_.shape, attrs.axes),
                              [](Dim from, Dim to) { return from == to || from == 1 || !from.is_static(); });
  }

  bool Transpose(const TransposeAttrs& attrs) const {
    return std::ssize(attrs.order) == x().rank() && AreDistinctBelow(attrs.order, x().rank()) &&
           Pick(x().shape, attrs.order) == result_.shape;
  }

  // Whether the strides and the dilations cover the axes between the batch and the channels.
  bool Slides(const Ints& strides, const Ints& dilations) const {
    return x().rank() >= 3 && std::ssize(strides) == x().rank() - 2 && std::ssize(dilations) == x().rank() - 2 &&
           result_.rank() > 0 && result_.shape[0] == x().shape[0];
  }

  bool Window(const WindowAttrs& attrs) const {
    return Slides(attrs.strides, attrs.dilations) && result_.rank() == 2 * x().rank() - 2 &&
           result_.shape.back() == x().shape.back();
  }

  bool Convolution(const ConvolutionAttrs& attrs) const {
    const Type& filter = operands_[1];
    return Slides(attrs.strides, attrs.dilations) && attrs.groups > 0 && filter.dtype == x().dtype &&
           filter.rank() == x().rank() && result_.rank() == x().rank() && result_.shape.back() == filter.shape.back();
  }

  bool Gather(const AxisAttrs& attrs) const {
    const Type& indices = operands_[1];
    if (!AreDistinctBelow({attrs.axis}, x().rank()) || !IsInteger(indices.dtype)) return false;
    Shape shape = x().shape;
    shape.insert(shape.erase(shape.begin() + attrs.axis), indices.shape.begin(), indices.shape.end());
    return shape == result_.shape;
  }

  bool Concat(const AxisAttrs& attrs) const {
    if (!AreDistinctBelow({attrs.axis}, result_.rank())) return false;
    const Ints others = OtherAxes(result_.rank(), {attrs.axis});
    return std::ranges::all_of(operands_, [&](const Type& part) {
      return part.dtype == result_.dtype && part.rank() == result_.rank() &&
             Pick(part.shape, others) == Pick(result_.shape, others);
    });
  }

  bool Shard(const ShardAttrs& attrs) const {
    return std::ssize(attrs.to) == x().rank() && std::ssize(attrs.from) == x().rank();
  }

  bool Combines(OpKind combiner) const {
    using enum OpKind;
    return x().dtype == DType::kBool ? combiner == kAnd || combiner == kOr
                                     : combiner == kAdd || combiner == kMul || combiner == kMax || combiner == kMin;
  }

  bool Reduce(const ReduceAttrs& attrs) const {
    return Combines(attrs.combiner) && AreDistinctBelow(attrs.axes, x().rank()) &&
           Pick(x().shape, OtherAxes(x().rank(), attrs.axes)) == result_.shape;
  }

  bool Sort() const {
    return x().rank() > 0 && SortKeyType(x().dtype) == x().dtype && result_.dtype == DType::kI64 &&
           result_.rank() == x().rank() && std::equal(x().shape.begin(), x().shape.end() - 1, result_.shape.begin());
  }

  // The accumulator must hold both operands, labels must agree on their extents, and a summed label must be in both
  // operands.
  bool Contract(const ContractAttrs& attrs) const {
    const Type& lhs = operands_[0];
    const Type& rhs = operands_[1];
    const bool rounds_back = result_.dtype == lhs.dtype && result_.dtype == rhs.dtype;
    if (!Accumulates(lhs.dtype, attrs.accumulator) || !Accumulates(rhs.dtype, attrs.accumulator) ||
        (result_.dtype != attrs.accumulator && !rounds_back)) {
      return false;
    }
    const Ints& left = attrs.lhs_labels;
    const Ints& right = attrs.rhs_labels;
    if (std::ssize(left) != lhs.rank() || std::ssize(right) != rhs.rank()) return false;
    const int64_t most = std::ssize(left) + std::ssize(right);
    if (!AreDistinctBelow(left, most) || !AreDistinctBelow(right, most)) return false;
    Shape extents = LabelExtents(lhs.shape, left, rhs.shape, right);
    if (Pick(extents, left) != lhs.shape || Pick(extents, right) != rhs.shape) return false;
    for (int64_t label = result_.rank(); label < std::ssize(extents); ++label) {
      if (!Has(left, label) || !Has(right, label)) return false;
    }
    if (attrs.panels && !std::ranges::is_permutation(*attrs.panels, Roles(left, right, result_.rank()).summed)) {
      return false;
    }
    if (attrs.has_nibbles || (attrs.softmax && !NormalisesLastAxis(left))) return false;
    extents.resize(result_.rank());
    return extents == result_.shape;
  }

  bool NormalisesLastAxis(const Ints& labels) const {
    const auto is_summed = [&](int64_t label) { return label >= result_.rank(); };
    return IsFloat(x().dtype) && std::ranges::count_if(labels, is_summed) == 1 && is_summed(labels.back());
  }

  bool BlockScaled(const ContractAttrs& attrs) const {
    if (x().rank() != 3 || result_.rank() != 2 || !x().shape[1].is_static() || !x().shape[2].is_static()) return false;
    const Dim rows = result_.shape[0];
    const Dim columns = result_.shape[1];
    const Dim blocks = x().shape[1];
    const int64_t terms = x().shape[2].size;
    const int64_t bytes = attrs.has_nibbles ? terms / 2 : terms;
    const std::vector<Type> wanted{{DType::kI8, {rows, blocks, terms}},
                                   {DType::kU8, {columns, blocks, bytes}},
                                   {DType::kF32, {rows, blocks}},
                                   {DType::kI32, {rows, blocks}},
                                   {DType::kBF16, {columns, blocks}}};
    ContractAttrs form{{0, 2, 3}, {1, 2, 3}, DType::kF32, attrs.has_nibbles};
    if (attrs.panels) form.panels = {2, 3};
    return attrs == form && operands_ == wanted && result_.dtype == DType::kF32 && terms % 8 == 0;
  }

  bool Scatter(const ScatterAttrs& attrs) const {
    const Type& indices = operands_[1];
    if (!IsInteger(indices.dtype) || indices.rank() != 2 || (attrs.combiner && !Combines(*attrs.combiner))) {
      return false;
    }
    const int64_t depth = indices.shape[1].size;
    if (depth < 0 || depth > x().rank()) return false;
    Shape shape(x().shape.begin() + depth, x().shape.end());
    shape.insert(shape.begin(), indices.shape[0]);
    return operands_[2] == Type{x().dtype, shape};
  }

  const Op& op_;
  const Type& result_;
  std::vector<Type> operands_;
};

}  // namespace

bool FollowsTypeRule(const Module& module, const Op& op) { return op.results.size() == 1 && Rule(module, op).Holds(); }

DType SortKeyType(DType dtype) {
  if (ByteSize(dtype) < 4) return IsFloat(dtype) ? DType::kF32 : DType::kI32;
  return dtype == DType::kU32 ? DType::kI64 : dtype;
}

Shape LabelExtents(const Shape& lhs, const Ints& lhs_labels, const Shape& rhs, const Ints& rhs_labels) {
  Shape extents;
  const auto record = [&](const Shape& shape, const Ints& labels) {
    for (size_t axis = 0; axis < labels.size(); ++axis) {
      extents.resize(std::max<size_t>(extents.size(), labels[axis] + 1));
      extents[labels[axis]] = shape[axis];
    }
  };
  record(rhs, rhs_labels);
  record(lhs, lhs_labels);  // It comes last, since `rhs` may hold two terms in each element.
  return extents;
}

LabelRoles Roles(const Ints& lhs_labels, const Ints& rhs_labels, int result_rank) {
  LabelRoles roles;
  for (const int64_t label : Axes(result_rank)) {
    if (!Has(lhs_labels, label)) {
      roles.columns.push_back(label);
    } else if (Has(rhs_labels, label)) {
      roles.batch.push_back(label);
    } else {
      roles.rows.push_back(label);
    }
  }
  std::ranges::copy_if(lhs_labels, std::back_inserter(roles.summed),
                       [&](int64_t label) { return label >= result_rank; });
  return roles;
}

Shape LabelExtents(const Module& module, const Op& contraction) {
  const ContractOp contract(contraction);
  return LabelExtents(module.type(contract.lhs).shape, contract.lhs_labels, module.type(contract.rhs).shape,
                      contract.rhs_labels);
}

LabelRoles Roles(const Module& module, const Op& contraction) {
  const ContractOp contract(contraction);
  return Roles(contract.lhs_labels, contract.rhs_labels, module.type(contraction.result()).rank());
}

Ints AxesOfLabels(const Ints& labels, std::initializer_list<Ints> wanted) {
  Ints axes;
  for (const Ints& group : wanted) {
    for (const int64_t label : group) axes.push_back(std::ranges::find(labels, label) - labels.begin());
  }
  return axes;
}

}  // namespace fgc
