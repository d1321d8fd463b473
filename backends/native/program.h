// What a code generator gives: source files, and what a caller must know about them.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "backends/executable.h"
#include "compiler/base/diagnostic.h"
#include "compiler/ir/module.h"
#include "compiler/schedule/plan.h"

namespace fgc::native {

// One source file.
struct Unit {
  std::string text;
  bool optimised = true;
  std::string name;  // Of a package's unit, which its user sees, or of one that all programs have.
  std::vector<std::string> flags;
  bool is_cuda = false;  // Otherwise it is C.

  std::string_view extension() const { return is_cuda ? ".cu" : ".c"; }
};

struct ProgramInfo {
  struct Print {
    std::vector<std::string> texts;
    std::vector<Type> values;
  };

  struct Exchange {
    Collective collective;
    std::vector<Type> operands;
    std::vector<Type> results;
  };

  std::vector<Type> results;  // Without the state.
  std::vector<Exchange> exchanges;
  std::vector<Print> prints;
  Diagnostics errors;  // The entry returns one more than a position here.
  std::vector<KernelTime> kernels;
};

struct ProgramSource {
  std::vector<Unit> units;  // Together they define `fgc_program`.
  ProgramInfo info;
  std::vector<std::string> libraries;  // Of NVIDIA's, as flags for the linker.
};

struct GenerateOptions {
  bool profile = false;
  bool single_unit = false;
  std::string prefix;      // Of every global name.
  bool runs_once = false;  // So it is optimised only if that takes less time than it saves.
};

// With its results, and nothing else yet.
ProgramInfo StartInfo(const Module& module);
KernelTime FactsOf(const Module& module, const Kernel& kernel);
// Of the words in which values of these types are passed; see fgc_runtime.h.
int64_t WordCount(const std::vector<Type>& types);
int SlotCount(const Plan& plan);
// Embedded files end to end, less their includes of one another.
std::string JoinSources(std::span<const std::string_view> files);
// Macros that put the prefix before each of the names.
std::string Renames(const std::string& prefix, std::span<const std::string> names);
// The functions, named `fgc_...`, that a text mentions.
std::vector<std::string> FunctionsIn(std::string_view text);

}  // namespace fgc::native
