// Turns a launch into a `__global__` function, which hands its arguments to the device functions of its kernels.
#pragma once

#include <string>
#include <vector>

#include "backends/cuda/kernels.h"
#include "backends/loops/elements.h"
#include "compiler/schedule/plan.h"

namespace fgc::cuda {

struct Context {
  const Plan& plan;

  bool profile;
  FunctionPool& functions;
  native::ProgramInfo& info;
};

// Every argument is an address on the device.
struct EntryArgument {
  enum class Kind : uint8_t { kTensor, kBuffer, kScalar, kTable, kStatus, kWorkspace };

  Kind kind;
  ValueId value;
  size_t number = 0;  // Of a buffer, or of the kernel whose part of the workspace it is.

  friend auto operator<=>(const EntryArgument&, const EntryArgument&) = default;
};

struct Entry {
  std::string name;
  std::vector<EntryArgument> arguments;
  loops::Expr blocks;
  int64_t shared_bytes = 0;
};

// The count of blocks is in terms of the host's scalars.
Entry EmitEntry(const Launch& launch, const Pass& pass, const FunctionPlan& function, const Context& context,
                loops::ValueLocator& host);

}  // namespace fgc::cuda
