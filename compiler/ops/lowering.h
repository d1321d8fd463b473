// One use of an operator, as its lowering sees it. The readers of Call cannot fail here, so take their values with `*`.
#pragma once

#include <string_view>
#include <vector>

#include "compiler/ir/builder.h"
#include "compiler/ops/call.h"
#include "compiler/ops/lowered.h"

namespace fgc {

class Lowering : public Call {
 public:
  Lowering(const Module& module, OpId op, const Operator& definition, const Lowered& operands, Abstract result,
           Representation& representation);

  Builder& builder() const { return representation_.builder(); }
  Representation& representation() const { return representation_; }
  const Abstract& result() const { return result_; }

  const Lowered& argument(std::string_view name) const { return arguments_[Position(name)]; }
  // A tensor or a number.
  Value value(std::string_view name) const { return argument(name).slots[0]; }
  // The same in another dtype. A constant float is rounded only once.
  Value value(std::string_view name, DType dtype) const;
  // What Call::Sizes reads, as i64 values.
  Values sizes(std::string_view name) const;

  // What the shape rule could not decide is checked at run time. Messages follow the operator's name.
  void Require(Value condition, Code code, std::string_view message, const Values& details = {}) const;
  // x, with the extent of `axis` checked to be `wanted` and known by that name from now on.
  Value WithDim(Value x, int64_t axis, Dim wanted, Code code = Code::kExtentMismatch) const;
  // The same for two values, which end with whichever extent is better known.
  void MatchDims(Value& a, int64_t a_axis, Value& b, int64_t b_axis, Code code = Code::kExtentMismatch) const;
  // NumPy's rules.
  Shape BroadcastShapes(const Shape& a, const Shape& b) const;
  Value BroadcastTo(Value x, const Shape& shape) const;
  Values BroadcastTogether(Values operands) const;
  // Checks that all the indices lie in [least, extent), and counts negative ones from the end.
  Value CheckedIndices(Value indices, Dim extent, bool allow_negative) const;

 private:
  Representation& representation_;
  Abstract result_;
  std::vector<Lowered> arguments_;
};

// For shape rules that need a lowering's arithmetic: runs it on constants, and gives the constant that it folds to.
Tensor FoldConstants(absl::FunctionRef<Value(Builder&)> build);

// Python's `//` and `%`.
Value FloorDivide(Value a, Value b);
Value FloorRemainder(Value a, Value b);

inline Value Sigmoid(Value x) { return 1 / (1 + Unary(OpKind::kExp, -x)); }
Value Mean(Value x, const Ints& axes);

// x, broadcast along `axes` to `shape`. It undoes the change of shape that reducing those axes makes.
Value Spread(Value x, const Shape& shape, const Ints& axes);

}  // namespace fgc
