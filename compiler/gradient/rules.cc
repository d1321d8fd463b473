#include "compiler/gradient/rules.h"

#include <algorithm>
#include <numbers>

#include "compiler/ir/core_ops.h"
#include "compiler/ir/core_types.h"
#include "compiler/math/composites.h"
#include "compiler/math/convolution.h"

namespace fgc {
namespace {

using enum OpKind;

// The option that a select did not take gets a gradient of zero, and may well have an infinite slope. The product must
// then be zero, not NaN.
Value Times(Value dy, Value slope) { return dy * Where(Equal(dy, 0) & !IsFiniteFloat(slope), 0, slope); }

Value Over(Value dy, Value divisor) { return divisor.splat().value_or(0) != 0 ? dy / divisor : Times(dy, 1 / divisor); }

Value PowerSlope(Value x, Value exponent) { return Where(Equal(exponent, 0), 0, exponent * Power(x, exponent - 1)); }

// Each `Of` function gives the gradient of operand `which`, from the operands x, the result y and its gradient dy.
Value OfElementwise(OpKind kind, const Values& x, Value y, Value dy, size_t which) {
  const Value own = x[which];
  const Value other = x[which == 0 ? x.size() - 1 : 0];
  switch (kind) {
    case kNeg:
      return -dy;
    case kAbs:
      return dy * Sign(own);
    case kSqrt:
      return Times(dy, 0.5 / y);
    case kExp:
      return Times(dy, y);
    case kLog:
      return Over(dy, own);
    case kSin:
      return dy * Unary(kCos, own);
    case kCos:
      return -dy * Unary(kSin, own);
    case kTanh:
      return dy * (1 - Square(y));
    case kErf:
    case kErfc:
      return dy * ((kind == kErf ? 2 : -2) * std::numbers::inv_sqrtpi) * Exp(-Square(own));
    case kCast:
      return Cast(dy, own.dtype());
    case kAdd:
      return dy;
    case kSub:
      return which == 0 ? dy : -dy;
    case kMul:
      return dy * other;
    case kDiv:
      return which == 0 ? Over(dy, other) : Times(dy, -y / own);
    case kRem:
      return which == 0 ? dy : -dy * Round((x[0] - y) / x[1]);
    case kPow:
      return Times(dy, which == 0 ? PowerSlope(own, other) : Where(Less(0, other), y * Log(other), 0));
    case kAtan2:
      return Times(dy, (which == 0 ? other : -other) / (Square(x[0]) + Square(x[1])));
    case kSelect:
      return which == 1 ? Where(x[0], dy, 0) : Where(x[0], 0, dy);
    case kMax:
    case kMin:  // The two sides of a tie get half each.
      return Where(Equal(own, other), 0.5 * dy, Where(kind == kMax ? Less(own, other) : Less(other, own), 0, dy));
    case kFloor:  // These are flat, or give no float, so Activity never asks for their gradients.
    case kNot:
    case kAnd:
    case kOr:
    case kXor:
    case kShl:
    case kShr:
    case kEq:
    case kNe:
    case kLt:
    case kLe:
    case FGC_OTHER_TENSOR_OPS:
    case FGC_NON_TENSOR_OPS:
      break;
  }
  UnexpectedOp(kind);
}

Value OfBroadcast(const Shape& shape, const Ints& axes, Value dy) {
  Builder& b = dy.builder();
  Ints sorted = axes;
  std::ranges::sort(sorted);
  dy = Sum(dy, OtherAxes(dy.rank(), axes));
  dy = b.Transpose(dy, AxesOfLabels(sorted, {axes}));
  for (int axis = 0; axis < dy.rank(); ++axis) {
    if (shape[axis] == dy.dim(axis)) continue;
    const Type type{dy.dtype(), Replaced(dy.shape(), axis, shape[axis])};
    const auto arm = [&](int stretched) { return Values{Reshape(stretched != 0 ? Sum(dy, {axis}) : dy, type.shape)}; };
    // Whether a dynamic extent was stretched from 1 is known only at run time.
    dy = shape[axis].is_static() ? arm(shape[axis] == 1 ? 1 : 0)[0]
                                 : b.Choose(Equal(b.Extent(shape[axis]), 1), 2, {type}, arm)[0];
  }
  return dy;
}

// Helps with the gradient of a product of elements, which cannot be found by division if a factor is zero.
struct Factors {
  explicit Factors(Value x) : is_zero(Equal(x, 0)), zeros(Cast(is_zero, x.dtype())), others(Where(is_zero, 1, x)) {}

