#include "tools/driver/pipeline.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "absl/log/check.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "backends/interpreter/interpreter.h"
#include "compiler/base/hash.h"
#include "compiler/base/limits.h"
#include "compiler/frontend/load.h"
#include "compiler/ir/parser.h"
#include "compiler/ir/printer.h"
#include "compiler/ir/verifier.h"
#include "compiler/lower/lower.h"
#include "compiler/passes/simplify.h"
#include "compiler/specializer/specializer.h"
#include "tools/driver/inputs.h"
#include "tools/driver/weights.h"

namespace fgc {
namespace {

Checked<> Retype(Module& module, const std::string& assignment) {
  const size_t equals = assignment.rfind('=');
  const auto fault = [&](std::string_view problem, std::string help) -> Diagnostic {
    return Diagnostic{Code::kWrongUsage, absl::StrCat("--input ", assignment, " ", problem)}.Help(std::move(help));
  };
  Checked<Type> type = ParseType(assignment.substr(equals + 1));
  if (equals == std::string::npos || !type.ok()) {
    return fault("is not a name and a type", "write it as 'x=f32[8,3,224,224]', with ? for an open extent");
  }
  const std::vector<Input> inputs = InputsOf(module);
  const std::optional<size_t> position = FindInput(inputs, assignment.substr(0, equals));
  if (!position) return fault("names no input of the model", DescribeInputs(inputs));
  module.values[module.body(Module::kEntry).parameters[*position]].type = *type;
  return {};
}

Checked<Module> ReadFiles(const std::string& path, const SourceOptions& options, Opener& opener, Diagnostics& notes) {
  Module module = FGC_TRY(LoadModule(path, opener));
  if (module.dialect == Dialect::kCore) return module;
  for (const std::string& assignment : options.input_types) FGC_TRY(Retype(module, assignment));
  std::vector<File> files;
  for (const std::string& weights : options.weights) files.push_back(FGC_TRY(opener.Open(weights)));
  if (!files.empty()) {
    std::ranges::move(FGC_TRY(ReplaceWeights(module, files, options.allow_missing)), std::back_inserter(notes));
  }
  return module;
}

// A file that changes as it is read may look damaged, or may look whole.
Checked<Module> Read(const std::string& path, const SourceOptions& options, Opener& opener, Diagnostics& notes) {
  Checked<Module> module = ReadFiles(path, options, opener, notes);
  FGC_TRY(RequireWatchedUnchanged());
  return module;
}

std::optional<Analysis> AnalyseAtSomeRanks(const Module& module, Diagnostics& diagnostics) {
  const std::vector<ValueId> inputs = UnrankedInputs(module);
  std::optional<Diagnostics> reported;
  for (const Ints& ranks : RanksToTry(inputs.size())) {
    Module ranked = module;
    Diagnostics notes;
    for (size_t i = 0; i < inputs.size(); ++i) {
      ValueInfo& input = ranked.values[inputs[i]];
      input.type = {input.type.dtype, Shape(ranks[i])};
      notes.push_back(
          Diagnostic{Code::kInputConstraint,
                     absl::StrCat("input `", input.name, "` may have any rank, and is checked as ", input.type.Text())}
              .InFile(module.path)
              .Help("give another type with --input"));
    }
    Diagnostics found;
    std::optional<Analysis> analysis = Analyse(std::move(ranked), true, found);
    std::ranges::move(notes, std::back_inserter(found));
    if (analysis || !reported) reported = std::move(found);
    if (!analysis) continue;
    std::ranges::move(*reported, std::back_inserter(diagnostics));
    return analysis;
  }
  std::ranges::move(*reported, std::back_inserter(diagnostics));
  return std::nullopt;
}

std::vector<const Tensor*> TensorsOf(const Module& module) {
  std::vector<const Tensor*> tensors;
  for (const ValueInfo& value : module.values) tensors.push_back(value.literal.As<Tensor>());
  for (const NamedTensor& state : module.interface.state) tensors.push_back(&state.tensor);
  std::erase(tensors, nullptr);
  return tensors;
}

// Files that have not been touched are found by their identities, without being read. Copies are found by their
// contents.
class Loader {
 public:
  Loader(const std::string& path, const ModelOptions& options, Opener& opener, Diagnostics& diagnostics)
      : path_(path),
        options_(options),
        opener_(opener),
        diagnostics_(diagnostics),
        settings_(ContentHash({absl::StrJoin(options.source.input_types, "\n")})) {}

