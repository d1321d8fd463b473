// The system's compilers.
#pragma once

#include <array>
#include <span>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "backends/native/cache.h"
#include "backends/native/program.h"
#include "compiler/base/diagnostic.h"
#include "compiler/schedule/target.h"

namespace fgc::native {

// Never -ffast-math: NaN and infinity must survive. The compiler may not fuse a product into an addition, or a value
// would be rounded in some of its uses and not in others; the code calls fgc_fma where that is safe. Buffers are reused
// for other types, and integers wrap.
inline constexpr auto kLanguageFlags =
    std::to_array<std::string_view>({"-std=gnu11", "-fPIC", "-w", "-Wno-psabi", "-ffp-contract=off", "-fno-math-errno",
                                     "-fno-strict-aliasing", "-fwrapv", "-fno-stack-protector", "-U_FORTIFY_SOURCE"});
// nvcc's spelling of -ffp-contract=off.
inline constexpr std::string_view kNoFusionOnDevice = "--fmad=false";

using Command = std::vector<std::string>;

struct Object {
  std::string name;
  std::string bytes;
};

// How to call one compiler: its command line, and the files that every compile needs.
struct CompilerSetup {
  Command command;
  Command c_flags;
  Command cuda_flags;
  bool is_nvcc = false;
  std::vector<Object> headers;  // That units may include.
  std::vector<Unit> support;    // That every program needs.
  std::string help;             // What to advise if the compiler fails.
};

// `wanted` is a program and maybe its first arguments. If it is empty, the usual names are tried. Gives nothing if
// there is no such program.
Command FindCommand(const std::string& wanted, const Command& usual);
// With no compiler named it takes $CC, or else cc, gcc or clang. For another architecture it is GCC's cross compiler.
Checked<CompilerSetup> FindHostCompiler(std::string wanted, const Target& target);
// What the compiler prints when it is run with these arguments.
Checked<std::string> Ask(const CompilerSetup& compiler, const Command& arguments);

class Toolchain {
 public:
  explicit Toolchain(CompilerSetup setup);

  // Changes whenever the same source might give other code.
  const std::string& identity() const { return identity_; }

  // In parallel. The objects of units that have names are kept in the cache.
  Checked<std::vector<Object>> CompileObjects(std::vector<Unit> units, Cache& cache,
                                              absl::FunctionRef<void(std::string_view)> progress) const;
  // These give the bytes of a shared library and of a static one.
  Checked<std::string> Link(std::span<const Object> objects, const Command& nvidia_libraries,
                            const Command& linker_flags = {}) const;
  Checked<std::string> Archive(std::span<const Object> objects) const;

 private:
  Checked<Object> Compile(const Unit& unit, const std::string& name, const std::string& folder) const;

  CompilerSetup setup_;
  std::string identity_;
};

}  // namespace fgc::native
