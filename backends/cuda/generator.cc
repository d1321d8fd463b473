#include "backends/cuda/generator.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/substitute.h"
#include "backends/cuda/control.h"
#include "backends/native/function_writer.h"
#include "compiler/schedule/planner.h"

namespace fgc::cuda {
namespace {

constexpr std::string_view kEnding = R"(
static const FgcDeviceModel kModel = {
    $0, $1, $2,
    $3};

static int enter(FgcThread* thread, FgcFrame* frame, int64_t* arguments, int64_t* results) {
  (void)frame;
  return fgc_device_call(&kModel, thread, arguments, results);
}

const FgcProgram fgc_program = {.abi_version = FGC_ABI_VERSION, .slots = 1, .result_words = $4, .kernels = $5,
    .stack_bytes = $6, .entry = enter};
)";

// Each list ends in a spare item, since C has no empty ones.
std::string Ports(const std::vector<Type>& types) {
  std::string text = "(const FgcDevicePort[]){";
  for (const Type& type : types) absl::StrAppend(&text, "{", type.rank(), ", ", ByteSize(type.dtype), "}, ");
  return text + "{0}}";
}

std::string Tables(const Module& module, const std::vector<Type>& results) {
  std::string sizes;
  for (const ValueId weight : module.weights) absl::StrAppend(&sizes, module.tensor(weight)->byte_size(), ", ");
  std::vector<Type> arguments;
  for (const ValueId parameter : module.body(Module::kEntry).parameters) arguments.push_back(module.type(parameter));
  return absl::Substitute("$0, (const int64_t[]){$10},\n    $2, $3, $4,\n    $5, $6", module.weights.size(), sizes,
                          arguments.size(), module.interface.state.size(), Ports(arguments), results.size(),
                          Ports(results));
}

}  // namespace

native::ProgramSource Generate(const Module& module, const Target& target, const native::GenerateOptions& options) {
  return GenerateFromPlan(MakePlan(module, target), options);
}

native::ProgramSource GenerateFromPlan(const Plan& plan, const native::GenerateOptions& options) {
  const Module& module = plan.module();
  FunctionPool functions;
  native::ProgramSource program{.info = native::StartInfo(module)};
  const bool has_collectives = std::ranges::count(module.ops, OpKind::kCollective, &Op::kind) > 0;
  if (has_collectives) program.libraries.emplace_back("-l:libnccl.so.2");  // pip has no libnccl.so.
  int64_t table_words = 0;
  for (const FunctionPlan& function : plan.functions) {
    EmitControl(function, {plan, options.profile, functions, program.info});
    table_words = std::max(table_words, function.launches->table_words());
  }
  for (Diagnostic& error : program.info.errors) {
    if (error.code == Code::kOutOfMemory) error.message += " on the GPU";
  }
  const std::string ending =
      absl::Substitute(kEnding, native::FunctionName(Module::kEntry), native::SlotCount(plan), table_words,
                       Tables(module, program.info.results), native::WordCount(program.info.results),
                       program.info.kernels.size(), native::StackBytes(plan));
  program.units = functions.Units(ending, has_collectives, options);
  for (native::Unit& unit : program.units) {
    // This is how the simulator hears of each access; see simulator/counts.c.
    if (unit.is_cuda && options.profile && plan.target.device->simulated) unit.flags.emplace_back("-fsanitize=thread");
  }
  return program;
}

}  // namespace fgc::cuda
