#include "backends/loops/loop_ir.h"

#include <algorithm>
#include <utility>

namespace fgc::loops {
namespace {

using enum OpKind;

Expr Truth(bool value) { return Constant(Tensor::IntegerScalar(DType::kBool, value ? 1 : 0)); }

Expr FoldNumbers(OpKind op, int64_t a, int64_t b) {
  int64_t result = 0;
  if (op == kAdd) return __builtin_add_overflow(a, b, &result) ? Expr() : result;
  if (op == kSub) return __builtin_sub_overflow(a, b, &result) ? Expr() : result;
  if (op == kMul) return __builtin_mul_overflow(a, b, &result) ? Expr() : result;
  if (op == kDiv) return b > 0 ? a / b : Expr();
  if (op == kRem) return b > 0 ? a % b : Expr();
  if (op == kMin) return std::min(a, b);
  if (op == kMax) return std::max(a, b);
  if (op == kLt) return Truth(a < b);
  if (op == kEq) return Truth(a == b);
  return {};
}

// Keeps indices short, and lets a caller see that a loop is empty or a branch is decided.
Expr Fold(OpKind op, const Expr& a, const Expr& b) {
  const bool logical = op == kAnd && a.type().dtype == DType::kBool;
  if (logical && a.number()) return a.number() == 0 ? a : b;
  if (logical && b.number()) return b.number() == 0 ? b : a;
  if (a.type() != Type{} || b.type() != Type{}) return {};
  if (a.number() && b.number()) return FoldNumbers(op, *a.number(), *b.number());
  if ((op == kAdd && a.number() == 0) || (op == kMul && (a.number() == 1 || b.number() == 0))) return b;
  if ((op == kAdd || op == kSub) && b.number() == 0) return a;
  if ((op == kMul || op == kDiv) && (b.number() == 1 || a.number() == 0)) return a;
  return op == kRem && b.number() == 1 ? 0 : Expr();
}

void SplatIfAnyIsVector(std::vector<Expr>& operands) {
  if (std::ranges::none_of(operands, [](const Expr& operand) { return operand.type().is_vector(); })) return;
  for (Expr& operand : operands) operand = Splat(operand);
}

}  // namespace

Expr::Expr(int64_t number) : Expr(Constant(Tensor::IntegerScalar(DType::kI64, number))) {}

std::optional<int64_t> Expr::number() const {
  return node_->kind == Kind::kConstant && !IsFloat(type().dtype) ? std::optional(node_->constant.Integer(0))
                                                                  : std::nullopt;
}

Expr True() { return Truth(true); }

Expr False() { return Truth(false); }

Expr Substitute(const Expr& expr, const std::function<Expr(const Expr&)>& replacement) {
  if (expr->kind == Expr::Kind::kVariable) return replacement(expr);
  Expr::Node node = *expr.operator->();
  for (Expr& operand : node.operands) operand = Substitute(operand, replacement);
  return Expr(std::move(node));
}

Expr Constant(const Tensor& scalar) {
  return Expr({.kind = Expr::Kind::kConstant, .type = {scalar.dtype()}, .constant = scalar});
}

Expr Apply(OpKind op, std::vector<Expr> operands) {
  if (Expr folded = operands.size() == 2 ? Fold(op, operands[0], operands[1]) : Expr(); folded.valid()) return folded;
  SplatIfAnyIsVector(operands);
  Type type = operands.back().type();
  if (IsComparison(op)) type.dtype = DType::kBool;
  return Expr({Expr::Kind::kApply, type, std::move(operands), op});
}

Expr MultiplyAdd(Expr a, Expr b, Expr c) {
  std::vector<Expr> operands{std::move(a), std::move(b), std::move(c)};
  SplatIfAnyIsVector(operands);
  const Type type = operands.back().type();
  return Expr({Expr::Kind::kMultiplyAdd, type, std::move(operands)});
}

Expr Reinterpret(Expr pointer_or_word, Type type) {
  // The runtime's functions give bytes as `void*`.
  const bool is_untyped = type == kBytes && pointer_or_word->kind == Expr::Kind::kCall;
  if (pointer_or_word.type() == type && !is_untyped) return pointer_or_word;
  return Expr({Expr::Kind::kApply, type, {std::move(pointer_or_word)}, kCast});
}

Expr Cast(Expr value, DType dtype) {
  const Type type{dtype, value.type().form};
  return Reinterpret(std::move(value), type);
}

Expr Splat(Expr value) {
  if (value.type().is_vector()) return value;
  return Expr({Expr::Kind::kSplat, Type::Vector(value.type().dtype), {std::move(value)}});
}

Expr LaneNumbers() { return Expr({Expr::Kind::kLaneNumbers, Type::Vector(DType::kI32)}); }

Expr Lane(Expr vector, Expr lane) {
  return Expr({Expr::Kind::kLane, {vector.type().dtype}, {std::move(vector), std::move(lane)}});
}

Expr Address(Expr pointer, Expr offset) {
  if (offset.number() == 0) return pointer;
  return Expr({Expr::Kind::kAddress, pointer.type(), {std::move(pointer), std::move(offset)}});
}

Expr Load(Expr pointer) { return Expr({Expr::Kind::kLoad, {pointer.type().dtype}, {std::move(pointer)}}); }

Expr LoadVector(Expr pointer, Expr count) {
  return Expr({Expr::Kind::kLoad, Type::Vector(pointer.type().dtype), {std::move(pointer), std::move(count)}});
}

Expr Call(std::string function, Type result, std::vector<Expr> arguments) {
  return Expr(
      {.kind = Expr::Kind::kCall, .type = result, .operands = std::move(arguments), .name = std::move(function)});
}

}  // namespace fgc::loops
