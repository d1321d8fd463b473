#include "backends/native_engine.h"

#include <array>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "backends/cuda/generator.h"
#include "backends/cuda/toolkit.h"
#include "backends/host/generator.h"
#include "backends/native/loader.h"
#include "compiler/base/hash.h"
#include "compiler/ir/printer.h"
#include "compiler/schedule/schedule.h"

namespace fgc {
namespace {

using native::Cache;
using native::ProgramSource;
using native::Unit;

Target HostOf(const Target& target) { return target.device ? HostTarget() : target; }

std::string HashOf(const std::vector<Unit>& units) {
  std::string hash;
  for (const Unit& unit : units) hash = ContentHash({hash, unit.text, unit.optimised ? "optimised" : ""});
  return hash;
}

}  // namespace

const std::string& BuildIdentity() {
  static const std::string& identity = *new std::string([] {
    Checked<std::shared_ptr<const MappedFile>> self = MappedFile::Open("/proc/self/exe");
    return self.ok() ? ContentHash({(*self)->bytes()}) : "";
  }());
  return identity;
}

std::vector<std::string_view> PaddedBytes(std::span<const Tensor> weights) {
  static constexpr std::array<char, kWeightAlignment> kZeros{};
  std::vector<std::string_view> parts;
  for (const Tensor& weight : weights) {
    parts.emplace_back(weight.bytes());
    parts.emplace_back(kZeros.data(), RoundUp(weight.byte_size(), kWeightAlignment) - weight.byte_size());
  }
  return parts;
}

ProgramSource Generate(const Module& scheduled, const Target& target, const native::GenerateOptions& options) {
  return (target.device ? cuda::Generate : host::Generate)(scheduled, target, options);
}

Checked<native::Toolchain> FindToolchain(const std::string& compiler, const Target& target) {
  if (target.device) return cuda::FindToolchain(compiler, *target.device);
  return native::Toolchain(FGC_TRY(native::FindHostCompiler(compiler, target)));
}

Checked<std::unique_ptr<NativeEngine>> NativeEngine::Create(NativeOptions options, const RunOptions& run) {
  if (std::optional<Device>& device = options.target.device; device && !device->simulated) {
    device = FGC_TRY(cuda::DescribeGpu(*device));
  }
  Toolchain toolchain = FGC_TRY(FindToolchain(options.compiler, options.target));
  Toolchain host_toolchain = FGC_TRY(FindToolchain(options.compiler, HostOf(options.target)));
  return std::make_unique<NativeEngine>(std::move(options), run, std::move(toolchain), std::move(host_toolchain));
}

std::string NativeEngine::ManifestName(std::string_view key) const {
  const Target& target = options_.target;
  std::string machine = absl::StrCat(target.lanes, " ", target.registers, " ", target.l1_bytes, " ", target.l2_bytes);
  if (const std::optional<Device>& device = target.device) {
    absl::StrAppend(&machine, " ", device->multiprocessors, " ", device->shared_bytes, " ", device->library_points,
                    device->tf32 ? " tf32" : "");
  }
  return ContentHash({key, BuildIdentity(), toolchain_.identity(), machine, options_.profile ? "profile" : ""}) +
         ".model";
}

Checked<Cache::Entry> NativeEngine::Compile(const ProgramSource& program, const Toolchain& toolchain,
                                            std::string& name) {
  name = ContentHash({HashOf(program.units), toolchain.identity()}) + ".so";
  if (std::optional<Cache::Entry> entry = cache_.Get(name)) return *std::move(entry);
  const std::vector<native::Object> objects =
      FGC_TRY(toolchain.CompileObjects(program.units, cache_, options_.progress));
  return cache_.Put(name, FGC_TRY(toolchain.Link(objects, program.libraries)));
}

ProgramSource NativeEngine::GeneratePreparation(const FoldedModule& split) const {
  return Generate(split.prepare, HostOf(options_.target), {.runs_once = true});
}

Checked<std::vector<Tensor>> NativeEngine::ComputeWeights(const FoldedModule& split, const ProgramSource& prepare) {
  std::shared_ptr<Executable> preparer;
  std::vector<Tensor> computed;
  if (!prepare.info.results.empty()) {
    std::vector<Tensor> sources;
    for (const ValueId weight : split.prepare.weights) sources.push_back(*split.prepare.tensor(weight));
    std::string name;
    preparer =
        FGC_TRY(LoadProgram(FGC_TRY(Compile(prepare, host_toolchain_, name)), prepare.info, std::move(sources), run_));
    options_.progress("preparing weights");
    FGC_TRY(preparer->Call({}));
    computed = preparer->Results();
  }
  std::vector<Tensor> weights;
  for (auto next = computed.begin(); const std::optional<Tensor>& given : split.weights) {
    const Tensor& weight = given ? *given : *next++;
    weights.push_back(given ? weight : Tensor::View(weight.dtype(), weight.shape(), weight.data(), preparer));
  }
  return weights;
}

Checked<Cache::Entry> NativeEngine::Prepare(const FoldedModule& split, std::string_view contents, Manifest& manifest) {
  int64_t size = 0;
  const auto place = [&](const Tensor& tensor) {
    manifest.weight_offsets.push_back(std::exchange(size, size + RoundUp(tensor.byte_size(), kWeightAlignment)));
  };
  for (const ValueId weight : split.main.weights) place(*split.main.tensor(weight));
  for (const NamedTensor& state : split.main.interface.state) place(state.tensor);
  // The weights outlive a change of fgc that leaves their preparation alone.
  const ProgramSource program = GeneratePreparation(split);
  manifest.weights =
      ContentHash({contents, HashOf(program.units), Print(split.prepare, {0}), Print(split.main, {0})}) + ".weights";
  if (std::optional<Cache::Entry> entry = cache_.Get(manifest.weights)) return *std::move(entry);

  std::vector<Tensor> weights = FGC_TRY(ComputeWeights(split, program));
  for (const NamedTensor& state : split.main.interface.state) weights.push_back(state.tensor);
  return cache_.Put(manifest.weights, PaddedBytes(weights));
}

Checked<Model> NativeEngine::Open(Manifest manifest, const Cache::Entry& library, const Cache::Entry& weights) {
  std::vector<Tensor> table;
  for (const int64_t offset : manifest.weight_offsets) {
    table.push_back(Tensor::View(DType::kU8, {0}, weights.contents.data() + offset, weights.file));
  }
  for (NamedTensor& state : manifest.interface.state | std::views::reverse) {
    state.tensor = Tensor::View(state.tensor.dtype(), state.tensor.shape(), table.back().data(), weights.file);
    table.pop_back();
  }
  return Model{std::move(manifest.inputs), std::move(manifest.interface),
               FGC_TRY(LoadProgram(library, std::move(manifest.program), std::move(table), run_))};
}

std::optional<Model> NativeEngine::Find(std::string_view key, const std::string& path,
                                        std::span<const std::string> aliases) {
  const std::optional<Cache::Entry> entry = cache_.Get(ManifestName(key));
  if (!entry) return std::nullopt;
  Manifest manifest = native::DecodeManifest(entry->contents);
  const std::optional<Cache::Entry> library = cache_.Get(manifest.library);
  const std::optional<Cache::Entry> weights = cache_.Get(manifest.weights);
  if (!library || !weights) return std::nullopt;
  for (const std::string& alias : aliases) std::ignore = cache_.Put(ManifestName(alias), entry->contents);
  for (Diagnostic& fault : manifest.program.errors) {
    if (fault.origin.location.file == manifest.path) fault.origin.location.file = path;
  }
  Checked<Model> model = Open(std::move(manifest), *library, *weights);
  return model.ok() ? std::optional(*std::move(model)) : std::nullopt;
}

Checked<Model> NativeEngine::Build(const Module& core, std::string_view contents, std::span<const std::string> keys) {
  options_.progress("scheduling kernels");
  const FoldedModule split = Schedule(core, options_.target);
  ProgramSource program = Generate(split.main, options_.target, {.profile = options_.profile});
  Manifest manifest{
      .inputs = InputsOf(core), .interface = core.interface, .program = std::move(program.info), .path = core.path};
  const Cache::Entry library = FGC_TRY(Compile(program, toolchain_, manifest.library));
  const Cache::Entry weights = FGC_TRY(Prepare(split, contents, manifest));
  for (const std::string& key : keys) FGC_TRY(cache_.Put(ManifestName(key), Encode(manifest)));
  return Open(std::move(manifest), library, weights);
}

}  // namespace fgc
