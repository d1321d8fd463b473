// Defines an operator by a decomposition into core ops, and by nothing else. Most operators are written this way.
//
// The shape rule comes from tracing: the decomposition runs on a scratch module, and the types that it builds there are
// the result's. A check that is sure to fail becomes the diagnostic.
#pragma once

#include <functional>
#include <vector>

#include "compiler/ops/lowering_call.h"

namespace fgc {

// A tensor, a Python number, or a tuple of such trees. A Complex with no imaginary part gives a real tensor.
struct ValueTree {
  Value value;
  Value imaginary;  // Only of a complex tensor, whose real part is `value`.
  bool is_number = false;
  std::vector<ValueTree> items;

  ValueTree();
  ValueTree(Value tensor);           // NOLINT(google-explicit-constructor)
  ValueTree(const Values& tensors);  // NOLINT(google-explicit-constructor)
  ValueTree(const Complex& tensor);  // NOLINT(google-explicit-constructor)
  // These are out of line, or each file that uses the type would compile them again.
  ValueTree(const ValueTree& other);
  ValueTree(ValueTree&& other) noexcept;
  ValueTree& operator=(const ValueTree& other);
  ValueTree& operator=(ValueTree&& other) noexcept;
  ~ValueTree();

  static ValueTree Number(Value value);
  static ValueTree Numbers(const Values& values);
  static ValueTree Tuple(std::vector<ValueTree> items);
};

// What a decomposition rule returns: the primitive's result, or an error in its arguments.
class Decomposed : public Checked<ValueTree> {
 public:
  Decomposed(Value tensor);           // NOLINT(google-explicit-constructor)
  Decomposed(const Values& tensors);  // NOLINT(google-explicit-constructor)
  Decomposed(const Complex& tensor);  // NOLINT(google-explicit-constructor)
  Decomposed(ValueTree tree);         // NOLINT(google-explicit-constructor)
  Decomposed(Diagnostic error);       // NOLINT(google-explicit-constructor)
  Decomposed(Decomposed&& other) noexcept;
  ~Decomposed();
};

// A rule runs twice: once to infer, and once to lower. So whether it fails, and the structure of what it gives, may
// depend only on the arguments' abstract values. It must not ask for LoweringCall::result.
using DecompositionRule = std::function<Decomposed(LoweringCall&)>;
Operator Decomposition(std::string_view name, const char* signature, DecompositionRule rule);
// The same, computed in float32 if the arguments are halves. The results are rounded once, to the dtype of the first
// float argument.
Operator DecompositionInF32(std::string_view name, const char* signature, DecompositionRule rule);

// Marks operators whose own rules handle complex tensors.
Operators TakingComplex(Operators operators);
// The rule's result for the same use of a primitive, but with these operands.
Decomposed ApplyRule(const DecompositionRule& rule, LoweringCall& call, const std::vector<LoweredValue>& operands);
// An error if any of these arguments is given, because fgc lacks what it asks for.
Checked<> RefuseArguments(const Call& call, std::initializer_list<std::string_view> names);

}  // namespace fgc
