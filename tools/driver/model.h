// From a model's files, or from a core module, to a model that can be called. The cache spares what work it can.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "analysis/sharding/options.h"
#include "backends/executable.h"
#include "backends/native_engine.h"
#include "backends/ranks/mpi.h"
#include "tools/driver/precision.h"
#include "tools/driver/source.h"

namespace fgc {

enum class Engine : uint8_t { kHost, kInterpreter, kCuda, kCudaSimulator };

struct ModelOptions {
  SourceOptions source;
  Engine engine = Engine::kHost;
  RunOptions run;
  NativeOptions native;
  PrecisionSettings precision;

  sharding::Options shard;
  std::shared_ptr<ranks::Job> job;  // If this process is one rank.

  // Also sets the target that goes with it.
  void ChooseEngine(Engine chosen);
  // Of the ranks of a job, only the first writes files.
  bool writes_files() const { return job == nullptr || job->rank() == 0; }
};

// For `options.precision`, which must lower it. What calibration compiles on the way is not kept.
Checked<quantization::Recipe> RecipeFor(const Module& core, const ModelOptions& options, Diagnostics& notes);
// The module at `options.precision`.
Checked<Module> AtPrecision(Module core, const ModelOptions& options, Diagnostics& notes);

// For one device. The module has the precision that it is to run at.
Checked<Model> MakeModel(Module core, const ModelOptions& options);

// Reads, analyses, lowers and compiles, unless the cache has the model. It reports errors, and notes on the weights.
//
// A model with inputs of unknown rank is compiled for the ranks that it is called with, so it comes back without an
// executable. Such an input's type has the shape that Analyse found for it.
std::optional<Model> LoadModel(const std::string& path, const ModelOptions& options, Diagnostics& diagnostics);

}  // namespace fgc
