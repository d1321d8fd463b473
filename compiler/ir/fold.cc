#include "compiler/ir/fold.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <vector>

#include "compiler/eval/evaluate.h"
#include "compiler/ir/core_ops.h"
#include "compiler/ir/core_types.h"

namespace fgc {
namespace {

using enum OpKind;

constexpr int64_t kLargestFolded = 64;  // Elements. Larger constants are computed when the weights are prepared.

Ints NonUnitAxes(const Shape& shape) {
  Ints axes = Axes(std::ssize(shape));
  std::erase_if(axes, [&](int64_t axis) { return shape[axis] == 1; });
  return axes;
}

// The order of a transpose, or nothing.
Ints OrderOf(Value value) {
  const Op* transpose = value.MadeBy(kTranspose);
  return transpose != nullptr ? TransposeOp(*transpose).order : Ints{};
}

Ints AxesOf(Value broadcast) { return BroadcastOp(*broadcast.MadeBy(kBroadcast)).axes; }
bool IsBroadcast(Value value) { return value.MadeBy(kBroadcast) != nullptr; }
bool IsBroadcastScalar(Value value) { return IsBroadcast(value) && value.operand(0).rank() == 0; }

class Folder {
 public:
  Folder(Builder& builder, const Op& op, const Type& type)
      : b_(builder), op_(op), type_(type), operands_(builder.Wrap(op.operands)) {}

  // In the order in which they are tried.
  static constexpr auto Rules() {
    return std::to_array<std::pair<std::string_view, Value (Folder::*)()>>({
        {"identity", &Folder::Identity},
        {"constants", &Folder::Constants},
        {"involution", &Folder::Involution},
        {"uniform", &Folder::Uniform},
        {"compose", &Folder::Compose},
        {"part of a concat", &Folder::PartOfConcat},
        {"before a broadcast", &Folder::BeforeBroadcast},
        {"before a transpose", &Folder::BeforeTranspose},
    });
  }

 private:
  Value x() const { return operands_[0]; }
  bool AreZero(std::span<const ValueId> offsets) const {
    return std::ranges::all_of(b_.Wrap(offsets), [](Value offset) { return offset.splat() == 0.0; });
  }

  // The other operand, if one of the two is `unit`.
  Value Without(double unit) const {
    if (operands_[1].splat() == unit) return x();
    return x().splat() == unit ? operands_[1] : Value();
  }

  Value InputIf(bool holds) const { return holds ? x() : Value(); }

  // Algebraic identities, such as x * 1 and x == x.
  Value Arithmetic() {
    const OpKind kind = op_.kind;
    const bool exact = !IsFloat(x().dtype());  // -0 + 0 is not -0, and NaN differs from itself.
    if (kind == kOr || (kind == kAdd && exact)) return Without(0);
    if (kind == kAnd && (x().splat() == 0.0 || operands_[1].splat() == 0.0)) return b_.Zeros(type_);
    if (kind == kMul || (kind == kAnd && x().dtype() == DType::kBool)) return Without(1);
    if (kind == kSub) return InputIf(exact && operands_[1].splat() == 0.0);
    if (kind == kDiv) return InputIf(operands_[1].splat() == 1.0);
    if ((kind == kEq || kind == kLe) && exact && x().id() == operands_[1].id()) {
      return b_.Full(DType::kBool, type_.shape, 1);
    }
    if (kind == kSelect) return DecidedSelect(SelectOp(op_));
    return kind == kCast ? NeedlessCast() : Value();
  }

  Value DecidedSelect(const SelectOp& select) const {
    const std::optional<double> condition = Value(b_, select.condition).splat();
    if (condition == 0.0) return {b_, select.otherwise};
    return condition || select.then == select.otherwise ? Value(b_, select.then) : Value();
  }