  std::optional<Model> Run() {
    if (!Collect(opener_.Open(path_), diagnostics_)) return std::nullopt;
    if (options_.engine != Engine::kInterpreter) {
      engine_ = Collect(NativeEngine::Create(options_.native, options_.run), diagnostics_).value_or(nullptr);
      if (engine_ == nullptr) return std::nullopt;
    }
    // A model that is made of this file alone need not even be read.
    const bool alone = options_.source.weights.empty();
    if (std::optional<Model> model = alone ? FindCached() : std::nullopt) return model;
    options_.native.progress("reading the model");
    std::optional<Module> module = Collect(Read(path_, options_.source, opener_, diagnostics_), diagnostics_);
    if (!module) return std::nullopt;
    if (std::optional<Model> model = alone && opener_.opened().size() == 1 ? std::nullopt : FindCached()) return model;
    return Build(*std::move(module));
  }

 private:
  std::optional<Model> FindCached() {
    if (engine_ == nullptr) return std::nullopt;
    if (opener_.has_decrypted()) engine_->KeepOffDisk();
    keys_.clear();
    const std::vector<File>& files = opener_.opened();
    if (std::ranges::none_of(files, [](const File& file) { return file->identity().empty(); })) {
      std::string key = settings_;
      for (const File& file : files) absl::StrAppend(&key, " ", file->identity());
      if (std::optional<Model> model = engine_->Find(key, path_)) return model;
      if (std::ranges::all_of(files, &MappedFile::Settle)) keys_.push_back(key);
    }
    contents_.clear();
    for (const File& file : files) contents_ += ContentHash({file->bytes()});
    std::optional<Model> model = engine_->Find(settings_ + contents_, path_, keys_);
    keys_.push_back(settings_ + contents_);
    return model;
  }

  std::optional<Model> Build(Module module) {
    const std::vector<Input> declared = InputsOf(module);
    const bool has_ranks = UnrankedInputs(module).empty();
    Diagnostics found;
    const std::optional<Analysis> analysis = Analyse(std::move(module), !options_.source.input_types.empty(), found);
    if (!has_ranks) {
      Model model{analysis ? InputsOf(*analysis->module) : declared};
      for (size_t i = 0; i < declared.size(); ++i) model.inputs[i].type.kind = declared[i].type.kind;
      return model;
    }
    CollectErrors(found, diagnostics_);
    std::optional<Module> core = analysis ? Collect(LowerToCore(*analysis), diagnostics_) : std::nullopt;
    if (!core || !Collect(RequireElements(*core), diagnostics_)) return std::nullopt;
    return Collect(engine_ != nullptr ? engine_->Build(*core, contents_, keys_) : MakeModel(*std::move(core), options_),
                   diagnostics_);
  }

