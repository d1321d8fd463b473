// Compiles for `fgc.jit`: code that holds none of the model's weights, and works where MindSpore keeps them.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "backends/native/cache.h"
#include "backends/native/program.h"
#include "tools/driver/model.h"

namespace fgc {

struct JitOptions {
  int descriptor = -1;  // Takes the libraries and the constants.
  int64_t workers = 1;  // In MindSpore's world group.
};

// What one entry of a library's table of weights must point at.
struct JitWeight {
  enum class Kind : uint8_t {
    kParameter,  // The elements of MindSpore's parameter of this name.
    kConstant,   // Those of `tensor`.
    kPrepared,   // The next tensor of the preparation's state.
  };

  Kind kind = Kind::kConstant;
  std::string name;
  Tensor tensor;
};

// A shared library that exports `fgc_program`; see fgc_runtime.h.
struct JitLibrary {
  native::Cache::Entry file;
  native::ProgramInfo info;
  std::vector<JitWeight> weights;
  Interface interface;
};

struct JitProgram {
  std::vector<Input> inputs;
  // The positions, among the model's inputs, of those that it writes. They are state, under the name `<input N>`.
  Ints written_inputs;
  // The state that is never written. A setting such as a learning rate changes often, so it is not worth preparing.
  std::vector<std::string> settings;
  // The shapes of the constants that it writes. Each call starts from a new copy, which is wrong for a tensor that
  // lasts.
  std::vector<Ints> written_constants;
  std::string structure;  // Of the result, in JSON.
  JitLibrary main;
  // The work on the weights alone, which is to be run again whenever one of those that it reads has changed.
  std::optional<JitLibrary> preparation;
};

struct JitGraph {
  Analysis analysis;
  // As in JitProgram.
  Ints written_inputs;
  std::vector<Ints> written_constants;
};

// States in the graph what MindSpore would take from the process that runs it.
void AnnotateForJit(Module& graph, const JitOptions& options);

// The model's file need not hold the elements of its weights. `edit` sees the graph before it is analysed.
std::optional<JitGraph> AnalyseForJit(const std::string& path, const JitOptions& options, Diagnostics& diagnostics,
                                      void (*edit)(Module&) = nullptr);
std::optional<JitProgram> CompileForJit(const std::string& path, const ModelOptions& model, const JitOptions& options,
                                        Diagnostics& diagnostics);

}  // namespace fgc