  // The product of all but each one, from the count of zeros and the product of the rest.
  Value AllBut(Value count, Value product) const { return Where(Equal(count, zeros), product / others, 0); }

  Value is_zero;
  Value zeros;
  Value others;
};

Value OfReduction(const ReduceAttrs& reduce, Value x, Value y, Value dy) {
  const Ints& axes = reduce.axes;
  const auto spread = [&](Value reduced) { return Spread(reduced, x.shape(), axes); };
  if (reduce.combiner == kAdd) return spread(dy);
  if (reduce.combiner == kMul) {
    const Factors factors(x);
    return spread(dy) * factors.AllBut(spread(Sum(factors.zeros, axes)), spread(Reduce(kMul, factors.others, axes)));
  }
  // Pooling gives the whole gradient to a window's first extreme, as MindSpore does. In other reductions, ties share
  // it.
  if (x.MadeBy(kWindow) != nullptr) return Where(IsFirstExtreme(reduce.combiner, x, axes), spread(dy), 0);
  const Value wins = Equal(x, spread(y));
  return Where(wins, spread(dy / Sum(Cast(wins, x.dtype()), axes)), 0);
}

Value OfScan(OpKind combiner, Value x, Value y, Value dy) {
  Builder& b = x.builder();
  const int last = x.rank() - 1;
  const auto from_end = [&](Value v) { return Reverse(b.Scan(kAdd, Reverse(v, {last})), {last}); };
  if (combiner == kAdd) return from_end(dy);
  if (combiner == kMul) {
    const Factors factors(x);
    const Value count = b.Scan(kAdd, factors.zeros);
    const Value first_zero = factors.is_zero & Equal(count, 1);
    return Where(first_zero, from_end(dy * b.Scan(kMul, Where(first_zero, 1, x))),
                 Where(Equal(count, 0), from_end(dy * y) / factors.others, 0));
  }
  const Value leader = b.Scan(kMax, Where(Equal(x, y), Positions(b, x.shape(), last), 0));
  return ScatterFlat(b.Zeros(x.type()), FlatIndices(x.shape(), leader, last), dy, kAdd);
}

Value OfContraction(const ContractAttrs& contract, const Values& x, Value dy, size_t which) {
  const Ints& own = which == 0 ? contract.lhs_labels : contract.rhs_labels;
  const Ints& other = which == 0 ? contract.rhs_labels : contract.lhs_labels;
  const int64_t count = std::ssize(LabelExtents(x[which].shape(), own, x[1 - which].shape(), other));
  const Ints renamed = InversePermutation(Joined(own, OtherAxes(count, own)));
  // The operands may be narrower than the result.
  const Value factor = Cast(x[1 - which], dy.dtype());
  return Cast(dy.builder().Contract(dy, Pick(renamed, Axes(dy.rank())), factor, Pick(renamed, other), x[which].rank()),
              x[which].dtype());
}

// If rows replace what is there, only the last row that is written to a position gets a gradient. Ties of a maximum or
// a minimum share it.
Value OfScatter(std::optional<OpKind> combiner, const Values& x, Value y, Value dy, size_t which) {
  Builder& b = dy.builder();
  const Value indices = x[1];
  const Value rows = x[2];
  const int64_t depth = indices.dim(1).size;
  Value flat = b.Full(DType::kI64, {indices.dim(0)}, 0);
  for (int64_t axis = 0; axis < depth; ++axis) {
    flat = flat * Length(dy, axis) + Clamp(Cast(Row(indices, 1, b.Index(axis)), DType::kI64), 0, Length(dy, axis) - 1);
  }
  const auto at_rows = [&](Value whole) { return b.Gather(MergeAxes(whole, 0, depth), flat, 0); };
  if (!combiner) {
    if (which == 0) return b.Scatter(dy, indices, b.Zeros(rows.type()));
    const Value numbers = b.Iota(DType::kI64, indices.dim(0));
    const Value stays =
        Equal(at_rows(b.Scatter(b.Full(DType::kI64, Dims(dy, 0, depth), 0), indices, numbers)), numbers);
    return Where(Along(stays, rows.shape(), 0), at_rows(dy), 0);
  }
  if (combiner == kAdd) return which == 0 ? dy : at_rows(dy);
  if (combiner == kMul) {
    if (which == 0) return b.Scatter(dy, indices, rows, kMul);
    const Factors factors(rows);
    return at_rows(dy) * factors.AllBut(at_rows(b.Scatter(b.Zeros(dy.type()), indices, factors.zeros, kAdd)),
                                        at_rows(b.Scatter(x[0], indices, factors.others, kMul)));
  }
  const Value kept = Equal(x[0], y);
  const Value wins = Equal(rows, at_rows(y));
  const Value share = dy / b.Scatter(Cast(kept, dy.dtype()), indices, Cast(wins, dy.dtype()), kAdd);
  return which == 0 ? Where(kept, share, 0) : Where(wins, at_rows(share), 0);
}

Value Patch(Value x, const Values& starts, const Shape& shape) {
  return x.builder().Slice(x, starts, shape, Ints(x.rank(), 1));
}

class Rules {
 public:
  Rules(const Op& op, Value dy, OpId first, Adjoints& adjoints)
      : op_(op), dy_(dy), first_(first), adjoints_(adjoints), b_(dy.builder()) {
    for (const ValueId operand : op.operands) x_.push_back(adjoints.Primal(operand));
  }

