// fgc jit: compile for the Python module, which is the only user of this command and always of the same build.
#include "tools/driver/jit.h"

#include <array>

#include "absl/strings/str_cat.h"
#include "compiler/base/file.h"
#include "nlohmann/json.hpp"
#include "tools/fgc/commands.h"
#include "tools/fgc/model_flags.h"

namespace fgc {
namespace {

struct JitInvocation {
  std::string path;
  JitOptions jit;
  ModelOptions model{.native = {.progress = ShowProgress}};
  Format format = Format::kText;
};

Json Describe(const Type& type) { return {{"dtype", Name(type.dtype)}, {"rank", type.rank()}}; }

Json Describe(const std::vector<Type>& types) {
  Json list = Json::array();
  for (const Type& type : types) list.push_back(Describe(type));
  return list;
}

// The report says where in the descriptor's file each library and each constant lies.
class Reporter {
 public:
  explicit Reporter(int descriptor) : descriptor_(descriptor) {}

  Checked<Json> Report(const JitProgram& program) {
    std::vector<Type> inputs;
    for (const Input& input : program.inputs) inputs.push_back(input.type);
    return Json{{"inputs", Describe(inputs)},
                {"written_inputs", program.written_inputs},
                {"written_constants", program.written_constants},
                {"settings", program.settings},
                {"structure", Json::parse(program.structure)},
                {"main", FGC_TRY(Report(program.main))},
                {"preparation", program.preparation ? FGC_TRY(Report(*program.preparation)) : Json()}};
  }

 private:
  Checked<Json> Send(std::string_view bytes) {
    const int64_t start = std::exchange(sent_, RoundUp(sent_ + std::ssize(bytes), kWeightAlignment));
    const std::string padding(sent_ - start - bytes.size(), '\0');
    FGC_TRY(SendToCaller(descriptor_, bytes));
    FGC_TRY(SendToCaller(descriptor_, padding));
    return Json{start, start + bytes.size()};
  }

  Checked<Json> Report(const JitWeight& weight) {
    if (weight.kind == JitWeight::Kind::kConstant) return Json{{"constant", FGC_TRY(Send(weight.tensor.bytes()))}};
    return weight.kind == JitWeight::Kind::kParameter ? Json{{"parameter", weight.name}} : Json{{"prepared", true}};
  }

  Checked<Json> Report(const JitLibrary& library) {
    const native::ProgramInfo& info = library.info;
    Json report{{"code", FGC_TRY(Send(library.file.contents))},
                {"results", Describe(info.results)},
                {"ranks_of_results", library.interface.ranks_of_results},
                {"complex_results", library.interface.encodings.complex_results},
                {"faults", ToJson(info.errors)}};
    for (const char* list : {"weights", "state", "prints", "exchanges"}) report[list] = Json::array();
    for (const JitWeight& weight : library.weights) report["weights"].push_back(FGC_TRY(Report(weight)));
    for (const auto& [name, tensor] : library.interface.state) {
      report["state"].push_back({{"name", name}, {"size", tensor.size()}, {"bytes", tensor.byte_size()}});
    }
    for (const auto& [texts, values] : info.prints) {
      report["prints"].push_back({{"texts", texts}, {"values", Describe(values)}});
    }
    for (const auto& [collective, operands, results] : info.exchanges) {
      report["exchanges"].push_back({{"kind", Name(collective.kind)},
                                     {"combiner", Name(collective.combiner)},
                                     {"peers", collective.peers()},
                                     {"operands", Describe(operands)},
                                     {"results", Describe(results)}});
    }
    return report;
  }

  int descriptor_;
  int64_t sent_ = 0;
};

int ExecuteJit(const JitInvocation& invocation) {
  Diagnostics diagnostics;
  const std::optional<JitProgram> program =
      CompileForJit(invocation.path, invocation.model, invocation.jit, diagnostics);
  const std::optional<Json> report =
      program ? Collect(Reporter(invocation.jit.descriptor).Report(*program), diagnostics) : std::nullopt;
  return report ? Succeed(*report, diagnostics, invocation.format, "") : Conclude(diagnostics, invocation.format);
}

}  // namespace

Command JitCommand() {
  Command command("jit", "", "");
  JitInvocation& invocation = command.Bind(ExecuteJit);
  AddModelArgument(command, invocation.path);
  command.Add("--to-descriptor", "N", &invocation.jit.descriptor, "").Required();
  command.Add("--workers", "N", &invocation.jit.workers, "").Within(1, limits::kDevices);
  command.Add("--weights", "FILE", &invocation.model.source.weights, "");
  AddPrecisionFlags(command, invocation.model);
  command.AddFormat();
  return command;
}

}  // namespace fgc
