#include "tools/driver/packaging.h"

#include <algorithm>
#include <array>
#include <filesystem>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "backends/native/cache_key.h"
#include "backends/native/cache_space.h"
#include "backends/package/c_text.h"
#include "backends/package/integrity.h"
#include "backends/package/loader.h"
#include "compiler/base/hash.h"
#include "compiler/pipeline/pipeline.h"
#include "compiler/pipeline/preconditions.h"
#include "tools/driver/inputs.h"

namespace fgc {
namespace {

namespace fs = std::filesystem;

std::vector<Target> ChooseTargets(const std::string& cpu, const Target& engine) {
  if (engine.device) return {engine};
  if (cpu.empty() || cpu == "aarch64") return TargetsOf(cpu.empty() ? kHostArchitecture : cpu);
  if (cpu == "x86-64") return TargetsOf("x86_64");
  // A width of vector comes with all its extensions, of which the package keeps those that the model has a use for.
  const Target named = TargetNamed(cpu == "sse" ? "sse2" : cpu);
  std::vector<Target> targets = TargetsOf(named.architecture);
  if (cpu == "native") targets.erase(targets.begin(), std::ranges::find(targets, named.name, &Target::name));
  std::erase_if(targets, [&](const Target& target) { return target.lanes != named.lanes; });
  return targets;
}

bool IsUsableName(const std::string& name) {
  // These would clash with a function or a library of the system's, or with a file or a function of the package's own.
  constexpr auto kTaken = std::to_array<std::string_view>(
      {"c",       "m",   "dl",  "rt",  "gcc",    "pthread",     "cnd",       "epoll",    "iconv",
       "memfd",   "mq",  "mtx", "sem", "shm",    "thrd",        "timer",     "timerfd",  "tss",
       "example", "fgc", "in",  "out", "static", "fgc_barrier", "fgc_share", "fgc_stack"});
  constexpr size_t kLongest = 100;
  return !name.empty() && name.size() <= kLongest && absl::ascii_isalpha(name[0]) &&
         package::Identifier(name) == name && std::ranges::count(kTaken, name) == 0;
}

Checked<std::string> ChooseName(const std::string& path, const PackageSettings& options) {
  if (options.name.empty()) {
    const std::string stem = package::Identifier(fs::path(path).stem().string());
    return options.form != package::Form::kLoadable && IsUsableName(stem) ? stem : "model";
  }
  if (IsUsableName(options.name)) return options.name;
  return Diagnostic{Code::kWrongUsage, absl::StrCat("`", options.name, "` cannot start the names of a C library")}.Help(
      "use letters, digits and _, and not the name of a system library");
}

class Packager {
 public:
  Packager(const ModelOptions& model, const PackageOptions& options, Diagnostics& diagnostics)
      : model_(model), options_(options), diagnostics_(diagnostics) {}

  // A package with no destination goes to the cache, and is not made again if a sound one is there.
  std::optional<Packaged> Run(const std::string& path) {
    const std::optional<std::string> name = Collect(ChooseName(path, options_.settings), diagnostics_);
    if (!name || !Collect(ValidateOptions(), diagnostics_)) return std::nullopt;
    model_.native.progress("reading the model");
    std::string sources;
    std::optional<Module> graph = ReadModule(path, model_.source, diagnostics_, sources);
    if (!graph) return std::nullopt;
    contents_ = {*name, ChooseTargets(options_.settings.cpu, model_.native.code.target), AsPairs(InputsOf(*graph))};
    Packaged packaged{options_.folder, *name};
    const bool is_cached = options_.folder.empty() && !options_.descriptor;
    if (is_cached) {
      const std::optional<std::string> precision = Collect(CacheKeyOf(model_.precision), diagnostics_);
      if (!precision) return std::nullopt;
      // The default name comes from the model's path, which the other parts do not hold.
      const std::string entry = ContentHash({sources, *name, CacheKeyOf(options_.settings), CacheKeyOf(model_.source),
                                             CacheKeyOf(model_.native.code), *precision, BuildIdentity()}) +
                                ".package";
      packaged.folder = fs::path(model_.native.cache_folder) / entry;
      native::NoteUse(packaged.folder);
      const std::optional<package::Manifest> manifest = ManifestIfSound(packaged.folder);
      native::LogLookUp(entry, manifest.has_value());
      if (manifest) {
        ReportAccuracy(manifest->accuracy);
        return Packaged{packaged.folder, *name, {manifest->files}};
      }
      native::TrimCache(model_.native.cache_folder);
    }
    for (const ValueId weight : graph->weights) {
      contents_.unwritten.push_back({graph->values[weight].name, *graph->tensor(weight)});
    }
    if (!(options_.derive ? Derive(*std::move(graph)) : LowerEachSignature(*graph))) return std::nullopt;
    if (!Collect(LowerPrecisions(), diagnostics_)) return std::nullopt;
    KeepUnwrittenIfFew();
    package::Destination destination{packaged.folder, is_cached, model_.source.weights};
    destination.inputs.insert(destination.inputs.end(), {path, model_.source.key_file, model_.precision.calibration});
    std::optional<package::Installed> installed = Collect(Write(destination), diagnostics_);
    if (!installed) return std::nullopt;
    packaged.installed = *std::move(installed);
    return packaged;
  }

