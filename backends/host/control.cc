#include "backends/host/control.h"

#include <vector>

#include "absl/strings/str_cat.h"
#include "backends/host/kernels.h"
#include "backends/native/function_writer.h"

namespace fgc::host {
namespace {

using loops::Expr;

class ControlWriter : public native::FunctionWriter {
 public:
  ControlWriter(const FunctionPlan& function, const ControlContext& context)
      : FunctionWriter(context.plan, function, context.info), context_(context) {}

  loops::Function Run() {
    return Write(function().arena_bytes, [&] {
      for (const PlanStep& step : function().steps) {
        if (step.barrier_before) writer().Do("fgc_barrier", {thread()});
        EmitCheckIn(step);
        Emit(step);
      }
    });
  }

 private:
  const KernelSchedule& ScheduleOf(const Kernel& kernel) const { return plan().ScheduleOf<KernelSchedule>(kernel); }

  // Gives the caller a chance to stop the call.
  void EmitCheckIn(const PlanStep& step) {
    const int64_t period = function().check_in_period;
    if (step.kind == PlanStep::Kind::kKernel && ScheduleOf(step.kernel).checks_in) {
      writer().Do("fgc_check_in", {thread()});
    }
    if (step.op == nullptr) return;
    if (step.kind == PlanStep::Kind::kJump) writer().Do("fgc_check_in_on_iteration", {thread(), period});
    if (step.op->kind == OpKind::kCall) writer().Do("fgc_check_in_on_call", {thread(), period});
  }

  void Copy(const Expr& to, const Expr& from, ValueId value) override {
    writer().Do("fgc_copy", {thread(), to, from, Bytes(value)});
  }

  void EmitKernelCall(const Kernel& kernel) override {
    const KernelTime facts = native::FactsOf(module(), kernel);
    writer().Comment(absl::StrCat(facts.layer, facts.layer.empty() ? "" : ": ", facts.description));
    for (const ValueId value : kernel.Writes()) MakeRoom(function().buffer_of.at(value), value);
    const KernelFunction callee = EmitKernel(plan(), kernel, context_.functions);
    const bool is_parallel = ScheduleOf(kernel).is_parallel();
    std::vector<Expr> arguments;
    if (is_parallel) arguments = {thread()};
    for (const auto& [value, by_pointer] : callee.arguments) {
      arguments.push_back(by_pointer ? Pointer(value) : Scalar(value));
    }
    const bool everyone = is_parallel || !plan().threaded;
    writer().If(everyone ? loops::True() : loops::Equal(loops::Call("fgc_part", {}, {thread()}), 0),
                [&] { writer().Do(callee.name, arguments); });
    if (!context_.profile) return;
    writer().Do("fgc_mark", {thread(), std::ssize(info().kernels)});
    info().kernels.push_back(facts);
  }

  const ControlContext& context_;
};

}  // namespace

void EmitControl(const FunctionPlan& function, const ControlContext& context) {
  context.functions.AddNamed(native::FunctionName(function.function), ControlWriter(function, context).Run());
}

}  // namespace fgc::host
