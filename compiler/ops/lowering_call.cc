#include "compiler/ops/lowering_call.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "compiler/base/limits.h"

namespace fgc {

LoweringCall::LoweringCall(const Call& call, const std::vector<LoweredValue>& operands, Abstract result,
                           ValueLowering& value_lowering)
    : Call(call), value_lowering_(value_lowering), result_(std::move(result)), operands_(operands) {
  const std::span<const LoweredValue> given = std::span(operands).first(operand_count());
  for (const Abstract& type : arguments()) {
    const size_t position = arguments_.size();
    if (definition().signature.variadic() && position + 1 == arguments().size()) {
      arguments_.push_back(
          LoweredValue::Tuple({given.begin() + static_cast<int>(std::min(position, given.size())), given.end()}));
    } else {
      arguments_.push_back(position < operand_count() ? given[position] : value_lowering.Receive(type));
    }
  }
}

LoweringCall::~LoweringCall() = default;

const LoweredValue& LoweringCall::argument(std::string_view name) const { return arguments_[Position(name)]; }

Value LoweringCall::value(std::string_view name) const { return argument(name).slots[0]; }

Value LoweringCall::value(std::string_view name, DType dtype) const {
  const auto* exact = (*this)[name].Constant<fgc::Tensor>();
  return builder().Cast(exact != nullptr ? builder().Constant(*exact) : value(name), dtype);
}

Value LoweringCall::BroadcastLike(std::string_view name, Value like) const {
  return BroadcastTo(value(name, like.dtype()), like.shape());
}

Complex LoweringCall::parts(std::string_view name, DType dtype) const {
  if (!fgc::IsComplex((*this)[name].dtype())) return {value(name, dtype)};
  return {Cast(argument(name).slots[0], dtype), Cast(argument(name).slots[1], dtype)};
}

Values LoweringCall::sizes(std::string_view name) const {
  Builder& b = builder();
  Values items;
  for (const Value slot : argument(name).slots) {
    const int64_t count = *StaticSize(slot.shape());
    const Value flat = b.Reshape(b.Cast(slot, DType::kI64), {count});
    for (int64_t i = 0; i < count; ++i) items.push_back(b.Reshape(b.SliceAxis(flat, 0, b.Index(i), 1), {}));
  }
  return items;
}

Checked<Values> LoweringCall::ReadSizes(std::string_view name) const {
  FGC_TRY(Sizes(name));
  return sizes(name);
}

Checked<Value> LoweringCall::ReadSize(std::string_view name) const {
  FGC_TRY(Expect(FGC_TRY(Sizes(name)).size() == 1, name, "one integer"));
  return sizes(name)[0];
}

Checked<Shape> LoweringCall::ReadShape(std::string_view name) const {
  FGC_TRY(Expect(FGC_TRY(Sizes(name)).size() <= limits::kRank, name, "shorter"));
  return CheckedShape(sizes(name));
}

Checked<Value> LoweringCall::ReadScalar(std::string_view name, DType dtype) const {
  FGC_TRY(TensorOrNumber(name));
  return CheckedReshape(value(name, dtype), {});
}

Checked<Value> LoweringCall::ReadVector(std::string_view name) const {
  if (!(*this)[name].is(Abstract::Kind::kTensor)) return Vector(builder(), FGC_TRY(ReadSizes(name)), DType::kI64);
  FGC_TRY(RequireInteger(name));
  return Flatten(value(name, DType::kI64));
}

void LoweringCall::WidenHalves() {
  for (std::vector<LoweredValue>* values : {&arguments_, &operands_}) {
    for (LoweredValue& given : *values) {
      for (Value& slot : given.slots) slot = IsHalf(slot.dtype()) ? Cast(slot, DType::kF32) : slot;
    }
  }
}

Value LoweringCall::Write(std::string_view name, Value contents) {
  return written_[Position(name)] = Cast(BroadcastTo(contents, value(name).shape()), (*this)[name].dtype());
}

Complex LoweringCall::Write(std::string_view name, const Complex& contents) {
  if (!fgc::IsComplex((*this)[name].dtype())) return {Write(name, contents.re)};
  const Value real = value(name);
  const Complex fitted =
      contents.Filled().Map([&](Value part) { return Cast(BroadcastTo(part, real.shape()), real.dtype()); });
  written_[Position(name)] = fitted.Pairs();
  return fitted;
}

Shape LoweringCall::CheckedShape(const Values& sizes) const {
  Shape shape;
  Value count = builder().Scalar(DType::kF64, 1);
  for (const Value size : sizes) {
    Require(LessEqual(0, size), Code::kExtentMismatch, "is given the negative extent $0", {size});
    shape.push_back(ToDim(size));
    count = count * Cast(Max(size, 1), DType::kF64);
  }
  const Value fits = LessEqual(count, static_cast<double>(limits::kElements));
  Require(fits, Code::kOutOfMemory, "asks for too many elements");
  return fits.splat() == 0.0 ? Shape(sizes.size(), 0) : shape;
}

Checked<Value> LoweringCall::Shaped(std::string_view name, const Shape& shape) const {
  const int rank = static_cast<int>(shape.size());
  FGC_TRY(Tensor(name, rank, rank));
  Value x = value(name);
  for (int axis = 0; axis < rank; ++axis) {
    const Values extents{builder().Extent(shape[axis]), Length(x, axis)};
    Require(Equal(extents[0], extents[1]), Code::kExtentMismatch,
            absl::StrCat("needs axis ", axis, " of `", name, "` to be $0, but it is $1"), extents);
  }
  return Reshape(x, shape);
}

Value LoweringCall::CheckedReshape(Value x, const Shape& shape) const {
  const Values counts{builder().Size(x.shape()), builder().Size(shape)};
  Require(Equal(counts[0], counts[1]), Code::kReshapeMismatch, "cannot arrange $0 elements in a shape that holds $1",
          counts);
  return Reshape(x, shape);
}

void LoweringCall::Require(Value condition, Code code, std::string_view message, const Values& details) const {
  if (condition.splat() == 1.0) return;
  // A `$` in a layer's name must not be read as a detail.
  const std::string subject = absl::StrReplaceAll(Subject(), {{"$", "$$"}});
  builder().Check(condition, code, absl::StrCat(subject, " ", message), details);
}

Value LoweringCall::WithDim(Value x, int64_t axis, Dim wanted, Code code) const {
  Builder& b = builder();
  const Values extents{b.Extent(wanted), b.Extent(x.dim(axis))};
  Require(Equal(extents[0], extents[1]), code, "needs an extent of $0, but finds $1", extents);
  Shape shape = x.shape();
  shape[axis < 0 ? axis + x.rank() : axis] = wanted;
  return b.Reshape(x, shape);
}

void LoweringCall::MatchDims(Value& a, int64_t a_axis, Value& b, int64_t b_axis, Code code) const {
  if (b.dim(b_axis).is_static()) {
    a = WithDim(a, a_axis, b.dim(b_axis), code);
  } else {
    b = WithDim(b, b_axis, a.dim(a_axis), code);
  }
}

Shape LoweringCall::BroadcastShapes(const Shape& a, const Shape& b) const {
  Builder& build = builder();
  Shape shape = a.size() >= b.size() ? a : b;
  for (size_t back = 1; back <= std::min(a.size(), b.size()); ++back) {
    const Dim left = a[a.size() - back];
    const Dim right = b[b.size() - back];
    Dim& result = shape[shape.size() - back];
    if (left == right || right == 1 || (left.is_static() && left != 1)) {
      result = left;
    } else if (left == 1 || right.is_static()) {
      result = right;
    } else {
      result = Builder::AsDim(build.Select(Equal(build.Extent(left), 1), build.Extent(right), build.Extent(left)));
    }
  }
  return shape;
}

Value LoweringCall::BroadcastTo(Value x, const Shape& shape) const {
  Builder& b = builder();
  if (x.rank() > std::ssize(shape)) x = CheckedReshape(x, {});
  Ints axes;
  for (int axis = 0; axis < x.rank(); ++axis) {
    const Dim wanted = shape[axes.emplace_back(std::ssize(shape) - x.rank() + axis)];
    if (x.dim(axis) == wanted || x.dim(axis) == 1) continue;
    if (x.dim(axis).is_static()) {
      x = WithDim(x, axis, wanted, Code::kBroadcastMismatch);
      continue;
    }
    const Values extents{b.Extent(x.dim(axis)), b.Extent(wanted)};
    Require(Equal(extents[0], extents[1]) | Equal(extents[0], 1), Code::kBroadcastMismatch,
            "cannot broadcast an extent of $0 to $1", extents);
  }
  return b.Broadcast(x, shape, axes);
}

Values LoweringCall::BroadcastTogether(Values operands) const {
  Shape shape;
  for (const Value operand : operands) shape = BroadcastShapes(shape, operand.shape());
  for (Value& operand : operands) operand = BroadcastTo(operand, shape);
  return operands;
}

Value LoweringCall::CheckedIndices(Value indices, Dim extent, bool allow_negative) const {
  Builder& b = builder();
  // A lone index is checked in registers, and 32-bit ones in vectors.
  if (indices.rank() > 0 && StaticSize(indices.shape()) == 1) {
    return b.Reshape(CheckedIndices(b.Reshape(indices, {}), extent, allow_negative), indices.shape());
  }
  if (indices.dtype() == DType::kU64) {
    // A larger index would become negative as an i64.
    indices = Min(indices, static_cast<double>(limits::kElements));
  }
  const bool narrow =
      indices.rank() > 0 && indices.dtype() == DType::kI32 && extent.is_static() && extent.size <= INT32_MAX;
  indices = b.Cast(indices, narrow ? DType::kI32 : DType::kI64);
  const Value size = b.Cast(b.Extent(extent), indices.dtype());
  const Value lowest = b.Reduce(OpKind::kMin, indices, Axes(indices.rank()));
  const Value highest = b.Reduce(OpKind::kMax, indices, Axes(indices.rank()));
  const Value low_enough = Less(highest, size);
  Require(low_enough & LessEqual(allow_negative ? Operand(-size) : 0, lowest), Code::kIndexOutOfRange,
          "is given index $0 into an extent of $1", {b.Select(low_enough, lowest, highest), size});
  return allow_negative ? b.Select(Less(indices, 0), indices + size, indices) : indices;
}

}  // namespace fgc