  // Widening a half loses nothing, so narrowing it again gives it back.
  Value NeedlessCast() const {
    const bool undoes = IsHalf(type_.dtype) && x().dtype() == DType::kF32 && x().MadeBy(kCast) != nullptr &&
                        x().operand(0).type() == type_;
    return undoes ? x().operand(0) : InputIf(x().type() == type_);
  }

  // An op that does nothing, given its operands and attributes.
  Value Identity() {
    const bool same_type = x().type() == type_;
    switch (op_.kind) {
      case FGC_ELEMENTWISE_OPS:
        return Arithmetic();
      case kGather:  // There is nothing to clamp an index to, and any that is given has failed its check.
        return x().dim(GatherOp(op_).axis) == 0 ? b_.Zeros(type_) : Value();
      case kScatter:
        return InputIf(Value(b_, ScatterOp(op_).indices).dim(0) == 0);
      case kUpdate: {
        const Value patch(b_, UpdateOp(op_).patch);
        return patch.type() == type_ ? patch : Value();
      }
      case kReshape:
        return InputIf(same_type);
      case kBroadcast:
        return InputIf(same_type && std::ranges::is_sorted(BroadcastOp(op_).axes));
      case kSlice: {
        const SliceOp slice(op_);
        return InputIf(same_type && AreZero(slice.starts) && slice.strides == Ints(type_.rank(), 1));
      }
      case kPad:
        return InputIf(same_type && AreZero(PadOp(op_).before));
      case kConcat:
        return InputIf(operands_.size() == 1);
      case kTranspose:
        return std::ranges::is_sorted(MovedAxes()) ? b_.Reshape(x(), type_.shape) : Value();
      case kReduce:
        return StaticSize(Pick(x().shape(), ReduceOp(op_).axes)) == 1 ? b_.Reshape(x(), type_.shape) : Value();
      case kWindow:
      case kMaterialize:
      case kShard:
      case kMark:
      case kIota:
      case kComposite:
      case kScan:
      case kSort:
      case kContract:
      case kConvolution:
      case FGC_NON_TENSOR_OPS:
        break;
    }
    return {};
  }

  // The order of a transpose, less its axes of extent 1, which move no element.
  Ints MovedAxes() const { return Pick(TransposeOp(op_).order, NonUnitAxes(type_.shape)); }

  Value Constants() {
    const std::optional<Ints> shape = StaticExtents(type_.shape);
    if (!shape || op_.kind == kBroadcast || op_.kind == kComposite || Product(*shape) > kLargestFolded) return {};
    std::vector<Tensor> operands;
    for (const Value operand : operands_) {
      if (operand.constant() == nullptr) return {};
      operands.push_back(*operand.constant());
    }
    return b_.Constant(Evaluate(op_, operands, type_.dtype, *shape));
  }

  // Two negations cancel.
  Value Involution() {
    const bool cancels = (op_.kind == kNeg || op_.kind == kNot) && x().MadeBy(op_.kind) != nullptr;
    return cancels ? x().operand(0) : Value();
  }

  // Any view of a uniform tensor is uniform.
  Value Uniform() {
    if (IsView(op_.kind) && IsBroadcastScalar(x())) return b_.Broadcast(x().operand(0), type_.shape, {});
    return op_.kind == kReshape && x().rank() == 0 ? b_.Broadcast(x(), type_.shape, {}) : Value();
  }

  // A broadcast stays a broadcast under a reshape that only adds or drops axes of extent 1.
  Value ReshapedBroadcast() {
    const Ints from = NonUnitAxes(x().shape());
    const Ints to = NonUnitAxes(type_.shape);
    if (Pick(x().shape(), from) != Pick(type_.shape, to) || x().operand(0).shape() != Pick(x().shape(), AxesOf(x())) ||
        std::ranges::count(x().operand(0).shape(), Dim(1)) > 0) {
      return {};
    }
    return b_.Broadcast(x().operand(0), type_.shape, Pick(to, AxesOfLabels(from, {AxesOf(x())})));
  }

