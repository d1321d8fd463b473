#include "backends/loops/writer.h"

#include <utility>

#include "absl/strings/str_cat.h"

namespace fgc::loops {

using enum Statement::Kind;

Expr Writer::Name(Type type, std::string_view hint) {
  return Expr({.kind = Expr::Kind::kVariable, .type = type, .name = absl::StrCat(hint, names_++)});
}

Expr Writer::Parameter(Type type, std::string_view hint) { return function_.parameters.emplace_back(Name(type, hint)); }

Expr Writer::Global(Type type, std::string_view hint) {
  return globals_.emplace_back(Statement{kDeclare, {Name(type, hint)}}).operands[0];
}

Expr Writer::Global(Expr initial, std::string_view hint) {
  return globals_.emplace_back(Statement{kDeclare, {Name(initial.type(), hint), std::move(initial)}}).operands[0];
}

Expr Writer::Variable(Expr initial, std::string_view hint) {
  return block_->emplace_back(Statement{kDeclare, {Name(initial.type(), hint), std::move(initial)}}).operands[0];
}

Expr Writer::Let(Expr value, std::string_view hint) {
  if (value->kind == Expr::Kind::kConstant || value->kind == Expr::Kind::kVariable) return value;
  return Variable(std::move(value), hint);
}

Expr Writer::Array(DType dtype, int64_t count, std::string_view hint) {
  return block_->emplace_back(Statement{kArray, {Name(Type::Pointer(dtype), hint), count}}).operands[0];
}

void Writer::Assign(Expr place, Expr value) {
  if (place.type().is_vector()) value = Splat(std::move(value));
  block_->push_back({kAssign, {std::move(place), std::move(value)}});
}

void Writer::Do(std::string function, std::vector<Expr> arguments) {
  block_->push_back({kEvaluate, {Call(std::move(function), Type::Of(Type::Form::kVoid), std::move(arguments))}});
}

void Writer::DoFirst(std::string function) {
  globals_.push_back({kEvaluate, {Call(std::move(function), Type::Of(Type::Form::kVoid), {})}});
}

void Writer::Return(Expr value) {
  function_.result = value.type();
  block_->push_back({kReturn, {std::move(value)}});
}

std::vector<Statement> Writer::Collect(absl::FunctionRef<void()> body) {
  std::vector<Statement> statements;
  std::vector<Statement>* outer = std::exchange(block_, &statements);
  body();
  block_ = outer;
  return statements;
}

void Writer::For(Expr begin, Expr end, const Expr& step, absl::FunctionRef<void(const Expr&)> body, int unroll) {
  const std::optional<int64_t> length = (end - begin).number();
  if (length && *length <= step.number().value_or(0)) {
    if (*length > 0) body(begin);
    return;
  }
  const Expr variable = Name({}, "i");
  Statement loop{
      .kind = kFor, .operands = {variable, std::move(begin), Let(std::move(end), "end"), step}, .number = unroll};
  loop.body = Collect([&] { body(variable); });
  block_->push_back(std::move(loop));
}

void Writer::If(Expr condition, absl::FunctionRef<void()> then, absl::FunctionRef<void()> otherwise) {
  if (condition.number() == 0) return otherwise();
  if (condition.number()) return then();
  Statement branch{kIf, {std::move(condition)}, Collect(then), Collect(otherwise)};
  block_->push_back(std::move(branch));
}

void Writer::While(Expr condition, absl::FunctionRef<void()> body) {
  Statement loop{kWhile, {std::move(condition)}, Collect(body)};
  block_->push_back(std::move(loop));
}

void Writer::Scope(absl::FunctionRef<void()> body) {
  Statement scope{kIf, {True()}, Collect(body)};
  block_->push_back(std::move(scope));
}

Function Writer::Finish() {
  function_.body.insert(function_.body.begin(), globals_.begin(), globals_.end());
  return std::move(function_);
}

}  // namespace fgc::loops
