// The frame of a kernel's function: whatever its code turns out to use becomes a parameter.
#pragma once

#include <map>
#include <utility>
#include <vector>

#include "backends/loops/elements.h"
#include "compiler/schedule/kernel.h"

namespace fgc::loops {

struct Argument {
  ValueId value;
  bool by_pointer;
};

class KernelWriter : public ValueLocator {
 public:
  KernelWriter(const Stages& stages, const Kernel& kernel);

  Writer& writer() { return writer_; }
  Elements& elements() { return elements_; }
  const std::vector<Argument>& arguments() const { return arguments_; }

  // Calls `version` for the usual version of the kernel, and then for the stretched one if it has that too; see
  // DynamicBroadcasts.
  Function Write(absl::FunctionRef<void(bool is_stretched)> version);

 private:
  Expr Pointer(ValueId storage) override;
  Expr Scalar(ValueId value) override { return Parameter(value, false); }
  Expr Parameter(ValueId value, bool by_pointer);
  Expr NothingIsStretched();

  const Module& module_;
  const Kernel& kernel_;
  Writer writer_;
  Elements elements_;
  std::map<std::pair<ValueId, bool>, Expr> parameters_;
  std::map<ValueId, ValueId> same_memory_;
  std::vector<Argument> arguments_;
};

}  // namespace fgc::loops
