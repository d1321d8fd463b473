#include "backends/host/kernels.h"

#include <map>
#include <optional>
#include <utility>

#include "backends/host/contraction.h"
#include "backends/host/reduction.h"
#include "backends/host/stage_loops.h"

namespace fgc::host {
namespace {

// Whatever the kernel turns out to use becomes a parameter.
class KernelWriter : public Places {
 public:
  KernelWriter(const Stages& stages, const Target& target, Library& library)
      : module_(stages.module()), target_(target), library_(library), elements_(stages, *this, writer_) {}

  KernelFunction Write(const Kernel& kernel) {
    std::optional<Share> share;
    if (kernel.parallel)
      share = {writer_.Parameter(loops::Type::Of(loops::Type::Form::kThread), "thread"), kernel.balanced};
    for (const auto& [root, storage] : kernel.overwritable) same_memory_[storage] = root;
    const auto version = [&](bool equal_extents) {
      elements_.indexer().set_assume_equal(equal_extents);
      LoopNest nest(elements_, target_, share);
      kernel.parts.size() == 1 ? EmitStage(nest, *kernel.parts[0].stage, {}) : EmitRows(nest, kernel);
    };
    writer_.If(NothingIsStretched(kernel), [&] { version(true); }, [&] { version(false); });
    function_.name = library_.Add("kernel", writer_.Finish());
    return std::move(function_);
  }

 private:
  Expr Argument(ValueId value, bool by_pointer) {
    Expr& parameter = parameters_[{value, by_pointer}];
    if (parameter.valid()) return parameter;
    function_.arguments.push_back({value, by_pointer});
    const DType dtype = module_.type(value).dtype;
    return parameter =
               by_pointer ? writer_.Parameter(loops::Type::Pointer(dtype), "p") : writer_.Parameter({dtype}, "s");
  }

  // Parameters may not overlap, so a tensor and the one that overwrites it are one parameter.
  Expr Pointer(ValueId storage) override {
    return Argument(same_memory_.contains(storage) ? same_memory_[storage] : storage, true);
  }
  Expr Scalar(ValueId value) override { return Argument(value, false); }

  // Run-time extents that meet in a broadcast are nearly always equal, and then the loops can use whole vectors.
  Expr NothingIsStretched(const Kernel& kernel) {
    Expr equal = loops::True();
    for (const Kernel::Part& part : kernel.parts) {
      for (const OpId id : part.stage->ops) {
        if (module_.ops[id].kind != OpKind::kBroadcast) continue;
        for (const auto& [from, to] : elements_.indexer().OpenBroadcasts(module_.ops[id])) {
          equal = equal & loops::Equal(elements_.Number(from), elements_.Number(to));
        }
      }
    }
    return equal;
  }

  Index RowExtents(const Kernel::Part& part) {
    return Pick(elements_.indexer().Extents(part.stage->domain()), part.row_axes);
  }

  void EmitRows(LoopNest& nest, const Kernel& kernel) {
    const Index rows{Product(RowExtents(kernel.parts[0]))};
    nest.ForEach(rows, [&](const Index& row) {
      for (const auto& [value, size] : kernel.locals) {
        elements_.SetLocal(value, writer_.Array(module_.type(value).dtype, size, "row"), row[0] * size);
      }
      for (const Kernel::Part& part : kernel.parts) {
        EmitStage(nest, *part.stage, {part.row_axes, elements_.indexer().Delinearize(row[0], RowExtents(part))});
      }
    });
  }

  void EmitStage(LoopNest& nest, const Stage& stage, const Row& row) {
    elements_.BeginStage(stage);
    switch (stage.kind) {
      case Stage::Kind::kContract:
        return EmitContraction(nest, stage, row, library_);
      case Stage::Kind::kReduce:
        return EmitReduction(nest, stage, row);
      case Stage::Kind::kConcat:
        return EmitConcat(nest, stage);
      case Stage::Kind::kScan:
        return EmitScan(nest, stage);
      case Stage::Kind::kSort:
        return EmitSort(nest, stage);
      case Stage::Kind::kWrite:
        return EmitWrite(nest, stage);
      default:
        return EmitMap(nest, stage, row);
    }
  }

  const Module& module_;
  const Target& target_;
  Library& library_;
  loops::Writer writer_;
  Elements elements_;
  std::map<std::pair<ValueId, bool>, Expr> parameters_;
  std::map<ValueId, ValueId> same_memory_;
  KernelFunction function_;
};

}  // namespace

KernelFunction EmitKernel(const Stages& stages, const Kernel& kernel, const Target& target, Library& library) {
  return KernelWriter(stages, target, library).Write(kernel);
}

}  // namespace fgc::host