 private:
  bool is_encrypted() const { return !model_.source.key_file.empty(); }

  Checked<> ValidateOptions() const {
    if (model_.engine == Engine::kInterpreter) {
      return Diagnostic{Code::kWrongUsage, "the interpreter has no code to package"}.Help("use another engine");
    }
    if (model_.engine != Engine::kHost && !options_.settings.cpu.empty()) {
      return Diagnostic{Code::kWrongUsage, "--cpu chooses the host engine's code, and this package is for a GPU"}.Help(
          "leave one of them out");
    }
    if (options_.derive && model_.precision.lowers()) {
      return Diagnostic{Code::kWrongUsage, "--precision is for inference, and this package is a training step"}.Help(
          "use --amp");
    }
    if (options_.descriptor) return {};
    if (!options_.folder.empty()) return package::RequireRoomFor(options_.folder);
    if (!is_encrypted() && !options_.derive && !model_.native.cache_folder.empty()) return {};
    return Diagnostic{Code::kWrongUsage, "this package cannot be kept in the cache"}.Help("name a folder with -o");
  }

  static std::optional<package::Manifest> ManifestIfSound(const std::string& folder) {
    Checked<package::Manifest> manifest = package::ReadManifest(folder);
    if (!manifest.ok() || !package::FindDamage(folder, *manifest).empty() ||
        !package::HasLoadableLibrary(folder, *manifest)) {
      return std::nullopt;
    }
    return *std::move(manifest);
  }

  bool Derive(Module graph) {
    std::optional<Module> core = Collect(options_.derive(std::move(graph)), diagnostics_);
    if (!core) return false;
    contents_.inputs = InputsOf(*core);
    contents_.structure = StructureOf(
        Abstract::Tuple(Abstracts(core->interface.ranks_of_results.size(), Abstract::Tensor(DType::kF32, {}))));
    cores_.push_back(*std::move(core));
    return true;
  }

  bool LowerSignature(Module graph, Diagnostics& found) {
    const std::optional<Analysis> analysis = Analyse(std::move(graph), true, found);
    std::optional<Module> core = analysis ? Collect(LowerToCore(analysis->graph), found) : std::nullopt;
    if (!core || !Collect(RequireElements(*core), found)) return false;
    const std::string structure = StructureOf(analysis->graph.result());
    if (!cores_.empty() && structure != contents_.structure) return false;
    contents_.structure = structure;
    cores_.push_back(*std::move(core));
    return true;
  }

  // Inputs of unknown rank get code for each small rank at which the model is sound.
  bool LowerEachSignature(const Module& graph) {
    const std::vector<ValueId> unranked = UnrankedInputs(graph);
    std::vector<Ints> choices = unranked.empty() ? std::vector<Ints>(1) : RanksToTry(unranked.size());
    if (unranked.size() > 2) {
      std::erase_if(choices, [](const Ints& ranks) { return std::ranges::count(ranks, ranks[0]) < std::ssize(ranks); });
    }
    Diagnostics first_errors;
    for (const Ints& ranks : choices) {
      Module ranked = graph;
      for (size_t i = 0; i < ranks.size(); ++i) {
        ranked.values[unranked[i]].type = {graph.type(unranked[i]).dtype, Shape(ranks[i])};
      }
      Diagnostics found;
      if (!LowerSignature(std::move(ranked), found) && first_errors.empty()) first_errors = std::move(found);
    }
    if (cores_.empty()) CollectErrors(first_errors, diagnostics_);
    for (Input& input : contents_.inputs) {
      input.type.kind = input.type.kind == Type::Kind::kUnranked ? input.type.kind : Type::Kind::kTensor;
    }
    return !cores_.empty();
  }

