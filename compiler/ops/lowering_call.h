// One use of an operator, as its lowering sees it: a Call whose arguments also have core values. A reader of Call that
// succeeded in the shape rule cannot fail here, so its value may be taken with `*`.
#pragma once

#include <map>
#include <string_view>
#include <vector>

#include "compiler/math/arrays.h"
#include "compiler/math/complex.h"
#include "compiler/ops/call.h"
#include "compiler/ops/value_lowering.h"

namespace fgc {

class LoweringCall : public Call {
 public:
  LoweringCall(const Call& call, const std::vector<LoweredValue>& operands, Abstract result,
               ValueLowering& value_lowering);
  ~LoweringCall();

  Builder& builder() const { return value_lowering_.builder(); }
  ValueLowering& value_lowering() const { return value_lowering_; }
  const Abstract& result() const { return result_; }

  const LoweredValue& argument(std::string_view name) const;
  // Those of the arguments that are operands.
  const std::vector<LoweredValue>& lowered_operands() const { return operands_; }
  // A tensor or a number.
  Value value(std::string_view name) const;
  // The same in another dtype. A constant float is rounded only once.
  Value value(std::string_view name, DType dtype) const;
  // The same, in the dtype of `like` and broadcast to its shape.
  Value BroadcastLike(std::string_view name, Value like) const;
  // A tensor or a number, real or complex, with its parts in this dtype.
  Complex parts(std::string_view name, DType dtype) const;
  // What Call::Sizes reads, as i64 values.
  Values sizes(std::string_view name) const;
  Checked<Values> ReadSizes(std::string_view name) const;
  Checked<Value> ReadSize(std::string_view name) const;
  Checked<Shape> ReadShape(std::string_view name) const;
  // A number, or a tensor of one element.
  Checked<Value> ReadScalar(std::string_view name, DType dtype) const;
  // Integers from a tuple or a tensor of any length, as a vector of i64.
  Checked<Value> ReadVector(std::string_view name) const;
  // From now on, gives float32 in place of float16 and bfloat16.
  void WidenHalves();

  // Sets the next contents of an argument that is taken by reference, and gives them in its dtype and shape.
  Value Write(std::string_view name, Value contents);
  Complex Write(std::string_view name, const Complex& contents);
  // By position. Complex contents are pairs, as memory holds them.
  const std::map<size_t, Value>& written() const { return written_; }

  // What the shape rule could not decide is checked at run time. Messages follow the operator's name.
  void Require(Value condition, Code code, std::string_view message, const Values& details = {}) const;
  // Sizes as extents. They are bounded so that their product cannot overflow.
  Shape CheckedShape(const Values& sizes) const;
  // x, with the extent of `axis` checked to be `wanted`, and replaced with it in the type.
  Value WithDim(Value x, int64_t axis, Dim wanted, Code code = Code::kExtentMismatch) const;
  // The same for all the axes of an argument.
  Checked<Value> Shaped(std::string_view name, const Shape& shape) const;
  // The same for two values. Both end with one extent, which is the static one if there is one.
  void MatchDims(Value& a, int64_t a_axis, Value& b, int64_t b_axis, Code code = Code::kExtentMismatch) const;
  // x in another shape, which is checked to hold as many elements.
  Value CheckedReshape(Value x, const Shape& shape) const;

  // NumPy's rules. x may have more axes than `shape` only if it has one element.
  Shape BroadcastShapes(const Shape& a, const Shape& b) const;
  Value BroadcastTo(Value x, const Shape& shape) const;
  Values BroadcastTogether(Values operands) const;
  // Checks that all the indices lie in [0, extent), or with `allow_negative` in [-extent, extent). Negative ones come
  // back counted from the start.
  Value CheckedIndices(Value indices, Dim extent, bool allow_negative) const;

 private:
  ValueLowering& value_lowering_;
  Abstract result_;
  std::vector<LoweredValue> operands_;
  std::vector<LoweredValue> arguments_;
  std::map<size_t, Value> written_;
};

}  // namespace fgc
