// Turns a function's plan into C over the runtime: its frame, its calls and its records. A backend adds the kernels.
#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "backends/native/step_writer.h"

namespace fgc::native {

std::string FunctionName(FuncId function);
// What each thread needs for the deepest call that is allowed.
int64_t StackBytes(const Plan& plan);

class FunctionWriter : public StepWriter {
 protected:
  FunctionWriter(const Plan& plan, const FunctionPlan& function, ProgramInfo& info);

  // `body` emits the steps.
  loops::Function Write(int64_t arena_bytes, absl::FunctionRef<void()> body);

  const Expr& thread() const { return thread_; }
  const Expr& arena() const { return arena_; }
  Expr Pointer(ValueId storage) override;
  Expr Scalar(ValueId value) override;
  Expr BufferPointer(int index, DType dtype) override;
  void MakeRoom(int buffer, ValueId value) override;
  void EmitOp(const Op& op) override;

  // These three give addresses: of a weight, where kernels read it; of new memory for a tensor in a record; and of a
  // tensor that is to be printed, where the host can read it.
  virtual Expr WeightMemory(int64_t number) { return loops::Call("fgc_weight", loops::kBytes, {thread_, number}); }
  virtual Expr RecordMemory(const Expr& bytes) { return loops::Call("fgc_allocate", loops::kBytes, {thread_, bytes}); }
  virtual Expr PrintedMemory(ValueId value) { return DataOf(value); }

  // Makes the call for a collective, and gives whether it succeeded.
  virtual Expr Exchange(const Op& op);

 private:
  void Fail(int64_t error, std::vector<Expr> details) override;
  Expr CountIteration() override;

  Expr Slot(int slot) const;
  Expr Variable(ValueId value, loops::Type type);
  void Reserve(int slot, const Expr& real_bytes, const Op& op);
  void WriteWords(const Expr& words, std::span<const ValueId> values, const std::vector<Expr>& pointers = {});
  void ReadWords(const Expr& words, std::span<const ValueId> values, bool copy);
  std::vector<Type> Types(std::span<const ValueId> values) const;
  int64_t Words(std::span<const ValueId> values) const;
  Expr Require(const Expr& allocation, const Expr& bytes, const Op& op);
  void EmitPack(const Op& op);
  void EmitCall(const Op& op);
  void EmitPrint(const Op& op);

  Expr thread_;
  Expr frame_;
  Expr arguments_;
  Expr results_;
  Expr arena_;
  std::map<ValueId, Expr> variables_;
  std::map<ValueId, int64_t> weight_numbers_;
};

}  // namespace fgc::native