  // Calibration runs on this machine, whichever the package is for.
  Checked<> LowerPrecisions() {
    if (!model_.precision.lowers()) return {};
    ModelOptions here = model_;
    here.engine = Engine::kHost;
    here.native.code.target = HostTarget();
    if (contents_.targets[0].architecture != kHostArchitecture) here.native.code.compiler.clear();
    // An input of unknown rank has a module for each rank. Those that the samples do not fit go without them.
    ModelOptions without_samples = here;
    without_samples.precision.calibration.clear();
    Diagnostics notes;
    for (Module& core : cores_) {
      Checked<Module> lowered = AtPrecision(core, here, notes);
      if (!lowered.ok() && notes.empty() && &core == &cores_.back()) return std::move(lowered).failure();
      core = FGC_TRY(lowered.ok() ? std::move(lowered) : AtPrecision(core, without_samples, notes));
    }
    for (const Diagnostic& note : notes) contents_.accuracy = note.message;
    ReportAccuracy(contents_.accuracy);
    return {};
  }

  void ReportAccuracy(const std::string& accuracy) {
    if (!accuracy.empty()) diagnostics_.push_back(AccuracyNote(accuracy));
  }

  // The weights that a model does not write are needed to save a whole checkpoint of a training step. But they would
  // double the size of a large model whose only state is, say, a key-value cache. So they are kept only if they are
  // not much larger than the state.
  void KeepUnwrittenIfFew() {
    const NamedTensors& state = cores_[0].interface.state;
    std::erase_if(contents_.unwritten, [&](const NamedTensor& weight) {
      return weight.tensor.elided() || std::ranges::count(state, weight.name, &NamedTensor::name) > 0;
    });
    int64_t room = int64_t{1} << 20;
    for (const NamedTensor& item : state) room += item.tensor.byte_size();
    for (const NamedTensor& weight : contents_.unwritten) room -= weight.tensor.byte_size();
    if (state.empty() || room < 0) contents_.unwritten.clear();
  }

  // The weights are prepared with the instructions that every such machine has, so all of them write the same bytes.
  Checked<package::Installed> Write(const package::Destination& destination) {
    NativeOptions preparing = model_.native;
    preparing.code.target = TargetsOf(kHostArchitecture).back();
    if (contents_.targets[0].architecture != kHostArchitecture) preparing.code.compiler.clear();
    const std::unique_ptr<NativeEngine> preparer = FGC_TRY(NativeEngine::Create(preparing, {}));
    if (is_encrypted()) preparer->KeepOffDisk();
    std::unique_ptr<NativeEngine> tuner;
    if (const std::optional<Device>& device = contents_.targets[0].device; device && device->tunes) {
      tuner = FGC_TRY(NativeEngine::Create(model_.native, {}));
      if (is_encrypted()) tuner->KeepOffDisk();
    }
    model_.native.progress("scheduling kernels");
    FGC_TRY(package::AddPrograms(contents_, cores_, *preparer, tuner.get()));
    if (!options_.descriptor) {
      return package::WritePackage(contents_, options_.settings.form, destination, model_.native, is_encrypted());
    }
    FGC_TRY(package::SendPackage(contents_, *options_.descriptor, model_.native, is_encrypted()));
    return package::Installed{};
  }

  const ModelOptions& model_;
  const PackageOptions& options_;
  Diagnostics& diagnostics_;
  package::Contents contents_;
  std::vector<Module> cores_;
};

}  // namespace

std::string CacheKeyOf(const PackageSettings& settings) { return native::CacheKey(settings); }

std::string StructureOf(const Abstract& result) {
  using enum Abstract::Kind;
  if (result.is(kTuple)) {
    return absl::StrCat(
        "[",
        absl::StrJoin(result.items(), ",", [](std::string* out, const Abstract& item) { *out += StructureOf(item); }),
        "]");
  }
  if (result.is(kNumber)) return R"("number")";
  return result.is(kTensor) || result.is(kChoice) || result.is(kSequence) ? R"("tensor")" : "null";
}

std::optional<Packaged> MakePackage(const std::string& path, const ModelOptions& model, const PackageOptions& options,
                                    Diagnostics& diagnostics) {
  return Packager(model, options, diagnostics).Run(path);
}

}  // namespace fgc
