// What a code generator gives: source files, and what a caller must know about them.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "backends/executable.h"
#include "compiler/base/diagnostic.h"
#include "compiler/ir/module.h"

namespace fgc {
struct Kernel;
struct Plan;
}  // namespace fgc

namespace fgc::native {

// One source file.
struct Unit {
  std::string text;
  bool optimised = true;
  std::string name;  // Only a unit of a package has one, since its user sees it, and a unit that all programs share.
  std::vector<std::string> flags;
  bool is_cuda = false;  // Otherwise it is C.

  std::string_view extension() const { return is_cuda ? ".cu" : ".c"; }
};

// What the generated code refers to by number.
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
  Diagnostics errors;  // The entry reports one by returning one more than its position here.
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

// The info has its results, and nothing else yet.
ProgramInfo StartInfo(const Module& module);
// What a profile says about the kernel, apart from its time.
KernelTime FactsOf(const Module& module, const Kernel& kernel);
// The count of the words in which values of these types are passed; see fgc_runtime.h.
int64_t WordCount(const std::vector<Type>& types);
int SlotCount(const Plan& plan);
// Embedded files end to end, less their includes of one another.
std::string JoinSources(std::span<const std::string_view> files);
// Macros that put the prefix before each of the names.
std::string Renames(const std::string& prefix, std::span<const std::string> names);
// The functions, named `fgc_...`, that a text mentions.
std::vector<std::string> FunctionsIn(std::string_view text);

}  // namespace fgc::native
