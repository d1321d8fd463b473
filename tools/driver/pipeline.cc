#include "tools/driver/pipeline.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "absl/log/check.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "analysis/specializer/specializer.h"
#include "backends/interpreter/interpreter.h"
#include "compiler/base/hash.h"
#include "compiler/frontend/load.h"
#include "compiler/ir/parser.h"
#include "compiler/ir/printer.h"
#include "compiler/ir/verifier.h"
#include "compiler/lower/lower.h"
#include "compiler/passes/simplify.h"
#include "tools/driver/inputs.h"

namespace fgc {
namespace {

using File = std::shared_ptr<const MappedFile>;

Checked<> Retype(Module& module, const std::string& assignment) {
  const size_t equals = assignment.rfind('=');
  const auto fault = [&](std::string_view problem, std::string help) -> Diagnostic {
    return Diagnostic{Code::kWrongUsage, absl::StrCat("--input ", assignment, " ", problem)}.Help(std::move(help));
  };
  Checked<Type> type = ParseType(assignment.substr(equals + 1));
  if (equals == std::string::npos || !type.ok())
    return fault("is not a name and a type", "write it as 'x=f32[8,3,224,224]', with ? for an open extent");
  const std::vector<Input> inputs = InputsOf(module);
  const std::optional<size_t> position = FindInput(inputs, assignment.substr(0, equals));
  if (!position) return fault("names no input of the model", DescribeInputs(inputs));
  module.values[module.body(Module::kEntry).parameters[*position]].type = *type;
  return {};
}

Checked<Module> ReadModule(const File& file, const std::vector<std::string>& input_types) {
  Module module = FGC_TRY(LoadModule(file));
  if (module.dialect == Dialect::kCore) return module;
  for (const std::string& assignment : input_types) FGC_TRY(Retype(module, assignment));
  return module;
}

Checked<> RequireElements(const Module& core) {
  for (const ValueInfo& value : core.values) {
    const auto* tensor = value.literal.As<Tensor>();
    if (tensor == nullptr || !tensor->elided()) continue;
    return Diagnostic{Code::kMalformedFile, absl::StrCat("the text leaves out the elements of a ", tensor->TypeText(),
                                                         ", so it cannot be run")}
        .InFile(core.path)
        .Help("write the text with `fgc show --ir -o FILE`, which keeps them");
  }
  return {};
}

std::optional<Module> ReadCore(const File& file, const ModelOptions& options, Diagnostics& diagnostics) {
  options.host.progress("reading the model");
  std::optional<Module> module = Collect(ReadModule(file, options.input_types), diagnostics);
  if (!module) return std::nullopt;
  Diagnostics found;
  const std::optional<Analysis> analysis = Analyse(*std::move(module), !options.input_types.empty(), found);
  std::ranges::copy_if(found, std::back_inserter(diagnostics), &Diagnostic::is_error);
  std::optional<Module> core = analysis ? Collect(LowerToCore(*analysis), diagnostics) : std::nullopt;
  return core && Collect(RequireElements(*core), diagnostics) ? std::move(core) : std::nullopt;
}

// A file that has not been touched is found by its identity, without being read. A copy is found by its contents.
std::optional<Model> LoadOnHost(const File& file, const ModelOptions& options, Diagnostics& diagnostics) {
  const auto engine = Collect(host::HostEngine::Create(options.host, options.run), diagnostics);
  if (!engine) return std::nullopt;
  const std::string settings = ContentHash({file->path(), absl::StrJoin(options.input_types, "\n")});
  std::vector<std::string> keys;
  if (!file->identity().empty()) {
    if (std::optional<Model> model = (*engine)->Find(keys.emplace_back(settings + file->identity()))) return model;
  }
  const std::string contents = ContentHash({file->bytes()});
  if (std::optional<Model> model = (*engine)->Find(settings + contents, keys)) return model;
  keys.push_back(settings + contents);
  const std::optional<Module> core = ReadCore(file, options, diagnostics);
  return core ? Collect((*engine)->Build(*core, contents, keys), diagnostics) : std::nullopt;
}

}  // namespace

Checked<Module> ReadModule(const std::string& path, const std::vector<std::string>& input_types) {
  return ReadModule(FGC_TRY(MappedFile::Open(path)), input_types);
}

std::optional<Analysis> Analyse(Module module, bool retyped, Diagnostics& diagnostics) {
  if (module.dialect == Dialect::kCore) {
    // The verifier takes run-time extents on trust, so edited core text could make a kernel read out of bounds.
    diagnostics.push_back(Diagnostic{Code::kWrongUsage, "this is core IR, which can only be shown"}
                              .InFile(module.path)
                              .Help("use the model or the graph IR that it was made from"));
    return std::nullopt;
  }
  auto owned = std::make_unique<Module>(std::move(module));
  Specialized specialized = Specialize(*owned, {.cross_check = !retyped});
  std::ranges::copy(specialized.diagnostics, std::back_inserter(diagnostics));
  if (HasError(specialized.diagnostics)) return std::nullopt;
  return Analysis{std::move(owned), std::move(specialized.graph)};
}

Checked<Module> LowerToCore(const Analysis& analysis) {
  Module core = Simplify(FGC_TRY(Lower(analysis.graph)));
  const Checked<> verified = Verify(core);
  CHECK(verified.ok()) << verified.failure().message;
  return core;
}

Checked<Model> MakeModel(Module core, const ModelOptions& options) {
  if (options.engine == Engine::kInterpreter)
    return Model{InputsOf(core), MakeInterpreter(std::move(core), options.run)};
  return FGC_TRY(host::HostEngine::Create(options.host, options.run))->Build(core, ContentHash({Print(core)}), {});
}

std::optional<Model> LoadModel(const std::string& path, const ModelOptions& options, Diagnostics& diagnostics) {
  const std::optional<File> file = Collect(MappedFile::Open(path), diagnostics);
  if (!file) return std::nullopt;
  if (options.engine == Engine::kHost) return LoadOnHost(*file, options, diagnostics);
  std::optional<Module> core = ReadCore(*file, options, diagnostics);
  return core ? Collect(MakeModel(*std::move(core), options), diagnostics) : std::nullopt;
}

}  // namespace fgc