  void Apply(size_t which) { adjoints_.Add(op_.operands[which], Term(which)); }

 private:
  Value Primal(ValueId value) const { return adjoints_.Primal(value); }
  Values Primals(std::span<const ValueId> values) const {
    Values primals;
    for (const ValueId value : values) primals.push_back(Primal(value));
    return primals;
  }

  // The op that makes the value, if it is of this kind and in the segment that is being reversed.
  const Op* InSegment(ValueId value, OpKind kind) const {
    const OpId op = adjoints_.source().values[value].op;
    return op >= first_ && adjoints_.source().ops[op].kind == kind ? &adjoints_.source().ops[op] : nullptr;
  }

  // The value whose gradient a gather or a slice adds to. It looks through a reshape, so that the addition is in place,
  // and the rest of the gradient is never touched.
  ValueId Whole() const {
    const Op* reshape = InSegment(op_.operands[0], kReshape);
    return (reshape != nullptr ? *reshape : op_).operands[0];
  }

  void AddToRows() {
    const GatherOp gather(op_);
    const Value sum = Reshape(adjoints_.SumOrZeros(Whole()), Primal(gather.table).shape());
    adjoints_.Set(Whole(), ScatterAxis(sum, Primal(gather.indices), dy_, gather.axis, kAdd));
  }

  // A small slice is added to the gradient in place. A large one is padded with zeros, which can be fused.
  void AddToSlice() {
    constexpr int64_t kSmallShare = 4;
    Value patch = dy_;
    const SliceOp slice(op_);
    Values starts = Primals(slice.starts);
    for (int64_t axis = 0; const int64_t stride : slice.strides) {
      if (stride < 0) starts[axis] = starts[axis] + (Length(patch, axis) - 1) * b_.Index(stride);
      patch = Dilate(stride < 0 ? Reverse(patch, {axis}) : patch, axis, std::abs(stride));
      ++axis;
    }
    const bool is_small = StaticSize(patch.shape()).value_or(0) * kSmallShare < StaticSize(x_[0].shape()).value_or(1);
    if (!is_small || !adjoints_.Sum(Whole()).valid()) {
      return adjoints_.Add(Whole(), b_.Pad(patch, b_.Scalar(patch.dtype(), 0), starts, x_[0].shape()));
    }
    const Value sum = Reshape(adjoints_.Sum(Whole()), x_[0].shape());
    adjoints_.Set(Whole(), b_.Update(sum, Patch(sum, starts, patch.shape()) + patch, starts));
  }

  int spatial_rank() const { return x_[0].rank() - 2; }

  // The input of a `window` or a `convolution`, without its padding, which needs no gradient.
  struct Image {
    ValueId value;
    Values before;
    Shape extents;
  };

  Image Unpadded(ValueId input) {
    const int rank = spatial_rank();
    Image image{input, Values(rank, b_.Index(0))};
    const auto ends = [&](ValueId value) { return Pick(adjoints_.TypeOf(value).shape, {0, rank + 1}); };
    if (const Op* maker = InSegment(input, kPad)) {
      if (const PadOp pad(*maker); !adjoints_.IsActive(pad.fill) && ends(pad.input) == ends(input)) {
        image = {pad.input, Primals(pad.before.subspan(1, rank))};
      }
    }
    image.extents = SpatialDims(Primal(image.value));
    return image;
  }

  void AddToImage(const WindowOp& window) {
    const int rank = spatial_rank();
    const Image image = Unpadded(window.input);
    const Geometry geometry{*StaticExtents(Dims(dy_, 1 + rank, 1 + 2 * rank)), window.strides, window.dilations};
    adjoints_.Add(image.value, SumWindows(dy_, geometry, image.before, image.extents));
  }

