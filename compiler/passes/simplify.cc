#include "compiler/passes/simplify.h"

#include <algorithm>
#include <set>
#include <span>
#include <utility>

#include "compiler/ir/core_ops.h"
#include "compiler/ir/rewriter.h"
#include "compiler/passes/carried_values.h"

namespace fgc {
namespace {

class Simplifier : public Rewriter {
 public:
  explicit Simplifier(const Module& module) : Rewriter(module), carried_(module) {}

 private:
  bool Keeps(ValueId value) override { return carried_.IsLive(value); }

  Value Lookup(ValueId value) override {
    const Dim same = carried_.Resolve(Dim(value));
    return same.is_static() ? builder().Index(same.size) : Rewriter::Lookup(same.value);
  }

  Type CarriedType(ValueId value) override {
    Type type = MapType(value);
    for (size_t axis = 0; axis < type.shape.size(); ++axis) {
      const ValueId extent = source().type(value).shape[axis].value;
      if (extent.valid() && carried_.IsRedundant(extent)) type.shape[axis] = Builder::AsDim(Lookup(extent));
    }
    return type;
  }

  // A block need only start at the first op that can leave it. One that is left only at its end is just its ops.
  void ShrinkBlock(OpId id) {
    const Op& op = source().ops[id];
    const std::span<const OpId> ops = source().regions[op.regions[0]].ops;
    const auto past_exit = std::ranges::find_if(ops, [&](OpId inner) { return carried_.FollowsExit(inner, id); });
    const size_t before = carried_.ExitCount(id) > 0 ? past_exit - ops.begin() - 1 : 0;
    RewriteOps(ops.first(before));
    const Op& next = source().ops[ops[before]];
    if (next.kind != OpKind::kExit || next.target != id) return CopyAsBlock(id, 0, before);
    for (size_t i = 0; i < op.results.size(); ++i) {
      if (Keeps(op.results[i])) Bind(op.results[i], Lookup(next.operands[i]));
    }
  }

  void ShrinkRecord(const Op& op) {
    const bool packs = op.kind == OpKind::kPack;
    std::vector<ValueId> fields;
    for (size_t i = 0; const ValueId field : packs ? op.operands : op.results) {
      if (carried_.IsFieldLive(op, i++)) fields.push_back(field);
    }
    if (packs) return Bind(op.result(), builder().Pack(RecordLayout(op), LookupAll(fields)));
    BindAll(fields, builder().Unpack(RecordLayout(op), Lookup(UnpackOp(op).record), CarriedTypes(fields)));
  }

  // A check cannot fail after another of the same condition in its region.
  void Rewrite(OpId id) override {
    const Op& op = source().ops[id];
    if (op.kind == OpKind::kCheck) {
      const Value condition = Lookup(CheckOp(op).condition);
      if (condition.splat() || checked_.emplace(builder().region(), condition.id()).second) Rewriter::Rewrite(id);
    } else {
      SimplifyOp(id);
    }
  }

  void SimplifyOp(OpId id) {
    const Op& op = source().ops[id];
    const bool on_records = op.kind == OpKind::kPack || op.kind == OpKind::kUnpack;
    const bool pure = IsTensorOp(op.kind) || on_records || IsWholeCollective(op);
    if (pure && std::ranges::none_of(op.results, [&](ValueId result) { return Keeps(result); })) return;
    if (on_records) return ShrinkRecord(op);
    if (op.kind == OpKind::kBlock) return ShrinkBlock(id);
    if (op.kind == OpKind::kSwitch) {
      if (const std::optional<double> arm = Lookup(SwitchOp(op).selector).splat()) {
        // An index out of range never gets here at run time, because a check fails first.
        return CopyAsBlock(id, static_cast<int>(std::clamp(*arm, 0.0, static_cast<double>(op.regions.size() - 1))));
      }
    }
    Rewriter::Rewrite(id);
  }

  CarriedValues carried_;
  std::set<std::pair<RegionId, ValueId>> checked_;
};

}  // namespace

Module Simplify(const Module& module) {
  // One round exposes work for the next. Real models settle in three, and stopping early is harmless.
  constexpr int kMostRounds = 6;
  Module simpler = Simplifier(module).Run();
  for (int round = 1, before = module.ops.size(); round < kMostRounds && simpler.ops.size() != before; ++round) {
    before = simpler.ops.size();
    simpler = Simplifier(simpler).Run();
  }
  return simpler;
}

}  // namespace fgc
