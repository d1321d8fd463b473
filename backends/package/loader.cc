#include "backends/package/loader.h"

#include <dlfcn.h>

#include <algorithm>
#include <memory>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "backends/package/integrity.h"
#include "backends/package/support/fgc_api.h"
#include "compiler/frontend/safetensors.h"

namespace fgc::package {
namespace {

static_assert(FGC_F64 == static_cast<int>(DType::kF64) && FGC_F16 == static_cast<int>(DType::kF16));

Diagnostic Reported(const FgcError& error, const std::string& path, std::string help) {
  const CodeInfo* known = FindCode(error.code);
  return Diagnostic{known != nullptr ? known->code : Code::kMalformedFile, error.message}.InFile(path).Help(
      std::move(help));
}

Type TypeOf(const FgcPort& port) {
  const auto dtype = static_cast<DType>(port.dtype);
  return port.rank < 0 ? Type{dtype, {}, Type::Kind::kUnranked}
                       : Type{dtype, Shape(port.shape, port.shape + port.rank)};
}

// It is loaded from a verified copy, since the dynamic linker trusts what it is given.
class Library {
 public:
  Library() = default;
  Library(const Library&) = delete;
  Library& operator=(const Library&) = delete;
  ~Library() {
    if (handle_ != nullptr) dlclose(handle_);
  }

  Checked<const FgcApi*> Open(const std::string& folder, const Manifest& manifest) {
    const std::string name = LibraryName(manifest.name);
    const std::string path = absl::StrCat(folder, "/", name);
    const std::string help = "copy or compile it again, without --emit-source";
    if (std::ranges::count(manifest.files, name) == 0) {
      return Diagnostic{Code::kUnreadableFile, "cannot load the package: it has no library"}.InFile(path).Help(help);
    }
    copy_ = FGC_TRY(CopyVerified(folder, manifest, name));
    handle_ = dlopen(copy_->path().c_str(), RTLD_NOW | RTLD_LOCAL);
    void* api = handle_ != nullptr ? dlsym(handle_, (manifest.name + "_api").c_str()) : nullptr;
    if (api != nullptr) return reinterpret_cast<const FgcApi* (*)()>(api)();
    const std::string cause = absl::StrReplaceAll(dlerror(), {{copy_->path(), name}});
    return Diagnostic{Code::kUnreadableFile, "cannot load the package: " + cause}.InFile(path).Help(help);
  }

 private:
  File copy_;
  void* handle_ = nullptr;
};

class LoadedPackage : public Executable {
 public:
  explicit LoadedPackage(std::string folder) : folder_(std::move(folder)) {}

  ~LoadedPackage() override {
    if (instance_ != nullptr) api_->destroy(instance_);
  }

  Checked<> Open(const Manifest& manifest, const FgcSettings& settings) {
    if (std::ranges::count(manifest.files, kUnwrittenWeights) > 0) {
      unwritten_ = FGC_TRY(ReadSafetensors(FGC_TRY(CopyVerified(folder_, manifest, std::string(kUnwrittenWeights)))));
    }
    api_ = FGC_TRY(library_.Open(folder_, manifest));
    const std::string weights = absl::StrCat(folder_, "/", WeightsName(manifest.name));
    // A library copies and verifies its own weights, unless it is too old to have checksums. Then it maps them.
    File copy;
    if (manifest.checksums.empty()) copy = FGC_TRY(CopyVerified(folder_, manifest, WeightsName(manifest.name)));
    FgcError error;
    FgcModel* model = api_->open(copy != nullptr ? copy->path().c_str() : weights.c_str(), &error);
    if (model != nullptr) instance_ = api_->create(model, &settings, &error);
    api_->close(model);
    if (instance_ == nullptr) return Reported(error, weights, "copy or compile the package again");
    results_.resize(api_->result_count);
    return {};
  }

  const FgcApi& api() const { return *api_; }

  Checked<> Call(std::span<const Tensor> inputs, std::span<NamedTensor>) override {
    inputs_.clear();
    for (const Tensor& input : inputs) {
      inputs_.push_back({static_cast<int32_t>(input.dtype()), input.rank(), input.shape().data(), input.data()});
    }
    FgcError error;
    if (api_->call(instance_, inputs_.data(), static_cast<int>(inputs_.size()), results_.data(), api_->result_count,
                   &error) == 0) {
      return {};
    }
    if (FindCode(error.code) == &Describe(Code::kDeviceUnavailable)) {
      return Reported(error, folder_, "see what nvidia-smi says, or compile it without --engine");
    }
    return Reported(error, folder_, "this depends on the inputs of the call, so check their shapes and values");
  }

  std::vector<Tensor> Results() const override {
    std::vector<Tensor> results;
    for (const auto& [dtype, rank, shape, data] : results_) {
      results.push_back(
          Tensor::View(static_cast<DType>(dtype), {shape, shape + rank}, data != nullptr ? data : this, nullptr));
    }
    return results;
  }

  NamedTensors OwnWeights() const override {
    NamedTensors state = unwritten_;
    for (int i = 0; i < api_->state_count; ++i) {
      const auto& [name, dtype, rank, shape] = api_->state_ports[i];
      if (name != kGeneratorName) {
        state.push_back(
            {name, Tensor::View(static_cast<DType>(dtype), {shape, shape + rank}, api_->state(instance_, i), nullptr)});
      }
    }
    return state;
  }

 private:
  std::string folder_;
  NamedTensors unwritten_;
  Library library_;
  const FgcApi* api_ = nullptr;
  FgcModelInstance* instance_ = nullptr;
  std::vector<FgcTensor> inputs_;
  std::vector<FgcTensor> results_;
};

}  // namespace

bool HasLoadableLibrary(const std::string& folder, const Manifest& manifest) {
  return Library().Open(folder, manifest).ok();
}

Checked<Model> LoadPackage(const std::string& folder, const RunOptions& options, uint64_t seed) {
  const Manifest manifest = FGC_TRY(ReadManifest(folder));
  if (manifest.architecture != kHostArchitecture) {
    return Diagnostic{Code::kWrongProcessor, absl::StrCat("the package is for ", manifest.architecture,
                                                          ", and this machine is ", kHostArchitecture)}
        .InFile(folder)
        .Help("compile it without --cpu");
  }
  auto loaded = std::make_unique<LoadedPackage>(folder);
  FGC_TRY(loaded->Open(manifest, {options.threads, options.max_trips, seed}));
  Model model;
  for (const FgcPort& port : std::span(loaded->api().inputs, loaded->api().input_count)) {
    model.inputs.push_back({port.name, TypeOf(port)});
  }
  model.interface.ranks_of_results.assign(loaded->api().result_count, 1);
  model.interface.encodings = manifest.encodings;
  model.executable = std::move(loaded);
  return model;
}

}  // namespace fgc::package
