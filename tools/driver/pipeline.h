// The pipeline as a library: from a file to an analysis, a core module, or a model that can be called.
// A step that gives nothing has added at least one error to `diagnostics`.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "backends/executable.h"
#include "backends/host/host_engine.h"
#include "compiler/base/diagnostic.h"
#include "compiler/ir/typed_graph.h"

namespace fgc {

enum class Engine : uint8_t { kHost, kInterpreter };

struct ModelOptions {
  std::vector<std::string> input_types;  // Each is NAME=TYPE.
  Engine engine = Engine::kHost;
  RunOptions run;
  host::HostOptions host;
};

struct Analysis {
  std::unique_ptr<Module> module;
  TypedGraph graph;
};

template <typename T>
std::optional<T> Collect(Checked<T> result, Diagnostics& diagnostics) {
  if (result.ok()) return *std::move(result);
  diagnostics.push_back(std::move(result).failure());
  return std::nullopt;
}

// The module as its file has it, but for the inputs' types that the user overrides.
Checked<Module> ReadModule(const std::string& path, const std::vector<std::string>& input_types);
// `retyped` says that the types stored in the file no longer apply.
std::optional<Analysis> Analyse(Module module, bool retyped, Diagnostics& diagnostics);
// Simplified and verified.
Checked<Module> LowerToCore(const Analysis& analysis);
Checked<Model> MakeModel(Module core, const ModelOptions& options);

// All of the above, unless the cache has the model. Only errors are reported.
std::optional<Model> LoadModel(const std::string& path, const ModelOptions& options, Diagnostics& diagnostics);

}  // namespace fgc
