#include "backends/host/control.h"

#include <algorithm>
#include <bit>
#include <vector>

#include "absl/strings/str_cat.h"
#include "backends/host/kernels.h"
#include "backends/native/function_writer.h"

namespace fgc::host {
namespace {

using loops::Expr;

// How many trips or calls may pass between two chances to stop. A long kernel gives its own chances.
int64_t CheckInPeriod(const FunctionPlan& function) {
  constexpr double kCyclesBetweenChances = 1e7;
  constexpr double kLongestPeriod = 4096;
  double cycles = 1;
  for (const Step& step : function.steps) cycles += step.kernel.balanced ? 0 : step.kernel.cycles;
  const double period = std::clamp(kCyclesBetweenChances / cycles, 1.0, kLongestPeriod);
  return static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(period)));
}

class ControlWriter : public native::FunctionWriter {
 public:
  ControlWriter(const FunctionPlan& function, const ControlContext& context)
      : FunctionWriter(context.plan, function, context.info), context_(context) {}

  loops::Function Run() {
    const int64_t period = CheckInPeriod(function());
    return Write(function().arena_bytes, [&] {
      for (const Step& step : function().steps) {
        if (step.barrier_before) writer().Do("fgc_barrier", {thread()});
        EmitCheckIn(step, period);
        Emit(step);
      }
    });
  }

 private:
  void EmitCheckIn(const Step& step, int64_t period) {
    // A long kernel that threads share checks in as it claims each piece.
    if (step.kernel.balanced && !step.kernel.parallel) writer().Do("fgc_check_in", {thread()});
    if (step.op == nullptr) return;
    if (step.kind == Step::Kind::kJump) writer().Do("fgc_check_in_on_trip", {thread(), period});
    if (step.op->kind == OpKind::kCall) writer().Do("fgc_check_in_on_call", {thread(), period});
  }

  void Copy(const Expr& to, const Expr& from, ValueId value) override {
    writer().Do("fgc_copy", {thread(), to, from, Bytes(value)});
  }

  void EmitKernelCall(const Kernel& kernel) override {
    const KernelTime facts = native::FactsOf(module(), kernel);
    writer().Comment(absl::StrCat(facts.layer, facts.layer.empty() ? "" : ": ", facts.description));
    for (const ValueId value : kernel.Writes()) MakeRoom(function().buffer_of.at(value), value);
    const KernelFunction callee = EmitKernel(stages(), kernel, context_.target, context_.library);
    std::vector<Expr> arguments;
    if (kernel.parallel) arguments = {thread()};
    for (const auto& [value, by_pointer] : callee.arguments) {
      arguments.push_back(by_pointer ? Pointer(value) : Scalar(value));
    }
    const bool everyone = kernel.parallel || !plan().threaded;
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
  context.library.AddNamed(native::FunctionName(function.function), ControlWriter(function, context).Run());
}

}  // namespace fgc::host