  // Merges two reshapes, transposes or broadcasts in a row into one.
  Value Compose() {
    if (op_.kind == kReshape && IsBroadcast(x())) return ReshapedBroadcast();
    if (op_.kind == kReshape) {
      return x().MadeBy(kReshape) != nullptr ? b_.Reshape(x().operand(0), type_.shape) : Value();
    }
    const Ints inner = OrderOf(x());
    if (op_.kind == kTranspose) {
      const Ints order = TransposeOp(op_).order;
      if (!inner.empty()) return b_.Transpose(x().operand(0), Pick(inner, order));
      if (IsBroadcast(x())) {
        return b_.Broadcast(x().operand(0), type_.shape, Pick(InversePermutation(order), AxesOf(x())));
      }
    }
    if (op_.kind != kBroadcast) return {};
    const Ints axes = BroadcastOp(op_).axes;
    // A fixed extent other than 1 is not stretched, so it is the result's extent under another name.
    Shape named = Pick(type_.shape, axes);
    for (int axis = 0; axis < x().rank(); ++axis) {
      if (!x().dim(axis).is_static() || x().dim(axis) == 1) named[axis] = x().dim(axis);
    }
    if (named != x().shape()) return b_.Broadcast(b_.Reshape(x(), named), type_.shape, axes);
    if (!inner.empty()) return b_.Broadcast(x().operand(0), type_.shape, Pick(axes, InversePermutation(inner)));
    if (IsBroadcast(x())) return b_.Broadcast(x().operand(0), type_.shape, Pick(axes, AxesOf(x())));
    // Dropping axes of extent 1 makes equal broadcasts look equal.
    const Ints kept = NonUnitAxes(x().shape());
    if (std::ssize(kept) == x().rank()) return {};
    return b_.Broadcast(b_.Reshape(x(), Pick(x().shape(), kept)), type_.shape, Pick(axes, kept));
  }

  // Graphs pass shapes as vectors. Taking an extent straight from the concat keeps it the same value, so that shapes
  // still compare equal.
  Value PartOfConcat() {
    if (op_.kind != kSlice || type_.shape != Shape{1} || x().MadeBy(kConcat) == nullptr) return {};
    std::optional<double> at = Value(b_, SliceOp(op_).starts[0]).splat();
    for (const Value part : b_.Wrap(x().MadeBy(kConcat)->operands)) {
      if (!at || !part.dim(0).is_static()) break;
      const auto length = static_cast<double>(part.dim(0).size);
      if (*at < length) return b_.SliceAxis(part, 0, b_.Scalar(DType::kI64, *at), 1);
      *at -= length;
    }
    return {};
  }

  // An elementwise op on operands that are all broadcast alike is done once, on the small ones.
  Value BeforeBroadcast() {
    if (!IsElementwise(op_.kind) || !std::ranges::all_of(operands_, IsBroadcast)) return {};
    const Value widest = std::ranges::max(operands_, {}, [](Value value) { return value.operand(0).rank(); });
    const Shape& shape = widest.operand(0).shape();
    const auto alike = [&](Value value) {
      return value.operand(0).shape() == shape && AxesOf(value) == AxesOf(widest);
    };
    if (!std::ranges::all_of(operands_, [&](Value value) { return IsBroadcastScalar(value) || alike(value); })) {
      return {};
    }
    Values small;
    for (const Value value : operands_) {
      small.push_back(alike(value) ? value.operand(0) : b_.Broadcast(value.operand(0), shape, {}));
    }
    return b_.Broadcast(b_.Emit(op_, small, {type_.dtype, shape}), type_.shape, AxesOf(widest));
  }

