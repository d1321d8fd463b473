#include "backends/native_engine.h"

#include <array>
#include <chrono>
#include <map>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "backends/cuda/generator.h"
#include "backends/cuda/toolkit.h"
#include "backends/cuda/tuning.h"
#include "backends/host/generator.h"
#include "backends/native/cache_key.h"
#include "backends/native/loader.h"
#include "backends/seeded_tensor.h"
#include "compiler/base/hash.h"
#include "compiler/ir/printer.h"
#include "compiler/pipeline/pipeline.h"

namespace fgc {
namespace {

using native::Cache;
using native::ProgramSource;
using native::Unit;

Target HostOf(const Target& target) { return target.device ? HostTarget() : target; }

std::string HashOf(const std::vector<Unit>& units) {
  std::string hash;
  for (const Unit& unit : units) {
    hash = ContentHash({hash, unit.text, unit.optimised ? "optimised" : "", absl::StrJoin(unit.flags, " ")});
  }
  return hash;
}

std::vector<Tensor> WeightTable(const Ints& offsets, const Cache::Entry& weights) {
  std::vector<Tensor> table;
  for (const int64_t offset : offsets) {
    table.push_back(Tensor::View(DType::kU8, {0}, weights.contents.data() + offset, weights.file));
  }
  return table;
}

}  // namespace

std::string CacheKeyOf(const CodeOptions& options) { return native::CacheKey(options); }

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
  const StageTimer timer("generate");
  return target.device ? cuda::Generate(scheduled, target, options) : host::Generate(scheduled, target, options);
}

Checked<native::Toolchain> FindToolchain(const std::string& compiler, const Target& target) {
  if (target.device) return cuda::FindToolchain(compiler, *target.device);
  return native::Toolchain(FGC_TRY(native::FindHostCompiler(compiler, target)));
}

Checked<std::unique_ptr<NativeEngine>> NativeEngine::Create(NativeOptions options, const RunOptions& run) {
  if (const std::optional<Device>& device = options.code.target.device; device && !device->simulated) {
    options.code.target = DeviceTarget(FGC_TRY(cuda::DescribeGpu(*device)));
  }
  Toolchain toolchain = FGC_TRY(FindToolchain(options.code.compiler, options.code.target));
  Toolchain host_toolchain = FGC_TRY(FindToolchain(options.code.compiler, HostOf(options.code.target)));
  return std::make_unique<NativeEngine>(std::move(options), run, std::move(toolchain), std::move(host_toolchain));
}

std::string NativeEngine::ManifestName(std::string_view key) const {
  return ContentHash({key, BuildIdentity(), toolchain_.identity(), CacheKeyOf(options_.code)}) + ".model";
}

Checked<Cache::Entry> NativeEngine::Compile(const ProgramSource& program, const Toolchain& toolchain,
                                            std::string& name) {
  name = ContentHash({HashOf(program.units), toolchain.identity()}) + ".so";
  if (std::optional<Cache::Entry> entry = cache_.Get(name)) return *std::move(entry);
  const StageTimer timer("compile");
  const std::vector<native::Object> objects =
      FGC_TRY(toolchain.CompileObjects(program.units, cache_, options_.progress));
  return cache_.Put(name, FGC_TRY(toolchain.Link(objects, program.libraries)));
}

ProgramSource NativeEngine::GeneratePreparation(const FoldedModule& folded) const {
  return Generate(folded.prepare, HostOf(options_.code.target), {.runs_once = true});
}

Checked<std::vector<Tensor>> NativeEngine::ComputeWeights(const FoldedModule& folded, const ProgramSource& prepare) {
  std::shared_ptr<Executable> preparer;
  std::vector<Tensor> computed;
  if (!prepare.info.results.empty()) {
    std::vector<Tensor> sources;
    for (const ValueId weight : folded.prepare.weights) sources.push_back(*folded.prepare.tensor(weight));
    std::string name;
    preparer =
        FGC_TRY(LoadProgram(FGC_TRY(Compile(prepare, host_toolchain_, name)), prepare.info, std::move(sources), run_));
    options_.progress("preparing weights");
    const StageTimer timer("prepare weights");
    FGC_TRY(preparer->Call({}));
    computed = preparer->Results();
  }
  std::vector<Tensor> weights;
  for (auto next = computed.begin(); const std::optional<Tensor>& given : folded.weights) {
    const Tensor& weight = given ? *given : *next++;
    weights.push_back(given ? weight : Tensor::View(weight.dtype(), weight.shape(), weight.data(), preparer));
  }
  return weights;
}

// Gives the file of prepared weights and first state, from the cache or by running `prepare`, and records their
// offsets.
Checked<Cache::Entry> NativeEngine::Prepare(const FoldedModule& folded, std::string_view contents, Manifest& manifest) {
  int64_t size = 0;
  const auto place = [&](const Tensor& tensor) {
    manifest.weight_offsets.push_back(std::exchange(size, size + RoundUp(tensor.byte_size(), kWeightAlignment)));
  };
  for (const ValueId weight : folded.main.weights) place(*folded.main.tensor(weight));
  // State that starts alike is stored once, since a key-value cache is many large tensors of zeros.
  std::map<std::string, int64_t> offsets;
  std::vector<Tensor> states;
  for (const auto& [name, tensor] : folded.main.interface.state) {
    const auto [known, is_new] = offsets.try_emplace(ContentHash({tensor.bytes()}), size);
    if (is_new) {
      place(states.emplace_back(tensor));
    } else {
      manifest.weight_offsets.push_back(known->second);
    }
  }
  // They are named by the code that prepares them and not by fgc's build, so a new build can usually keep them.
  const ProgramSource program = GeneratePreparation(folded);
  manifest.weights = ContentHash({contents, HashOf(program.units), Print(folded.prepare, {0}), Print(folded.main, {0}),
                                  native::CacheKey(manifest.weight_offsets)}) +
                     ".weights";
  if (std::optional<Cache::Entry> entry = cache_.Get(manifest.weights)) return *std::move(entry);

  std::vector<Tensor> weights = FGC_TRY(ComputeWeights(folded, program));
  weights.insert(weights.end(), states.begin(), states.end());
  return cache_.Put(manifest.weights, PaddedBytes(weights));
}

