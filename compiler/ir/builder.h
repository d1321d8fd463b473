// Builds core functions. Each tensor op is folded as it is made (fold.h), and an op that equals an earlier one is
// reused (common subexpression elimination). So a pass gets both just by rebuilding a module.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "compiler/ir/module.h"

namespace fgc {

class Builder;

// A core value together with its builder, so that lowerings read as arithmetic.
class Value {
 public:
  Value() = default;
  Value(Builder& builder, ValueId id) : builder_(&builder), id_(id) {}

  Builder& builder() const { return *builder_; }
  ValueId id() const { return id_; }
  bool valid() const { return id_.valid(); }
  const Type& type() const;
  DType dtype() const { return type().dtype; }
  const Shape& shape() const { return type().shape; }
  int rank() const { return type().rank(); }
  // Negative axes count from the end.
  Dim dim(int64_t axis) const { return shape()[axis < 0 ? axis + rank() : axis]; }

  // The op that made this value, if it is of that kind.
  const Op* MadeBy(OpKind kind) const;
  // An operand of the op that made this value.
  Value operand(int position) const;
  // The elements of a constant, or null. A weight is not a constant, because compiled code must work whatever it holds.
  const Tensor* constant() const;
  // The number in every element, if this is a constant scalar or its broadcast.
  std::optional<double> splat() const;

 private:
  Builder* builder_ = nullptr;
  ValueId id_;
};

using Values = std::vector<Value>;

std::vector<Type> Patterns(const Values& values);

class Builder {
 public:
  explicit Builder(Module& module);
  Builder(const Builder&) = delete;
  Builder& operator=(const Builder&) = delete;
  ~Builder();

  Module& module() { return module_; }
  Values Wrap(std::span<const ValueId> ids);
  // Ops are added to the end of this function from now on. Returns its parameters.
  Values BeginFunction(FuncId function);
  OriginId origin() const { return origin_; }
  void set_origin(OriginId origin) { origin_ = origin; }

  Value Constant(const Tensor& tensor);
  Value Scalar(DType dtype, double value);
  Value Index(int64_t value);
  Value Full(DType dtype, const Shape& shape, double value);
  // Dynamic extents are taken as 0.
  Value Zeros(const Type& pattern);
  // A placeholder whose elements nothing reads, so no engine need write them. A scalar is a real zero instead, because
  // scalars are tags and flags, which are read anyway.
  Value Filler(const Type& pattern);

  Value Extent(Dim dim);
  static Dim AsDim(Value extent);
  Value Size(const Shape& shape);

  // Operands have one shape, apart from scalars, which are broadcast.
  Value Map(OpKind kind, Values operands);
  Value Cast(Value x, DType dtype);
  Value Select(Value condition, Value then, Value otherwise);

  // Axis i of x becomes axis `axes[i]`; its extent is that of the result, or is 1.
  Value Broadcast(Value x, const Shape& shape, const Ints& axes);
  // Axis i of the result is axis `order[i]` of x.
  Value Transpose(Value x, const Ints& order);
  Value Reshape(Value x, const Shape& shape);
  Value Slice(Value x, const Values& starts, const Shape& shape, const Ints& strides);
  Value SliceAxis(Value x, int64_t axis, Value start, Dim length);
  // [batch, positions..., channels] to [batch, windows..., taps..., channels].
  Value Window(Value x, const Shape& taps, const Ints& strides, const Ints& dilations);
  Value Pad(Value x, Value fill, const Values& before, const Shape& shape);
  // Indices are clamped, here and in Scatter.
  Value Gather(Value x, Value indices, int64_t axis);
  Value Concat(const Values& parts, int64_t axis);

  Value Iota(DType dtype, Dim length);
  // x itself, laid out in memory and not fused into its users.
  Value Materialize(Value x);
  Value Reduce(OpKind combiner, Value x, Ints axes);
  // Running totals along the last axis.
  Value Scan(OpKind combiner, Value x);
  // The positions of the `count` least or greatest elements of each row, in order. Ties keep their order.
  Value Sort(Value x, Dim count, bool descending);
  // core_ops.h explains the labels. The result has the dtype of `accumulator`, or else that of the operands.
  Value Contract(Value lhs, const Ints& lhs_labels, Value rhs, const Ints& rhs_labels, int rank,
                 std::optional<DType> accumulator = std::nullopt);
  // x is [batch, positions..., channels] and the filter [taps..., channels / groups, outputs].
  Value Convolution(Value x, Value filter, const Ints& strides, const Ints& dilations, int64_t groups);
  // x with `x[indices[i]] = updates[i]` for each row i in turn, or with the two combined.
  Value Scatter(Value x, Value indices, Value updates, std::optional<OpKind> combiner = std::nullopt);
  // x with `patch` written at `starts`.
  Value Update(Value x, Value patch, const Values& starts);