  void AddToImage(const ConvolutionOp& convolution) {
    const int rank = spatial_rank();
    const Image image = Unpadded(convolution.input);
    const Value filter = Primal(convolution.filter);
    const Geometry geometry{*StaticExtents(Dims(filter, 0, rank)), convolution.strides, convolution.dilations};
    const Value outputs_first = b_.Transpose(filter, Joined({rank + 1, rank}, Axes(rank)));
    adjoints_.Add(image.value,
                  ConvolveTransposed(dy_, outputs_first, geometry, convolution.groups, image.before, image.extents));
  }

  Value OfFilter(const ConvolutionOp& convolution) {
    const Shape taps = Dims(Primal(convolution.filter), 0, spatial_rank());
    const Value windows = b_.Window(Primal(convolution.input), taps, convolution.strides, convolution.dilations);
    const Value dy = Reshape(dy_, Joined(Dims(windows, 0, 1 + spatial_rank()), {dy_.dim(-1)}));
    return CorrelateWindows(windows, dy, convolution.groups);
  }

  Value OfPart(size_t which) {
    const int64_t axis = ConcatOp(op_).axis;
    Value start = b_.Index(0);
    for (const Value earlier : std::span(x_).first(which)) start = start + Length(earlier, axis);
    return b_.SliceAxis(dy_, axis, start, x_[which].dim(axis));
  }

  // The gradient where `part` was placed, and the gradient with zeros there.
  Value Inside(ValueId part, std::span<const ValueId> starts) {
    return Patch(dy_, Primals(starts), Primal(part).shape());
  }
  Value Outside(ValueId part, std::span<const ValueId> starts) {
    return b_.Update(dy_, b_.Zeros(Primal(part).type()), Primals(starts));
  }

  // What the op adds to the gradient of an operand. It is invalid if the rule has added that in place.
  Value Term(size_t which) {
    switch (op_.kind) {
      case FGC_ELEMENTWISE_OPS:
        return OfElementwise(op_.kind, x_, y(), dy_, which);
      case kBroadcast:
        return OfBroadcast(x_[0].shape(), BroadcastOp(op_).axes, dy_);
      case kTranspose:
        return b_.Transpose(dy_, InversePermutation(TransposeOp(op_).order));
      case kReshape:
      case kMaterialize:
      case kMark:
        return dy_;
      case kShard: {
        const ShardOp shard(op_);
        return b_.Emit(MakeOp(kShard, ShardAttrs{.to = shard.from, .from = shard.to}), {dy_}, dy_.type());
      }
      case kSlice:
        AddToSlice();
        return {};
      case kGather:
        AddToRows();
        return {};
      case kWindow:
        AddToImage(WindowOp(op_));
        return {};
      case kPad: {
        const PadOp pad(op_);
        return which == 0 ? Inside(pad.input, pad.before) : Sum(Outside(pad.input, pad.before));
      }
      case kUpdate: {
        const UpdateOp update(op_);
        return which == 0 ? Outside(update.patch, update.starts) : Inside(update.patch, update.starts);
      }
      case kConcat:
        return OfPart(which);
      case kComposite:
        return CompositeGradient(op_, x_[0], y(), dy_);
      case kReduce:
        return OfReduction(ReduceOp(op_), x_[0], y(), dy_);
      case kScan:
        return OfScan(ScanOp(op_).combiner, x_[0], y(), dy_);
      case kContract:
        return OfContraction(ContractOp(op_), x_, dy_, which);
      case kConvolution:
        if (which == 1) return OfFilter(ConvolutionOp(op_));
        AddToImage(ConvolutionOp(op_));
        return {};
      case kScatter:
        return OfScatter(ScatterOp(op_).combiner, x_, y(), dy_, which);
      case kIota:  // These give no float.
      case kSort:
      case FGC_NON_TENSOR_OPS:
        break;
    }
    UnexpectedOp(op_.kind);
  }

  Value y() const { return Primal(op_.result()); }

  const Op& op_;
  Value dy_;
  OpId first_;
  Adjoints& adjoints_;
  Builder& b_;
  Values x_;
};

}  // namespace

void PullBack(const Op& op, Value dy, OpId first, Adjoints& adjoints) {
  Rules rules(op, dy, first, adjoints);
  Ints order = Axes(std::ssize(op.operands));
  // A patch of the gradient is read before it is overwritten, or the rest would have to be copied.
  if (op.kind == kUpdate || op.kind == kScatter) std::ranges::reverse(order);
  for (const int64_t which : order) {
    if (adjoints.IsActive(op.operands[which]) && IsFloat(adjoints.source().type(op.operands[which]).dtype)) {
      rules.Apply(which);
    }
  }
}

}  // namespace fgc
