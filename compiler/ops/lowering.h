// One use of an operator, as its lowering sees it. After a shape rule has passed, the readers of Call that it used
// cannot fail, so take their values with `*`.
#pragma once

#include <map>
#include <string_view>
#include <vector>

#include "compiler/math/arrays.h"
#include "compiler/ops/call.h"
#include "compiler/ops/lowered.h"

namespace fgc {

class Lowering : public Call {
 public:
  Lowering(const Call& call, const std::vector<Lowered>& operands, Abstract result, Representation& representation);

  Builder& builder() const { return representation_.builder(); }
  Representation& representation() const { return representation_; }
  const Abstract& result() const { return result_; }

  const Lowered& argument(std::string_view name) const { return arguments_[Position(name)]; }
  // A tensor or a number.
  Value value(std::string_view name) const { return argument(name).slots[0]; }
  // The same in another dtype. A constant float is rounded only once.
  Value value(std::string_view name, DType dtype) const;
  // The same, in the dtype of `like` and broadcast to its shape.
  Value Beside(std::string_view name, Value like) const { return BroadcastTo(value(name, like.dtype()), like.shape()); }
  // What Call::Sizes reads, as i64 values.
  Values sizes(std::string_view name) const;
  Checked<Values> ReadSizes(std::string_view name) const;
  Checked<Value> ReadSize(std::string_view name) const;
  Checked<Shape> ReadShape(std::string_view name) const;
  // A number, or a tensor of one element.
  Checked<Value> ReadScalar(std::string_view name, DType dtype) const;
  // From now on, gives float32 in place of float16 and bfloat16.
  void WidenHalves();

  // Sets the next contents of an argument that is taken by reference, and gives them in its dtype and shape.
  Value Write(std::string_view name, Value contents);
  const std::map<size_t, Value>& written() const { return written_; }

  // What the shape rule could not decide is checked at run time. Messages follow the operator's name.
  void Require(Value condition, Code code, std::string_view message, const Values& details = {}) const;
  // Sizes as extents. They are bounded so that their product cannot overflow.
  Shape CheckedShape(const Values& sizes) const;
  // x, with the extent of `axis` checked to be `wanted` and known by that name from now on.
  Value WithDim(Value x, int64_t axis, Dim wanted, Code code = Code::kExtentMismatch) const;
  // The same for all the axes of an argument.
  Checked<Value> Shaped(std::string_view name, const Shape& shape) const;
  // The same for two values, which end with whichever extent is better known.
  void MatchDims(Value& a, int64_t a_axis, Value& b, int64_t b_axis, Code code = Code::kExtentMismatch) const;
  // x in another shape, which is checked to hold as many elements.
  Value CheckedReshape(Value x, const Shape& shape) const;

  // NumPy's rules. x may have more axes than `shape` only if it has one element.
  Shape BroadcastShapes(const Shape& a, const Shape& b) const;
  Value BroadcastTo(Value x, const Shape& shape) const;
  Values BroadcastTogether(Values operands) const;
  // Checks that all the indices lie in [least, extent), and counts negative ones from the end.
  Value CheckedIndices(Value indices, Dim extent, bool allow_negative) const;

 private:
  Representation& representation_;
  Abstract result_;
  std::vector<Lowered> arguments_;
  std::map<size_t, Value> written_;
};

}  // namespace fgc
