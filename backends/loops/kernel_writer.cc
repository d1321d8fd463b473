#include "backends/loops/kernel_writer.h"

namespace fgc::loops {

KernelWriter::KernelWriter(const Stages& stages, const Kernel& kernel)
    : module_(stages.module()), kernel_(kernel), elements_(stages, *this, writer_) {
  for (const auto& [root, storage] : kernel.overwritable) same_memory_[storage] = root;
}

Function KernelWriter::Write(absl::FunctionRef<void(bool)> version) {
  const auto write = [&](bool is_stretched) {
    elements_.indexer().set_assume_equal(!is_stretched);
    version(is_stretched);
  };
  writer_.If(NothingIsStretched(), [&] { write(false); }, [&] { write(true); });
  return writer_.Finish();
}

Expr KernelWriter::Parameter(ValueId value, bool by_pointer) {
  Expr& parameter = parameters_[{value, by_pointer}];
  if (parameter.valid()) return parameter;
  arguments_.push_back({value, by_pointer});
  const DType dtype = module_.type(value).dtype;
  return parameter = by_pointer ? writer_.Parameter(Type::Pointer(dtype), "p") : writer_.Parameter({dtype}, "s");
}

// Parameters may not overlap, so a tensor and the one that overwrites it are one parameter.
Expr KernelWriter::Pointer(ValueId storage) {
  return Parameter(same_memory_.contains(storage) ? same_memory_[storage] : storage, true);
}

Expr KernelWriter::NothingIsStretched() {
  Expr equal = True();
  for (const auto& [from, to] : DynamicBroadcasts(module_, kernel_, elements_.indexer())) {
    equal = equal & Equal(elements_.Number(from), elements_.Number(to));
  }
  return equal;
}

}  // namespace fgc::loops
