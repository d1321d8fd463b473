// The host engine: compiles a core module to native code, through the cache.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "backends/executable.h"
#include "backends/host/cache.h"
#include "backends/host/manifest.h"
#include "backends/host/toolchain.h"
#include "compiler/schedule/frozen.h"

namespace fgc::host {

struct HostOptions {
  Target target = HostTarget();
  std::string compiler;
  std::string cache_folder = Cache::DefaultFolder();
  bool profile = false;
  std::function<void(std::string_view)> progress = [](std::string_view) {};
};

class HostEngine {
 public:
  static Checked<std::unique_ptr<HostEngine>> Create(HostOptions options, const RunOptions& run);

  HostEngine(HostOptions options, RunOptions run, Toolchain toolchain)
      : options_(std::move(options)),
        run_(std::move(run)),
        toolchain_(std::move(toolchain)),
        cache_(options_.cache_folder) {}

  // For a model that was encrypted.
  void KeepOffDisk() { cache_.KeepOffDisk(); }

  // A model that was built under this key, unless an entry is missing or damaged. The aliases will find it too.
  // Its faults name the file as `path`, whatever it was called then.
  std::optional<Model> Find(std::string_view key, const std::string& path, std::span<const std::string> aliases = {});
  // `contents` identifies all that the module was made from, weights included. Each of `keys` will find the result.
  Checked<Model> Build(const Module& core, std::string_view contents, std::span<const std::string> keys);

 private:
  std::string ManifestName(std::string_view key) const;
  Checked<Cache::Entry> Compile(const std::vector<Unit>& units, std::string& name);
  Checked<Cache::Entry> Prepare(const Split& split, std::string_view contents, Manifest& manifest);
  Checked<Model> Open(Manifest manifest, const Cache::Entry& library, const Cache::Entry& weights);

  HostOptions options_;
  RunOptions run_;
  Toolchain toolchain_;
  Cache cache_;
};

}  // namespace fgc::host
