#include "compiler/schedule/widen_halves.h"

#include <algorithm>

#include "compiler/ir/core_ops.h"
#include "compiler/ir/rewriter.h"

namespace fgc {
namespace {

using enum OpKind;

bool OnlyMoves(const Op& op) {
  return IsIndexMap(op.kind) || op.kind == kSelect || op.kind == kMaterialize || op.kind == kUpdate ||
         (op.kind == kScatter && !ScatterOp(op).combiner);
}

class Widener : public Rewriter {
 public:
  using Rewriter::Rewriter;

 private:
  void WidenContraction(const Op& op) {
    const DType accumulator = ContractOp(op).accumulator;
    Values operands = LookupAll(op.operands);
    for (Value& operand : operands) operand = builder().Cast(operand, accumulator);
    const Type type = MapType(op.result());
    Bind(op.result(), builder().Cast(builder().Emit(op, operands, {accumulator, type.shape}), type.dtype));
  }

  void Rewrite(OpId id) override {
    const Op& op = source().ops[id];
    if (op.kind == kContract) {
      if (ContractOp(op).is_block_scaled()) return Rewriter::Rewrite(id);
      return WidenContraction(op);
    }
    const auto is_half = [&](ValueId value) { return IsHalf(source().type(value).dtype); };
    if (!IsTensorOp(op.kind) || OnlyMoves(op) ||
        (!is_half(op.result()) && std::ranges::none_of(op.operands, is_half))) {
      return Rewriter::Rewrite(id);
    }
    Builder& b = builder();
    Values operands = LookupAll(op.operands);
    for (Value& operand : operands) {
      if (IsHalf(operand.dtype())) operand = b.Cast(operand, DType::kF32);
    }
    Type wide = MapType(op.result());
    if (IsHalf(wide.dtype)) wide.dtype = DType::kF32;
    Bind(op.result(), b.Cast(b.Emit(op, operands, wide), source().type(op.result()).dtype));
  }
};

}  // namespace

Module WidenHalves(const Module& module) { return Widener(module).Run(); }

}  // namespace fgc
