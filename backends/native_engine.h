// The engines that compile: a core module becomes native code for the host or for a GPU, through the cache.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "backends/executable.h"
#include "backends/native/cache.h"
#include "backends/native/manifest.h"
#include "backends/native/toolchain.h"
#include "compiler/schedule/weight_folding.h"

namespace fgc {

// All that decides the code for a module, apart from fgc itself. Every field is part of the cache's keys.
struct CodeOptions {
  Target target = HostTarget();
  std::string compiler;
  bool profile = false;
};

std::string CacheKeyOf(const CodeOptions& options);

struct NativeOptions {
  CodeOptions code;
  // The rest change no output.
  std::string cache_folder = native::Cache::DefaultFolder();
  std::function<void(std::string_view)> progress = [](std::string_view) {};
};

// A hash of this program. It is part of the cache's keys, since another build may compile the same model differently.
const std::string& BuildIdentity();

inline constexpr int64_t kWeightAlignment = 64;
// The pieces of a file that holds the weights in turn, each padded with zeros to that alignment.
std::vector<std::string_view> PaddedBytes(std::span<const Tensor> weights);

// Plans the kernels and emits their code, by the backend that the target belongs to.
native::ProgramSource Generate(const Module& scheduled, const Target& target,
                               const native::GenerateOptions& options = {});
Checked<native::Toolchain> FindToolchain(const std::string& compiler, const Target& target);

class NativeEngine {
 public:
  using Cache = native::Cache;
  using Manifest = native::Manifest;
  using Toolchain = native::Toolchain;
  static Checked<std::unique_ptr<NativeEngine>> Create(NativeOptions options, const RunOptions& run);

  NativeEngine(NativeOptions options, RunOptions run, Toolchain toolchain, Toolchain host_toolchain)
      : options_(std::move(options)),
        run_(std::move(run)),
        toolchain_(std::move(toolchain)),
        host_toolchain_(std::move(host_toolchain)),
        cache_(options_.cache_folder) {}

  // Nothing more is written to the cache. It is for a model that was encrypted.
  void KeepOffDisk() { cache_.KeepOffDisk(); }

  // A model that was built under this key, unless an entry is missing or damaged. The aliases will find it too.
  // Its errors name the file as `path`, whatever it was called then.
  std::optional<Model> Find(std::string_view key, const std::string& path, std::span<const std::string> aliases = {});
  // `contents` identifies all that the module was made from, weights included. Each of `keys` will find the result.
  Checked<Model> Build(const Module& core, std::string_view contents, std::span<const std::string> keys,
                       Diagnostics notes = {});

  // The shared library alone, through the cache.
  Checked<Cache::Entry> Compile(const native::ProgramSource& program) {
    std::string name;
    return Compile(program, toolchain_, name);
  }

  // The contents of each of `folded.main`'s weights.
  Checked<std::vector<Tensor>> ComputeWeights(const FoldedModule& folded) {
    return ComputeWeights(folded, GeneratePreparation(folded));
  }

  // The target, with the candidates that are fastest on this GPU if it asks for tuning. The weights are `main`'s.
  Checked<Target> Tuned(Target target, const Module& main, const std::vector<Tensor>& weights);

 private:
  Checked<std::vector<KernelTime>> Profile(const Target& target, const Module& main,
                                           const std::vector<Tensor>& weights);
  native::ProgramSource GeneratePreparation(const FoldedModule& folded) const;
  Checked<std::vector<Tensor>> ComputeWeights(const FoldedModule& folded, const native::ProgramSource& prepare);
  std::string ManifestName(std::string_view key) const;
  Checked<Cache::Entry> Compile(const native::ProgramSource& program, const Toolchain& toolchain, std::string& name);
  Checked<Cache::Entry> Prepare(const FoldedModule& folded, std::string_view contents, Manifest& manifest);
  Checked<Model> Open(Manifest manifest, const Cache::Entry& library, const Cache::Entry& weights);

  NativeOptions options_;
  RunOptions run_;
  Toolchain toolchain_;
  Toolchain host_toolchain_;  // For the work on the weights.
  Cache cache_;
};

}  // namespace fgc
