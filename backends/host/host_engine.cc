#include "backends/host/host_engine.h"

#include <array>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "backends/host/generator.h"
#include "backends/host/native_program.h"
#include "compiler/base/hash.h"
#include "compiler/ir/printer.h"

namespace fgc::host {
namespace {

constexpr int64_t kWeightAlignment = 64;

// Another build of fgc may compile the same model differently.
const std::string& BuildIdentity() {
  static const std::string& identity = *new std::string([] {
    Checked<std::shared_ptr<const MappedFile>> self = MappedFile::Open("/proc/self/exe");
    return self.ok() ? ContentHash({(*self)->bytes()}) : "";
  }());
  return identity;
}

std::string HashOf(const std::vector<Unit>& units) {
  std::string hash;
  for (const Unit& unit : units) hash = ContentHash({hash, unit.text, unit.optimised ? "optimised" : ""});
  return hash;
}

}  // namespace

Checked<std::unique_ptr<HostEngine>> HostEngine::Create(HostOptions options, const RunOptions& run) {
  Toolchain toolchain = FGC_TRY(Toolchain::Find(options.compiler, options.target));
  return std::make_unique<HostEngine>(std::move(options), run, std::move(toolchain));
}

std::string HostEngine::ManifestName(std::string_view key) const {
  const Target& target = options_.target;
  const std::string machine =
      absl::StrCat(target.lanes, " ", target.registers, " ", target.l1_bytes, " ", target.l2_bytes);
  return ContentHash({key, BuildIdentity(), toolchain_.identity(), machine, options_.profile ? "profile" : ""}) +
         ".model";
}

Checked<Cache::Entry> HostEngine::Compile(const std::vector<Unit>& units, std::string& name) {
  name = ContentHash({HashOf(units), toolchain_.identity()}) + ".so";
  if (std::optional<Cache::Entry> entry = cache_.Get(name)) return *std::move(entry);
  int done = 0;
  const auto report = [&] {
    options_.progress(absl::StrCat("compiling C: ", done++, " of ", Count(std::ssize(units), "unit")));
  };
  report();
  return cache_.Put(name, FGC_TRY(toolchain_.Compile(units, report)));
}

Checked<Cache::Entry> HostEngine::Prepare(const Split& split, std::string_view contents, Manifest& manifest) {
  std::vector<std::optional<Tensor>> contents_of_each = split.weights;
  int64_t size = 0;
  const auto place = [&](const Tensor& tensor) {
    manifest.weight_offsets.push_back(std::exchange(size, size + RoundUp(tensor.byte_size(), kWeightAlignment)));
  };
  for (const ValueId weight : split.main.weights) place(*split.main.tensor(weight));
  for (const NamedTensor& state : split.main.interface.state) place(*contents_of_each.emplace_back(state.tensor));
  // The weights outlive a change of fgc that leaves their preparation alone.
  const Program program = Generate(split.prepare, options_.target, {.runs_once = true});
  manifest.weights =
      ContentHash({contents, HashOf(program.units), Print(split.prepare, {0}), Print(split.main, {0})}) + ".weights";
  if (std::optional<Cache::Entry> entry = cache_.Get(manifest.weights)) return *std::move(entry);

  std::unique_ptr<Executable> preparer;
  std::vector<Tensor> computed;
  if (!program.info.results.empty()) {
    std::vector<Tensor> sources;
    for (const ValueId weight : split.prepare.weights) sources.push_back(*split.prepare.tensor(weight));
    std::string name;
    preparer = FGC_TRY(LoadProgram(FGC_TRY(Compile(program.units, name)), program.info, std::move(sources), run_));
    options_.progress("preparing weights");
    FGC_TRY(preparer->Call({}));
    computed = preparer->Results();
  }
  static constexpr std::array<char, kWeightAlignment> kZeros{};
  std::vector<std::string_view> parts;
  auto next = computed.begin();
  for (const std::optional<Tensor>& given : contents_of_each) {
    const Tensor& weight = given ? *given : *next++;
    parts.emplace_back(weight.bytes());
    parts.emplace_back(kZeros.data(), RoundUp(weight.byte_size(), kWeightAlignment) - weight.byte_size());
  }
  return cache_.Put(manifest.weights, parts);
}

Checked<Model> HostEngine::Open(Manifest manifest, const Cache::Entry& library, const Cache::Entry& weights) {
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

std::optional<Model> HostEngine::Find(std::string_view key, const std::string& path,
                                      std::span<const std::string> aliases) {
  const std::optional<Cache::Entry> entry = cache_.Get(ManifestName(key));
  if (!entry) return std::nullopt;
  Manifest manifest = DecodeManifest(entry->contents);
  const std::optional<Cache::Entry> library = cache_.Get(manifest.library);
  const std::optional<Cache::Entry> weights = cache_.Get(manifest.weights);
  if (!library || !weights) return std::nullopt;
  for (const std::string& alias : aliases) std::ignore = cache_.Put(ManifestName(alias), entry->contents);
  for (Diagnostic& fault : manifest.program.faults) {
    if (fault.origin.location.file == manifest.path) fault.origin.location.file = path;
  }
  Checked<Model> model = Open(std::move(manifest), *library, *weights);
  return model.ok() ? std::optional(*std::move(model)) : std::nullopt;
}

Checked<Model> HostEngine::Build(const Module& core, std::string_view contents, std::span<const std::string> keys) {
  options_.progress("scheduling kernels");
  const Split split = Schedule(core, options_.target);
  Program program = Generate(split.main, options_.target, {.profile = options_.profile});
  Manifest manifest{
      .inputs = InputsOf(core), .interface = core.interface, .program = std::move(program.info), .path = core.path};
  const Cache::Entry library = FGC_TRY(Compile(program.units, manifest.library));
  const Cache::Entry weights = FGC_TRY(Prepare(split, contents, manifest));
  for (const std::string& key : keys) FGC_TRY(cache_.Put(ManifestName(key), Encode(manifest)));
  return Open(std::move(manifest), library, weights);
}

}  // namespace fgc::host
