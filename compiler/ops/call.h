// One use of an operator, as its shape rule sees it. It reads arguments by name, and words errors in the user's terms.
#pragma once

#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "compiler/ops/operator.h"

namespace fgc {

class ClosureTable;

// In the message of a feature that fgc lacks, this stands between the layer and the cause.
inline constexpr std::string_view kIsUsedWith = "is used with ";

class Call {
 public:
  // `closures` is null once the analysis has ended.
  Call(const Module& module, OpId op, const Operator& definition, const Abstracts& operands, SymbolNames symbols,
       ClosureTable* closures);
  // These are out of line, or each file that uses the type would compile them again.
  Call(const Call& other);
  Call(Call&& other) noexcept;
  ~Call();

  // The same use, with other types for its operands.
  Call WithOperands(const Abstracts& operands) const;

  // Whether the operands and attributes fit the signature.
  Checked<> Bind() const;

  OpId id() const { return id_; }
  const Operator& definition() const { return definition_; }
  std::string_view primitive() const { return definition_.name; }
  const Module& module() const { return module_; }
  const Abstracts& operands() const { return operands_; }
  const Abstracts& arguments() const { return arguments_; }
  const Abstract& operator[](std::string_view name) const;
  bool IsNone(std::string_view name) const;
  bool Has(std::string_view name) const;
  // Whether an argument is a complex dtype, or holds a complex tensor.
  bool IsComplex() const;
  ClosureTable& closures() const { return *closures_; }

  Checked<Abstract> Tensor(std::string_view name) const;
  Checked<Abstract> Tensor(std::string_view name, int least_rank, int most_rank) const;
  Checked<Abstract> TensorOrNumber(std::string_view name) const;
  // A tuple of at least one tensor, all of one dtype and rank.
  Checked<Abstracts> Tensors(std::string_view name) const;
  // Integers that may be known only at run time: a tuple, a vector, a table of pairs, or one alone.
  Checked<Extents> Sizes(std::string_view name) const;

  // These must be constants.
  Checked<int64_t> Integer(std::string_view name) const;
  Checked<int64_t> Positive(std::string_view name) const;
  Checked<Ints> Integers(std::string_view name) const;
  Checked<bool> Flag(std::string_view name) const;
  Checked<double> Real(std::string_view name) const;
  Checked<std::vector<double>> Reals(std::string_view name) const;
  Checked<std::string> String(std::string_view name) const;
  Checked<DType> ElementType(std::string_view name) const;
  // These two give `otherwise` if the primitive has no such argument, or it is None.
  Checked<bool> FlagOr(std::string_view name, bool otherwise) const;
  Checked<DType> ElementTypeOr(std::string_view name, DType otherwise) const;
  // The position of a string argument in `choices`, whatever its case. Later releases pass the position itself.
  Checked<int> Enum(std::string_view name, std::initializer_list<std::string_view> choices) const;
  // Axes come back counted from the start.
  Checked<int64_t> Axis(std::string_view name, int rank) const;
  Checked<Ints> AxisList(std::string_view name, int rank) const;

  Checked<> RequireFloat(std::string_view name) const;
  Checked<> RequireInteger(std::string_view name) const;
  // An error that says "needs `name` to be `wanted`", unless the condition holds.
  Checked<> Expect(bool holds, std::string_view name, std::string_view wanted) const;
  Checked<> RequireSameDType(std::initializer_list<std::string_view> names) const;
  // The more precise of two extents that must be equal, or nothing if they differ. If that depends on the inputs, it
  // adds to conditions().
  std::optional<Extent> Unify(const Extent& a, const Extent& b);
  // The same, with a message that calls them `what`.
  Checked<Extent> RequireEqual(const Extent& found, const Extent& wanted, std::string_view what);
  Checked<Extents> Broadcast(const Extents& a, const Extents& b);
  std::vector<std::string>& conditions() { return conditions_; }

  // The message follows the operator's name. Labels give the tensor operands' types, and where `extents` came from.
  Diagnostic Error(Code code, std::string_view message, const Extents& extents = {}) const;
  Diagnostic WrongKind(std::string_view name, std::string_view wanted) const;
  Diagnostic Unsupported(std::string_view what) const;
  // Such as "`fc1` (MatMul)".
  std::string Subject() const;
  std::string Text(const Extent& extent) const;
  std::string Text(const Extents& shape) const;
  std::string Text(const Abstract& value) const;
  // Marks an extent as the product of `factors`, for later messages.
  Extent AsProduct(const Extent& extent, const Extents& factors) const;

 protected:
  size_t Position(std::string_view name) const;
  size_t operand_count() const { return operand_count_; }

 private:
  Checked<> CheckKind(const Parameter& parameter) const;
  Diagnostic NotConstant(std::string_view name) const;
  Label OperandLabel(size_t position) const;

  const Module& module_;
  OpId id_;
  const Op& op_;
  const Operator& definition_;
  SymbolNames symbols_;
  ClosureTable* closures_;
  Abstracts operands_;
  Abstracts arguments_;
  size_t operand_count_;

  std::vector<std::string> conditions_;
};

}  // namespace fgc