  const std::string& path_;
  const ModelOptions& options_;
  Opener& opener_;
  Diagnostics& diagnostics_;
  std::string settings_;
  std::unique_ptr<NativeEngine> engine_;
  std::string contents_;
  std::vector<std::string> keys_;
};

}  // namespace

void CollectErrors(const Diagnostics& found, Diagnostics& diagnostics) {
  std::ranges::copy_if(found, std::back_inserter(diagnostics), &Diagnostic::is_error);
}

void PutErrorsFirst(Diagnostics& diagnostics) { std::ranges::stable_partition(diagnostics, &Diagnostic::is_error); }

void ModelOptions::ChooseEngine(Engine chosen, bool tf32) {
  engine = chosen;
  if (chosen == Engine::kCuda || chosen == Engine::kCudaSimulator) {
    native.target = DeviceTarget({.tf32 = tf32, .simulated = chosen == Engine::kCudaSimulator});
  }
}

Checked<std::shared_ptr<Opener>> OpenerFor(const SourceOptions& options) {
  if (options.opener != nullptr) return options.opener;
  return std::make_shared<Opener>(FGC_TRY(Opener::Create(options.key_file)));
}

std::optional<Module> ReadModule(const std::string& path, const SourceOptions& options, Diagnostics& diagnostics) {
  const std::shared_ptr<Opener> opener = Collect(OpenerFor(options), diagnostics).value_or(nullptr);
  return opener ? Collect(Read(path, options, *opener, diagnostics), diagnostics) : std::nullopt;
}

std::optional<Module> ReadModule(const std::string& path, const SourceOptions& options, Diagnostics& diagnostics,
                                 std::string& contents) {
  const std::shared_ptr<Opener> opener = Collect(OpenerFor(options), diagnostics).value_or(nullptr);
  std::optional<Module> module =
      opener ? Collect(Read(path, options, *opener, diagnostics), diagnostics) : std::nullopt;
  for (const File& file : module ? opener->opened() : std::vector<File>{}) {
    contents = ContentHash({contents, file->bytes()});
  }
  return module;
}

std::vector<ValueId> UnrankedInputs(const Module& module) {
  std::vector<ValueId> inputs = module.body(Module::kEntry).parameters;
  std::erase_if(inputs, [&](ValueId input) { return module.type(input).kind != Type::Kind::kUnranked; });
  return inputs;
}

std::vector<Ints> RanksToTry(size_t inputs) {
  const Ints likely{2, 1, 3, 4, 0, 5};
  std::vector<Ints> choices;
  for (const int64_t rank : likely) choices.emplace_back(inputs, rank);
  Ints digits(inputs);
  while (inputs > 1 && choices.size() < limits::kRankCombinations) {
    const auto digit =
        std::ranges::find_if(digits, [&](int64_t& place) { return (place = (place + 1) % std::ssize(likely)) != 0; });
    if (digit == digits.end()) break;
    if (std::ranges::count(digits, digits[0]) < std::ssize(digits)) choices.push_back(Pick(likely, digits));
  }
  return choices;
}

std::optional<Analysis> Analyse(Module module, bool retyped, Diagnostics& diagnostics) {
  if (module.dialect == Dialect::kCore) {
    // The verifier takes run-time extents on trust, so edited core text could make a kernel read out of bounds.
    diagnostics.push_back(Diagnostic{Code::kWrongUsage, "this is core IR, which can only be shown"}
                              .InFile(module.path)
                              .Help("use the model or the graph IR that it was made from"));
    return std::nullopt;
  }
  if (!UnrankedInputs(module).empty()) return AnalyseAtSomeRanks(module, diagnostics);
  auto owned = std::make_unique<Module>(std::move(module));
  Specialized specialized = Specialize(*owned, {.cross_check = !retyped});
  std::ranges::copy(specialized.diagnostics, std::back_inserter(diagnostics));
  if (HasError(specialized.diagnostics)) return std::nullopt;
  return Analysis{std::move(owned), std::move(specialized.graph)};
}

std::optional<Analysis> AnalyseFile(const std::string& path, const SourceOptions& options, Diagnostics& diagnostics) {
  std::optional<Module> graph = ReadModule(path, options, diagnostics);
  Diagnostics found;
  std::optional<Analysis> analysis = graph ? Analyse(*std::move(graph), true, found) : std::nullopt;
  CollectErrors(found, diagnostics);
  return analysis;
}

Checked<Module> LowerToCore(const Analysis& analysis) {
  Module core = Simplify(FGC_TRY(Lower(analysis.graph)));
  const Checked<> verified = Verify(core);
  CHECK(verified.ok()) << verified.failure().message;
  return core;
}

Checked<> RequireElements(const Module& module) {
  for (const Tensor* tensor : TensorsOf(module)) {
    if (!tensor->elided()) continue;
    return Diagnostic{Code::kMalformedFile, absl::StrCat("the text leaves out the elements of a ", tensor->TypeText(),
                                                         ", so it cannot be run")}
        .InFile(module.path)
        .Help("write the text with `fgc show --ir -o FILE`, which keeps them");
  }
  return {};
}

Checked<Model> MakeModel(Module core, const ModelOptions& options) {
  if (options.engine == Engine::kInterpreter) {
    return Model{InputsOf(core), core.interface, MakeInterpreter(std::move(core), options.run)};
  }
  std::string contents = ContentHash({Print(core, {0})});
  for (const Tensor* tensor : TensorsOf(core)) contents = ContentHash({contents, tensor->bytes()});
  const std::unique_ptr<NativeEngine> engine = FGC_TRY(NativeEngine::Create(options.native, options.run));
  if (!options.source.key_file.empty()) engine->KeepOffDisk();
  if (std::optional<Model> model = engine->Find(contents, core.path)) return *std::move(model);
  return engine->Build(core, contents, {&contents, 1});
}

std::optional<Model> LoadModel(const std::string& path, const ModelOptions& options, Diagnostics& diagnostics) {
  const std::shared_ptr<Opener> opener = Collect(OpenerFor(options.source), diagnostics).value_or(nullptr);
  return opener ? Loader(path, options, *opener, diagnostics).Run() : std::nullopt;
}

}  // namespace fgc
