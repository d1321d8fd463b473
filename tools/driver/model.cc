#include "tools/driver/model.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "backends/interpreter/interpreter.h"
#include "compiler/base/hash.h"
#include "compiler/ir/printer.h"
#include "compiler/pipeline/pipeline.h"
#include "compiler/pipeline/preconditions.h"

namespace fgc {
namespace {

std::string ContentsOf(const Module& core) {
  std::string contents = ContentHash({Print(core, {0})});
  for (const Tensor* tensor : TensorsOf(core)) contents = ContentHash({contents, tensor->bytes()});
  return contents;
}

Checked<Model> MakeModel(Module core, const ModelOptions& options, bool is_kept) {
  if (options.engine == Engine::kInterpreter) {
    return Model{InputsOf(core), core.interface, MakeInterpreter(std::move(core), options.run)};
  }
  const std::string contents = ContentsOf(core);
  const std::unique_ptr<NativeEngine> engine = FGC_TRY(NativeEngine::Create(options.native, options.run));
  if (!is_kept) engine->KeepOffDisk();
  if (std::optional<Model> model = engine->Find(contents, core.path)) return *std::move(model);
  return engine->Build(core, contents, {&contents, 1});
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
        settings_(CacheKeyOf(options.source)) {}

  std::optional<Model> Run() {
    if (!Collect(opener_.Open(path_), diagnostics_)) return std::nullopt;
    const std::optional<std::string> precision = Collect(CacheKeyOf(options_.precision), diagnostics_);
    if (!precision) return std::nullopt;
    settings_ += *precision;
    if (options_.engine != Engine::kInterpreter) {
      engine_ = Collect(NativeEngine::Create(options_.native, options_.run), diagnostics_).value_or(nullptr);
      if (engine_ == nullptr) return std::nullopt;
    }
    // A model that is made of this file alone need not even be read.
    const bool alone = options_.source.weights.empty();
    if (std::optional<Model> model = alone ? FindCached() : std::nullopt) return model;
    options_.native.progress("reading the model");
    std::optional<Module> module = Collect(ReadModule(path_, options_.source, opener_, diagnostics_), diagnostics_);
    if (!module) return std::nullopt;
    if (std::optional<Model> model = alone && opener_.opened().size() == 1 ? std::nullopt : FindCached()) return model;
    return Build(*std::move(module));
  }

 private:
  // Looks the files that have been opened up, by identity and then by contents. It leaves in `keys_` the keys to store
  // a new model under.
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
    std::optional<Module> core = analysis ? Collect(LowerToCore(analysis->graph), diagnostics_) : std::nullopt;
    if (!core || !Collect(RequireElements(*core), diagnostics_)) return std::nullopt;
    return Collect(Compile(*std::move(core)), diagnostics_);
  }

  Checked<Model> Compile(Module core) {
    Diagnostics notes;
    core = FGC_TRY(AtPrecision(std::move(core), options_, notes));
    if (engine_ == nullptr) {
      Model model = FGC_TRY(MakeModel(std::move(core), options_));
      model.notes = std::move(notes);
      return model;
    }
    // Calibration puts numbers into the module that are in none of its files.
    const std::string contents = options_.precision.calibration.empty() ? contents_ : ContentsOf(core);
    return engine_->Build(core, contents, keys_, std::move(notes));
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

void ModelOptions::ChooseEngine(Engine chosen) {
  engine = chosen;
  if (chosen == Engine::kCuda || chosen == Engine::kCudaSimulator) {
    native.code.target = DeviceTarget({.simulated = chosen == Engine::kCudaSimulator});
  }
}

Checked<quantization::Recipe> RecipeFor(const Module& core, const ModelOptions& options, Diagnostics& notes) {
  ModelOptions quiet = options;
  quiet.run.print = [](auto /*texts*/, auto /*values*/) {};
  quiet.native.code.profile = false;
  if (quiet.native.code.target.device) quiet.native.code.target.device->tunes = false;
  const auto compile = [&](Module module) { return MakeModel(std::move(module), quiet, /*is_kept=*/false); };
  return ChooseRecipe(core, options.precision, {compile, options.native.progress}, notes);
}

Checked<Module> AtPrecision(Module core, const ModelOptions& options, Diagnostics& notes) {
  if (!options.precision.lowers()) return core;
  return LowerPrecision(core, FGC_TRY(RecipeFor(core, options, notes)));
}

Checked<Model> MakeModel(Module core, const ModelOptions& options) {
  return MakeModel(std::move(core), options, options.source.key_file.empty());
}

std::optional<Model> LoadModel(const std::string& path, const ModelOptions& options, Diagnostics& diagnostics) {
  const std::shared_ptr<Opener> opener = Collect(OpenerFor(options.source), diagnostics).value_or(nullptr);
  std::optional<Model> model = opener ? Loader(path, options, *opener, diagnostics).Run() : std::nullopt;
  if (model) std::ranges::copy(model->notes, std::back_inserter(diagnostics));
  return model;
}

}  // namespace fgc
