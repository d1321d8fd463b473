// Builds one function of the loop IR, statement by statement.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "backends/loops/loop_ir.h"

namespace fgc::loops {

// Variables are numbered in order, so that equal kernels print as equal text.
class Writer {
 public:
  Writer() : block_(&function_.body) {}
  Writer(const Writer&) = delete;
  Writer& operator=(const Writer&) = delete;

  Expr Parameter(Type type, std::string_view hint);
  // In scope for the whole function.
  Expr Global(Type type, std::string_view hint);
  Expr Global(Expr initial, std::string_view hint);
  Expr Variable(Expr initial, std::string_view hint = "v");
  // Names a value that will not change. Constants and variables stand for themselves.
  Expr Let(Expr value, std::string_view hint = "v");
  Expr Array(DType dtype, int64_t count, std::string_view hint);

  void Assign(Expr place, Expr value);
  void Do(std::string function, std::vector<Expr> arguments);
  // Ahead of the initial values of the globals that are made after it.
  void DoFirst(std::string function);
  void For(Expr begin, Expr end, const Expr& step, absl::FunctionRef<void(const Expr&)> body, int unroll = 0);
  void If(Expr condition, absl::FunctionRef<void()> then, absl::FunctionRef<void()> otherwise = Nothing);
  void While(Expr condition, absl::FunctionRef<void()> body);
  void Label(int label) { block_->push_back({.kind = Statement::Kind::kLabel, .number = label}); }
  void Goto(int label) { block_->push_back({.kind = Statement::Kind::kGoto, .number = label}); }
  void Return(Expr value);
  void Comment(std::string text) { block_->push_back({.kind = Statement::Kind::kComment, .text = std::move(text)}); }
  // Keeps the variables of `body` out of the enclosing scope.
  void Scope(absl::FunctionRef<void()> body);

  Function Finish();

 private:
  static void Nothing() {}
  Expr Name(Type type, std::string_view hint);
  std::vector<Statement> Collect(absl::FunctionRef<void()> body);

  Function function_;
  std::vector<Statement> globals_;
  std::vector<Statement>* block_;
  int names_ = 0;
};

}  // namespace fgc::loops
