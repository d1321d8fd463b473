// The pipeline as a library: from files to an analysis, a core module, or a model that can be called.
// A step that gives nothing has added at least one error to `diagnostics`.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "analysis/sharding/options.h"
#include "backends/executable.h"
#include "backends/native_engine.h"
#include "backends/ranks/mpi.h"
#include "compiler/base/diagnostic.h"
#include "compiler/frontend/opener.h"
#include "compiler/ir/typed_graph.h"

namespace fgc {

enum class Engine : uint8_t { kHost, kInterpreter, kCuda, kCudaSimulator };

// What goes into a module, beside the model's own file.
struct SourceOptions {
  std::vector<std::string> input_types;  // Each is NAME=TYPE.
  std::vector<std::string> weights;      // A later file wins.
  bool allow_missing = false;
  std::string key_file;
  // If there is one, every reading goes through it, and so sees the same files even if their paths have been reused.
  std::shared_ptr<Opener> opener;
};

struct ModelOptions {
  SourceOptions source;
  Engine engine = Engine::kHost;
  RunOptions run;
  NativeOptions native;

  sharding::Options shard;
  std::shared_ptr<ranks::Job> job;  // If this process is one rank.

  void ChooseEngine(Engine chosen, bool tf32);
  // Of the ranks of a job, only the first writes files.
  bool writes_files() const { return job == nullptr || job->rank() == 0; }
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

// Leaves out the warnings and the notes.
void CollectErrors(const Diagnostics& found, Diagnostics& diagnostics);
void PutErrorsFirst(Diagnostics& diagnostics);

// That of the options, or else a new one.
Checked<std::shared_ptr<Opener>> OpenerFor(const SourceOptions& options);
// The module as its file has it, but for the inputs' types and the weights that the user overrides.
std::optional<Module> ReadModule(const std::string& path, const SourceOptions& options, Diagnostics& diagnostics);
// Also gives a hash of every file that went into it.
std::optional<Module> ReadModule(const std::string& path, const SourceOptions& options, Diagnostics& diagnostics,
                                 std::string& contents);
std::vector<ValueId> UnrankedInputs(const Module& module);
// Ranks for so many inputs, the likeliest first: all equal, and then mixed.
std::vector<Ints> RanksToTry(size_t inputs);
// `retyped` says that the types stored in the file no longer apply. Inputs of unknown rank get the first ranks that
// fit.
std::optional<Analysis> Analyse(Module module, bool retyped, Diagnostics& diagnostics);
// Reads and analyses, ignoring the stored types. Of what the analysis finds, it reports only the errors.
std::optional<Analysis> AnalyseFile(const std::string& path, const SourceOptions& options, Diagnostics& diagnostics);
// Simplified and verified.
Checked<Module> LowerToCore(const Analysis& analysis);
// Text IR may leave out the elements of its large tensors.
Checked<> RequireElements(const Module& module);
// For one device.
Checked<Model> MakeModel(Module core, const ModelOptions& options);

// All of the above, unless the cache has the model. It reports errors, and notes on the weights.
//
// A model with inputs of unknown rank is compiled for the ranks that it is called with, so it comes back without an
// executable. Such an input's type has the shape that Analyse found for it.
std::optional<Model> LoadModel(const std::string& path, const ModelOptions& options, Diagnostics& diagnostics);

}  // namespace fgc
