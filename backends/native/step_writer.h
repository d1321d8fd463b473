// Turns the steps of a plan that need no frame into code: scalars, moves, checks and jumps.
#pragma once

#include <cstdint>
#include <vector>

#include "backends/loops/elements.h"
#include "backends/native/program.h"
#include "compiler/schedule/plan.h"

namespace fgc::native {

using loops::Expr;

class StepWriter : public loops::ValueLocator {
 protected:
  StepWriter(const Plan& plan, const FunctionPlan& function, ProgramInfo& info)
      : plan_(plan), function_(function), info_(info), elements_(*plan.stages, *this, writer_) {}

  const Plan& plan() const { return plan_; }
  const Module& module() const { return plan_.module(); }
  const Stages& stages() const { return *plan_.stages; }
  const FunctionPlan& function() const { return function_; }
  ProgramInfo& info() { return info_; }
  loops::Writer& writer() { return writer_; }
  loops::Elements& elements() { return elements_; }

  void Emit(const PlanStep& step);
  void FailUnless(const Expr& condition, Diagnostic error, std::vector<Expr> details);
  Expr DataOf(ValueId value) { return Pointer(stages().Storage(value)); }
  Expr Extent(Dim dim) { return dim.is_static() ? dim.size : Scalar(dim.value); }
  Expr Bytes(ValueId value, DType counted_in = DType::kI64);

  virtual void EmitKernelCall(const Kernel& kernel) = 0;
  // Any op but a check.
  virtual void EmitOp(const Op& op) = 0;
  // Ends the call with that error, whose number is one more than its position in ProgramInfo::errors.
  virtual void Fail(int64_t error, std::vector<Expr> details) = 0;
  // Gives false once the call's budget of iterations is spent.
  virtual Expr CountIteration() = 0;
  virtual Expr BufferPointer(int index, DType dtype) = 0;
  // Makes a growing buffer large enough for the value.
  virtual void MakeRoom(int buffer, ValueId value) = 0;
  virtual void Copy(const Expr& to, const Expr& from, ValueId value) = 0;

 private:
  void EmitMoves(const std::vector<Move>& moves);
  void EmitCheck(const Op& op);

  const Plan& plan_;
  const FunctionPlan& function_;
  ProgramInfo& info_;
  loops::Writer writer_;
  loops::Elements elements_;
};

}  // namespace fgc::native