  // Transposes sink below the ops that use them, until they cancel or a contraction absorbs them. A convolution is
  // lowered between two transposes, so this is what keeps a whole network channel-minor.
  Value BeforeTranspose() {
    const auto found = std::ranges::find_if(operands_, [](Value value) { return !OrderOf(value).empty(); });
    if (found == operands_.end()) return {};
    if (op_.kind == kContract) return AbsorbIntoContraction();
    const Ints order = OrderOf(*found);
    const Ints inverse = InversePermutation(order);
    const auto undone = [&] { return Pick(type_.shape, inverse); };
    if (IsElementwise(op_.kind) || op_.kind == kConcat) {
      const auto comes_free = [&](Value value) { return OrderOf(value) == order || IsBroadcast(value); };
      if (!std::ranges::all_of(operands_, comes_free)) return {};
      Values inner;
      for (const Value value : operands_) inner.push_back(b_.Transpose(value, inverse));
      const Op sunk = op_.kind == kConcat ? MakeOp(kConcat, AxisAttrs{order[ConcatOp(op_).axis]}) : op_;
      return b_.Transpose(b_.Emit(sunk, inner, {type_.dtype, undone()}), order);
    }
    const Value source = found->operand(0);
    if (op_.kind == kSlice) {
      const SliceOp slice(op_);
      const Values starts = Pick(b_.Wrap(slice.starts), inverse);
      return b_.Transpose(b_.Slice(source, starts, undone(), Pick(slice.strides, inverse)), order);
    }
    if (op_.kind == kPad) {
      const PadOp pad(op_);
      return b_.Transpose(b_.Pad(source, {b_, pad.fill}, Pick(b_.Wrap(pad.before), inverse), undone()), order);
    }
    if (op_.kind == kComposite) {
      CompositeAttrs attrs = CompositeOp(op_);
      attrs.axes = Pick(order, attrs.axes);
      std::ranges::sort(attrs.axes);
      return b_.Transpose(b_.Emit(MakeOp(kComposite, attrs), {source}, source.type()), order);
    }
    return op_.kind == kReduce ? ReduceBeforeTranspose(ReduceOp(op_), source, order) : Value();
  }

  Value ReduceBeforeTranspose(const ReduceAttrs& reduce, Value source, const Ints& order) {
    const Ints kept = Pick(order, OtherAxes(source.rank(), reduce.axes));
    Ints ranks;
    for (const int64_t axis : kept) {
      ranks.push_back(std::ranges::count_if(kept, [&](int64_t other) { return other < axis; }));
    }
    return b_.Transpose(b_.Reduce(reduce.combiner, source, Pick(order, reduce.axes)), ranks);
  }

  Value AbsorbIntoContraction() {
    ContractAttrs attrs = ContractOp(op_);
    if (ContractOp(op_).is_block_scaled() || attrs.softmax) return {};  // These give a meaning to the axes' order.
    const auto absorb = [](Value operand, Ints& labels) {
      const Ints order = OrderOf(operand);
      if (order.empty()) return operand;
      labels = Pick(labels, InversePermutation(order));
      return operand.operand(0);
    };
    const Values operands{absorb(operands_[0], attrs.lhs_labels), absorb(operands_[1], attrs.rhs_labels)};
    return b_.Emit(MakeOp(kContract, attrs), operands, type_);
  }

  Builder& b_;
  const Op& op_;
  const Type& type_;
  Values operands_;
};

}  // namespace

Folded Fold(Builder& builder, const Op& op, const Type& type) {
  if (IsAnnotation(op.kind)) return {};
  if (op.kind != kBroadcast && std::ranges::count(type.shape, Dim(0)) > 0) return {builder.Zeros(type), "empty"};
  if (op.kind == kIota) return {};
  Folder folder(builder, op, type);
  for (const auto& [name, rule] : Folder::Rules()) {
    if (const Value folded = (folder.*rule)(); folded.valid()) return {folded, name};
  }
  return {};
}

std::vector<std::string_view> FoldRules() {
  std::vector<std::string_view> names;
  for (const auto& [name, rule] : Folder::Rules()) names.push_back(name);
  return names;
}

}  // namespace fgc
