// The loop IR: loops, scalars, vectors and buffers.
// Backends write kernels in it, following their schedules, and code is only printed from it.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "compiler/base/tensor.h"
#include "compiler/ir/op_kind.h"

namespace fgc::loops {

struct Type {
  enum class Form : uint8_t { kScalar, kVector, kPointer, kThread, kFrame, kVoid };

  DType dtype = DType::kI64;
  Form form = Form::kScalar;

  static Type Vector(DType dtype) { return {dtype, Form::kVector}; }
  static Type Pointer(DType dtype) { return {dtype, Form::kPointer}; }
  static Type Of(Form form) { return {.form = form}; }

  bool is_vector() const { return form == Form::kVector; }
  friend bool operator==(Type, Type) = default;
};

inline constexpr Type kBytes{DType::kU8, Type::Form::kPointer};
inline constexpr Type kWords{DType::kI64, Type::Form::kPointer};

// An immutable tree without side effects, apart from calls.
class Expr {
 public:
  enum class Kind : uint8_t {
    kVariable,
    kConstant,
    kApply,        // A core elementwise op. A cast also turns a pointer into another, or into an i64 and back.
    kMultiplyAdd,  // (factor, factor, addend)
    kSplat,
    kLaneNumbers,  // The vector 0, 1, 2, ...
    kLane,         // (vector, lane)
    kAddress,      // (pointer, offset in elements)
    kLoad,         // (pointer), or (pointer, count of lanes)
    kCall,
  };

  struct Node {
    Kind kind;
    Type type;
    std::vector<Expr> operands;
    OpKind op = OpKind::kAdd;
    std::string name;
    Tensor constant;
  };

  Expr() = default;
  Expr(int64_t number);  // NOLINT(google-explicit-constructor): indices are written as arithmetic.
  explicit Expr(Node node) : node_(std::make_shared<const Node>(std::move(node))) {}

  bool valid() const { return node_ != nullptr; }
  const Node* operator->() const { return node_.get(); }
  Type type() const { return node_->type; }
  std::optional<int64_t> number() const;

 private:
  std::shared_ptr<const Node> node_;
};

Expr Constant(const Tensor& scalar);
inline Expr Zero(DType dtype) { return Constant(Tensor::Scalar(dtype, 0)); }
inline Expr Real(double value) { return Constant(Tensor::Scalar(DType::kF32, value)); }
// If any operand is a vector, the others are splat. Index arithmetic on constants is folded.
Expr Apply(OpKind op, std::vector<Expr> operands);
// a * b + c on floats, rounded once where the processor can. Nothing else is ever fused.
Expr MultiplyAdd(Expr a, Expr b, Expr c);
Expr Cast(Expr value, DType dtype);
Expr Reinterpret(Expr pointer_or_word, Type type);
inline Expr PointerTo(Expr pointer, DType dtype) { return Reinterpret(std::move(pointer), Type::Pointer(dtype)); }
Expr Splat(Expr value);
Expr LaneNumbers();
Expr Lane(Expr vector, Expr lane);
Expr Address(Expr pointer, Expr offset);
Expr Load(Expr pointer);
Expr LoadVector(Expr pointer, Expr count);
Expr Call(std::string function, Type result, std::vector<Expr> arguments);

inline Expr operator+(Expr a, Expr b) { return Apply(OpKind::kAdd, {std::move(a), std::move(b)}); }
inline Expr operator-(Expr a, Expr b) { return Apply(OpKind::kSub, {std::move(a), std::move(b)}); }
inline Expr operator*(Expr a, Expr b) { return Apply(OpKind::kMul, {std::move(a), std::move(b)}); }
inline Expr operator/(Expr a, Expr b) { return Apply(OpKind::kDiv, {std::move(a), std::move(b)}); }
inline Expr operator%(Expr a, Expr b) { return Apply(OpKind::kRem, {std::move(a), std::move(b)}); }
inline Expr CeilDivide(Expr a, int64_t b) { return (std::move(a) + (b - 1)) / b; }
inline Expr operator&(Expr a, Expr b) { return Apply(OpKind::kAnd, {std::move(a), std::move(b)}); }
inline Expr Min(Expr a, Expr b) { return Apply(OpKind::kMin, {std::move(a), std::move(b)}); }
inline Expr Less(Expr a, Expr b) { return Apply(OpKind::kLt, {std::move(a), std::move(b)}); }
inline Expr Equal(Expr a, Expr b) { return Apply(OpKind::kEq, {std::move(a), std::move(b)}); }
inline Expr Not(Expr a) { return Apply(OpKind::kNot, {std::move(a)}); }
Expr True();
Expr False();
// With each variable replaced.
Expr Substitute(const Expr& expr, const std::function<Expr(const Expr&)>& replacement);

struct Statement {
  enum class Kind : uint8_t {
    kDeclare,   // (variable), or (variable, value)
    kArray,     // (variable, count of elements)
    kAssign,    // (variable, lane or load; value)
    kEvaluate,  // (call)
    kFor,       // (variable, begin, end, step)
    kIf,        // (condition)
    kWhile,     // (condition)
    kLabel,
    kGoto,
    kReturn,  // (value)
    kComment,
  };

  Kind kind;
  std::vector<Expr> operands;
  std::vector<Statement> body;
  std::vector<Statement> otherwise;
  int number = 0;  // A label, or the times that a loop should be unrolled.
  std::string text;
};

struct Function {
  Type result = Type::Of(Type::Form::kVoid);
  std::vector<Expr> parameters;  // Pointers among them never overlap where they are written.
  std::vector<Statement> body;
};

}  // namespace fgc::loops
