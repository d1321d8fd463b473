// The system's C compiler.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "backends/host/unit.h"
#include "compiler/base/diagnostic.h"
#include "compiler/schedule/target.h"

namespace fgc::host {

class Toolchain {
 public:
  // `wanted` is a program and maybe its first arguments. If it is empty, $CC is tried, or else cc, gcc and clang.
  static Checked<Toolchain> Find(std::string wanted, const Target& target);

  // Changes whenever the same source might give other code.
  const std::string& identity() const { return identity_; }

  // Compiles the units in parallel, and gives the bytes of a shared library. `progress` hears of each unit done.
  Checked<std::string> Compile(std::span<const Unit> units, absl::FunctionRef<void()> progress) const;

 private:
  std::vector<std::string> command_;
  std::string identity_;
};

}  // namespace fgc::host
