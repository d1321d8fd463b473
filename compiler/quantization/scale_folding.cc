#include "compiler/quantization/scale_folding.h"

#include <map>

#include "compiler/ir/core_ops.h"
#include "compiler/ir/rewriter.h"
#include "compiler/ir/uses.h"
#include "compiler/math/arrays.h"
#include "compiler/schedule/weight_folding.h"

namespace fgc::quantization {
namespace {

using enum OpKind;

// `base * scale + shift`, with a scale and a shift for each element of the last axis.
struct Affine {
  Value base;
  Value scale;
  Value shift;  // Perhaps none.
};

class ScaleFolder : public Rewriter {
 public:
  explicit ScaleFolder(const Module& module)
      : Rewriter(module), precomputable_(FindPrecomputable(module)), uses_(CountUses(module)) {}

 private:
  // Whether it gives a layer's sums or stored codes. The model's own integers are exact, and must stay so.
  bool IsApproximate(const Op& op) const {
    const Op* maker = op.kind == kCast ? source().definition(source().Viewed(op.operands[0])) : &op;
    return maker != nullptr && (maker->kind == kConvolution || maker->kind == kContract || maker->kind == kMaterialize);
  }

  bool StartsChain(const Op& op) const {
    const Type& type = source().type(op.result());
    return IsApproximate(op) && !precomputable_[op.result().index] && type.dtype == DType::kF32 && type.rank() > 1 &&
           type.shape.back().is_static();
  }

  // The vector that the value repeats along its last axis, or nothing.
  Value ByChannel(ValueId value) {
    const Op* op = source().definition(value);
    if (op == nullptr || op->kind != kBroadcast || !precomputable_[op->operands[0].index]) return {};
    const Type& type = source().type(value);
    const Ints axes = BroadcastOp(*op).axes;
    if (!axes.empty() && axes != Ints{type.rank() - 1}) return {};
    return builder().Broadcast(Lookup(op->operands[0]), {type.shape.back()}, Axes(std::ssize(axes)));
  }

  // The chain of the op's first operand, with the op added to it.
  std::optional<Affine> Extend(const Op& op) {
    const auto found = op.operands.empty() ? chains_.end() : chains_.find(op.operands[0]);
    if (found == chains_.end() || uses_[op.operands[0].index] > 1) return std::nullopt;
    const auto& [base, scale, shift] = found->second;
    if (op.kind == kReshape) {
      const Shape shape = MapType(op.result()).shape;
      if (shape.empty() || shape.back() != base.dim(-1)) return std::nullopt;
      return Affine{Reshape(base, shape), scale, shift};
    }
    const Value other = IsPolynomial(op.kind) || op.kind == kDiv ? ByChannel(op.operands[1]) : Value();
    if (!other.valid()) return std::nullopt;
    if (op.kind == kAdd || op.kind == kSub) {
      const Value term = op.kind == kAdd ? other : -other;
      return Affine{base, scale, shift.valid() ? shift + term : term};
    }
    return Affine{base, Binary(op.kind, scale, other), shift.valid() ? Binary(op.kind, shift, other) : shift};
  }

  void Rewrite(OpId id) override {
    const Op& op = source().ops[id];
    if (const std::optional<Affine> chain = IsTensorOp(op.kind) ? Extend(op) : std::nullopt) {
      const auto spread = [&](Value vector) { return Along(vector, chain->base.shape(), chain->base.rank() - 1); };
      const Value scaled = chain->base * spread(chain->scale);
      chains_[op.result()] = *chain;
      return Bind(op.result(), chain->shift.valid() ? scaled + spread(chain->shift) : scaled);
    }
    Rewriter::Rewrite(id);
    if (!IsTensorOp(op.kind) || !StartsChain(op)) return;
    const Value base = Lookup(op.result());
    chains_[op.result()] = {base, builder().Full(DType::kF32, {base.dim(-1)}, 1)};
  }

  std::vector<bool> precomputable_;
  std::vector<int> uses_;
  std::map<ValueId, Affine> chains_;
};

}  // namespace

Module FoldScales(const Module& module) { return ScaleFolder(module).Run(); }

}  // namespace fgc::quantization
