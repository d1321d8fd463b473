#include "compiler/schedule/table_sharing.h"

#include <map>
#include <ranges>
#include <vector>

#include "compiler/ir/core_ops.h"
#include "compiler/ir/rewriter.h"
#include "compiler/schedule/weight_folding.h"

namespace fgc {
namespace {

using enum OpKind;

class TableSharer : public Rewriter {
 public:
  explicit TableSharer(const Module& module) : Rewriter(module), precomputable_(FindPrecomputable(module)) {
    for (const Op& op : module.ops) {
      if (op.kind != kContract || !ContractOp(op).panels) continue;
      const Op* step = module.definition(module.Viewed(ContractOp(op).rhs));
      if (!precomputable_[step->result().index]) continue;
      std::vector<const Op*> steps;
      do {
        steps.push_back(step);
        packings_.try_emplace(step->operands[0], steps);
        step = module.definition(step->operands[0]);
      } while (step != nullptr && (step->kind == kReshape || step->kind == kTranspose || step->kind == kPad));
    }
  }

 private:
  // A smaller table stays in cache, where rows whose elements lie together are quicker to read.
  static constexpr int64_t kLarge = 1 << 20;  // Elements.

  void Rewrite(OpId id) override {
    const Op& op = source().ops[id];
    const auto packing = op.kind == kGather ? packings_.find(GatherOp(op).table) : packings_.end();
    if (packing == packings_.end() || precomputable_[op.result().index] ||
        StaticSize(source().type(packing->first).shape) < kLarge) {
      return Rewriter::Rewrite(id);
    }
    // The builder makes the matmul use this copy when it comes to it.
    Builder& b = builder();
    Value table = Lookup(packing->first);
    for (const Op* step : packing->second | std::views::reverse) {
      Values operands = LookupAll(std::span(step->operands).subspan(1));
      operands.insert(operands.begin(), table);
      table = b.Emit(*step, operands, source().type(step->result()));
    }
    for (const Op* step : packing->second) table = Undo(*step, table);
    Bind(op.result(), b.Materialize(b.Gather(table, Lookup(GatherOp(op).indices), GatherOp(op).axis)));
  }

  Value Undo(const Op& step, Value x) {
    const Shape& before = source().type(step.operands[0]).shape;
    if (step.kind == kTranspose) return builder().Transpose(x, InversePermutation(TransposeOp(step).order));
    if (step.kind == kPad) return builder().Slice(x, LookupAll(PadOp(step).before), before, Ints(x.rank(), 1));
    return builder().Reshape(x, before);
  }

  std::vector<bool> precomputable_;
  std::map<ValueId, std::vector<const Op*>> packings_;  // For a weight, the ops that pack it, last first.
};

}  // namespace

Module ShareTables(const Module& module) { return TableSharer(module).Run(); }

}  // namespace fgc