  // Ends the call with an error unless the condition holds. `$0` to `$2` in the message stand for the details.
  void Check(Value condition, Code code, std::string message, Values details = {});
  // Shows the values to the user, each between two of the texts.
  void Print(const std::vector<std::string>& texts, const Values& values);
  // Stores the fields in a record, and gives its handle, which is never 0. The record lives until the model's call
  // ends. It must be unpacked with the same `layout`, a name that lets a pass match the two ends.
  Value Pack(const std::string& layout, const Values& fields);
  Values Unpack(const std::string& layout, Value record, const std::vector<Type>& fields);
  Values Call(FuncId callee, const Values& arguments);

  RegionId region() const { return region_; }  // That new ops go into.
  // Each callback fills one region and ends it with a terminator. It gets the op, to name in Exit or Repeat.
  Values Block(const std::vector<Type>& results, absl::FunctionRef<void(OpId)> body);
  Values Loop(const Values& initial, const std::vector<Type>& parameters, const std::vector<Type>& results,
              absl::FunctionRef<void(OpId, const Values&)> body);
  // A bool selects arm 0 when false and arm 1 when true.
  Values Switch(Value selector, int arms, const std::vector<Type>& results, absl::FunctionRef<void(OpId, int)> arm);
  // A switch whose arms all end by giving values.
  Values Choose(Value selector, int arms, const std::vector<Type>& results, absl::FunctionRef<Values(int)> arm);
  // Runs `body(iteration, carried)` for each iteration below `count`, and gives what the last one carried.
  Values For(Value count, const Values& initial, absl::FunctionRef<Values(Value, const Values&)> body);

  void Exit(OpId target, const Values& results);
  void Repeat(OpId loop, const Values& arguments);
  void Return(const Values& results);
  void Unreachable();

  // Any tensor op, with the kind and the attributes of `like`, for callers that already know its type.
  Value Emit(const Op& like, const Values& operands, const Type& type);
  // Any other op without regions.
  Values Append(const Op& like, const Values& operands, const std::vector<Type>& results = {});

 private:
  class ValueNumbering;

  Shape WindowCounts(Value x, const Shape& taps, const Ints& strides, const Ints& dilations);
  OpId Add(Op op, const Values& operands, const std::vector<Type>& results);
  void FillRegion(OpId op, const std::vector<Type>& parameters, absl::FunctionRef<void(const Values&)> body);

  Module& module_;
  RegionId region_;
  OriginId origin_;
  // After a check that always fails, ops may be ill-typed. They never run, so zeros stand in for them.
  bool after_failed_check_ = false;
  std::unique_ptr<ValueNumbering> numbering_;
};

// A value or a number, as an operand of arithmetic. A number takes the dtype of the other operand.
class Operand {
 public:
  Operand(Value value) : value_(value) {}      // NOLINT(google-explicit-constructor)
  Operand(double number) : number_(number) {}  // NOLINT(google-explicit-constructor)

  // This as a value. If it is a number, `other` must be a value, and gives the dtype.
  Value AsValue(const Operand& other) const;

 private:
  Value value_;
  double number_ = 0;
};

Value Binary(OpKind kind, const Operand& a, const Operand& b);
Value Unary(OpKind kind, Value x);

inline Value operator-(Value x) { return Unary(OpKind::kNeg, x); }
inline Value operator!(Value x) { return Unary(OpKind::kNot, x); }
inline Value operator+(const Operand& a, const Operand& b) { return Binary(OpKind::kAdd, a, b); }
inline Value operator-(const Operand& a, const Operand& b) { return Binary(OpKind::kSub, a, b); }
inline Value operator*(const Operand& a, const Operand& b) { return Binary(OpKind::kMul, a, b); }
inline Value operator/(const Operand& a, const Operand& b) { return Binary(OpKind::kDiv, a, b); }
inline Value operator%(const Operand& a, const Operand& b) { return Binary(OpKind::kRem, a, b); }
inline Value operator&(Value a, Value b) { return Binary(OpKind::kAnd, a, b); }
inline Value operator|(Value a, Value b) { return Binary(OpKind::kOr, a, b); }
inline Value operator^(Value a, Value b) { return Binary(OpKind::kXor, a, b); }
inline Value Max(const Operand& a, const Operand& b) { return Binary(OpKind::kMax, a, b); }
inline Value Min(const Operand& a, const Operand& b) { return Binary(OpKind::kMin, a, b); }
inline Value Equal(const Operand& a, const Operand& b) { return Binary(OpKind::kEq, a, b); }
inline Value NotEqual(const Operand& a, const Operand& b) { return Binary(OpKind::kNe, a, b); }
inline Value Less(const Operand& a, const Operand& b) { return Binary(OpKind::kLt, a, b); }
inline Value LessEqual(const Operand& a, const Operand& b) { return Binary(OpKind::kLe, a, b); }

}  // namespace fgc