// The inputs are seeded, and the model may well refuse them. What it has run by then is timed all the same.
Checked<std::vector<KernelTime>> NativeEngine::Profile(const Target& target, const Module& main,
                                                       const std::vector<Tensor>& weights) {
  constexpr int kWarmingCalls = 2;  // The second captures the graph.
  constexpr int kTimedCalls = 20;
  constexpr std::chrono::milliseconds kLongest{300};
  constexpr int64_t kMostTrips = 1000;
  const ProgramSource program = Generate(main, target, {.profile = true});
  const std::unique_ptr<Executable> trial = FGC_TRY(
      LoadProgram(FGC_TRY(Compile(program)), program.info, weights, {.max_trips = kMostTrips, .gpu = run_.gpu}));
  std::mt19937 random;  // NOLINT(bugprone-random-generator-seed): every trial is to get the same inputs.
  std::vector<Tensor> inputs;
  for (const Input& input : InputsOf(main)) inputs.push_back(SeededTensor(input.type, random));
  NamedTensors state = main.interface.state;
  for (NamedTensor& item : state) item.tensor = item.tensor.Clone();
  trial->KeepState();
  auto start = std::chrono::steady_clock::now();
  for (int call = -kWarmingCalls;
       call < kTimedCalls && (call <= 0 || std::chrono::steady_clock::now() - start < kLongest); ++call) {
    if (call == 0) {
      trial->TakeProfile();
      start = std::chrono::steady_clock::now();
    }
    Checked<> called = trial->Call(inputs, state);
    if (!called.ok() && called.failure().code == Code::kDeviceUnavailable) return std::move(called).failure();
  }
  return trial->TakeProfile();
}

// The choice is kept under the scheduled module, so other weights need no new trials. A rank cannot be run alone.
Checked<Target> NativeEngine::Tuned(Target target, const Module& main, const std::vector<Tensor>& weights) {
  if (!target.device || !target.device->tunes || run_.exchange) return target;
  target.device->multiprocessors = options_.code.target.device->multiprocessors;
  const std::string name =
      ContentHash({Print(main, {0}), native::CacheKey(target), BuildIdentity(), toolchain_.identity()}) + ".tuning";
  std::vector<int>& ranks = target.device->tuned_ranks;
  if (const std::optional<Cache::Entry> entry = cache_.Get(name)) {
    ranks.assign(entry->contents.begin(), entry->contents.end());
    return target;
  }
  const auto trial = [&](const Target& tried, int candidate) {
    options_.progress(absl::StrCat("tuning: candidate ", candidate + 1, " of ", cuda::kTunedCandidates));
    return Profile(tried, main, weights);
  };
  ranks = FGC_TRY(cuda::Tune(target, Generate(main, target, {.profile = true}).info.kernels, trial));
  FGC_TRY(cache_.Put(name, std::string(ranks.begin(), ranks.end())));
  return target;
}

Checked<Model> NativeEngine::Open(Manifest manifest, const Cache::Entry& library, const Cache::Entry& weights) {
  std::vector<Tensor> table = WeightTable(manifest.weight_offsets, weights);
  for (NamedTensor& state : manifest.interface.state | std::views::reverse) {
    state.tensor = Tensor::View(state.tensor.dtype(), state.tensor.shape(), table.back().data(), weights.file);
    table.pop_back();
  }
  return Model{std::move(manifest.inputs), std::move(manifest.interface),
               FGC_TRY(LoadProgram(library, std::move(manifest.program), std::move(table), run_)),
               std::move(manifest.notes)};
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
  for (Diagnostic& error : manifest.program.errors) {
    if (error.origin.location.file == manifest.path) error.origin.location.file = path;
  }
  Checked<Model> model = Open(std::move(manifest), *library, *weights);
  return model.ok() ? std::optional(*std::move(model)) : std::nullopt;
}

Checked<Model> NativeEngine::Build(const Module& core, std::string_view contents, std::span<const std::string> keys,
                                   Diagnostics notes) {
  options_.progress("scheduling kernels");
  const FoldedModule folded = Schedule(core, options_.code.target);
  Manifest manifest{
      .inputs = InputsOf(core), .interface = core.interface, .path = core.path, .notes = std::move(notes)};
  const Cache::Entry weights = FGC_TRY(Prepare(folded, contents, manifest));
  const Target target =
      FGC_TRY(Tuned(options_.code.target, folded.main, WeightTable(manifest.weight_offsets, weights)));
  ProgramSource program = Generate(folded.main, target, {.profile = options_.code.profile});
  manifest.program = std::move(program.info);
  const Cache::Entry library = FGC_TRY(Compile(program, toolchain_, manifest.library));
  for (const std::string& key : keys) FGC_TRY(cache_.Put(ManifestName(key), Encode(manifest)));
  return Open(std::move(manifest), library, weights);
}

}  // namespace fgc
