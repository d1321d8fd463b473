#include "compiler/passes/finite_checks.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "compiler/ir/rewriter.h"
#include "compiler/math/mathematics.h"
#include "compiler/passes/boundaries.h"

namespace fgc {
namespace {

using enum OpKind;

class LossChecker : public Rewriter {
 public:
  explicit LossChecker(const Module& module)
      : Rewriter(module), loss_(module.ops[module.body(Module::kEntry).ops.back()].operands[0]) {
    const auto only_passes_on = [&](const Op* op) {
      return op != nullptr && (op->kind == kReshape || op->kind == kMaterialize || op->kind == kCast) &&
             IsFloat(module.type(op->operands[0]).dtype);
    };
    while (only_passes_on(module.definition(loss_))) loss_ = module.definition(loss_)->operands[0];
  }

 private:
  void Rewrite(OpId id) override {
    Rewriter::Rewrite(id);
    if (id == source().values[loss_].op) {
      builder().Check(All(IsFiniteFloat(Lookup(loss_))), Code::kNotFinite, "the loss itself overflowed");
    }
  }

  ValueId loss_;
};

bool HoldsInfinity(const Tensor& tensor) {
  for (int64_t i = 0, size = IsFloat(tensor.dtype()) && !tensor.elided() ? tensor.size() : 0; i < size; ++i) {
    if (std::isinf(tensor.Real(i))) return true;
  }
  return false;
}

class LayerChecker : public Rewriter {
 public:
  explicit LayerChecker(const Module& module)
      : Rewriter(module), results_(FindPrimitiveResults(module)), masks_(module.values.size()) {
    for (const ValueId value : module.values.ids()) {
      masks_[value.index] = module.tensor(value) != nullptr && HoldsInfinity(*module.tensor(value));
    }
  }

 private:
  void Rewrite(OpId id) override {
    Rewriter::Rewrite(id);
    const Op& op = source().ops[id];
    if (!IsTensorOp(op.kind)) return;
    const bool keeps_infinities =
        IsIndexMap(op.kind) || (IsElementwise(op.kind) && !IsTranscendental(op.kind) && !IsComparison(op.kind));
    const bool masked = std::ranges::any_of(op.operands, [&](ValueId operand) { return masks_[operand.index]; });
    masks_[op.result().index] = masked && keeps_infinities;
    const Origin origin = source().origin(op);
    if (!results_[op.result().index] || origin.primitive.empty()) return;
    const std::string layer = absl::StrReplaceAll(origin.Layer(), {{"$", "$$"}});
    const std::string subject =
        layer.empty() ? origin.primitive : absl::StrCat("`", layer, "` (", origin.primitive, ")");
    const Value y = Lookup(op.result());
    builder().Check(All(!IsNan(y)), Code::kNotFinite, subject + " was the first to give a NaN");
    if (!masked) {
      builder().Check(All(IsFiniteFloat(y)), Code::kNotFinite, subject + " was the first to give an infinity");
    }
  }

  std::vector<bool> results_;
  // By value: whether it may hold an infinity that a constant gave it on purpose.
  std::vector<bool> masks_;
};

}  // namespace

Module RequireFiniteLoss(const Module& module) { return LossChecker(module).Run(); }
Module RequireFiniteLayers(const Module& module) { return LayerChecker(module).Run(); }

}  // namespace fgc
