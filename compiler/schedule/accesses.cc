#include "compiler/schedule/accesses.h"

#include <algorithm>

#include "compiler/ir/core_ops.h"
#include "compiler/ir/core_types.h"

namespace fgc {

GatherParts SplitGatherIndex(const Module& module, const Op& gather, const Index& index) {
  const auto first = index.begin() + GatherOp(gather).axis;
  const auto last = first + module.type(GatherOp(gather).indices).rank();
  GatherParts parts{{index.begin(), first}, {first, last}};
  parts.table.emplace_back();
  parts.table.insert(parts.table.end(), last, index.end());
  return parts;
}

// Follows one element through the stage's inlined ops, down to the memory that it reads.
void AccessFinder::Visit(ValueId value, const Index& index, bool guarded, Accesses& found) const {
  if (std::ranges::count(found.values, std::pair(value, index)) > 0) return;
  found.values.emplace_back(value, index);
  if (value == stage_.anchor || value == stage_.product || module_.type(value).rank() == 0) return;
  if (value != stage_.root && stages_.IsStored(value)) {
    return found.memory.push_back({stages_.Storage(value), indexer_.Offset(value, index), guarded});
  }
  const Op& op = *module_.definition(value);
  found.has_transcendental |= IsTranscendental(op.kind);
  if (op.kind == OpKind::kGather) {
    auto [table, indices] = SplitGatherIndex(module_, op, index);
    const GatherOp gather(op);
    Visit(gather.indices, indices, guarded, found);
    table[gather.axis] =
        indexer_.Variable(indexer_.Extents(gather.table)[gather.axis], indexer_.Offset(gather.indices, indices));
    Visit(gather.table, table, guarded, found);
  } else if (IsView(op.kind) || op.kind == OpKind::kPad) {
    const Index inner = indexer_.Through(op, index);
    const Index margins = op.kind == OpKind::kPad ? indexer_.Margins(value, inner) : Index{};
    found.margins.insert(found.margins.end(), margins.begin(), margins.end());
    Visit(op.operands[0], inner, guarded || !margins.empty(), found);
  } else {
    for (const ValueId operand : op.operands) Visit(operand, index, guarded, found);
  }
}

Accesses AccessFinder::OfElement(ValueId value, const Index& index) const {
  Accesses found;
  Visit(value, index, false, found);
  return found;
}

Accesses AccessFinder::OfPoint(const Index& index, const Index& summed) const {
  Accesses found{{{stage_.root, indexer_.Offset(stage_.domain(), index)}}};
  Visit(stage_.root, RootIndex(index), false, found);
  if (!stage_.anchor.valid()) return found;
  const std::vector<ValueId>& operands = module_.definition(stage_.anchor)->operands;
  const bool walks = stages_.WalksOperands(*module_.definition(stage_.anchor));
  const auto add = [&](ValueId operand, const Index& place) {
    if (!walks) return Visit(operand, place, false, found);
    found.memory.push_back({module_.Viewed(operand), indexer_.ViewedOffset(operand, place)});
  };
  // Scales are indexed as their operand is, without its last axis.
  for (size_t i = 2; i < operands.size(); ++i) {
    Index block = OperandIndex(i + 1 == operands.size() ? 1 : 0, index, summed);
    block.pop_back();
    add(operands[i], block);
  }
  for (int i = 0; i < std::min<int64_t>(2, std::ssize(operands)); ++i) add(operands[i], OperandIndex(i, index, summed));
  return found;
}

Accesses AccessFinder::OfOperand(int operand, const Index& index, const Index& summed) const {
  return OfElement(module_.definition(stage_.anchor)->operands[operand], OperandIndex(operand, index, summed));
}

Index AccessFinder::Summed() const {
  if (!stage_.anchor.valid()) return {};
  const Op& op = *module_.definition(stage_.anchor);
  const Index extents = indexer_.Extents(op.operands[0]);
  if (op.kind == OpKind::kReduce) return Pick(extents, ReduceOp(op).axes);
  Ints summed = Roles(module_, op).summed;
  std::ranges::sort(summed);
  return Pick(extents, AxesOfLabels(ContractOp(op).lhs_labels, {summed}));
}

Index AccessFinder::RootIndex(const Index& index) const {
  return indexer_.Reindex(index, indexer_.Extents(stage_.domain()), indexer_.Extents(stage_.root));
}

Index AccessFinder::OperandIndex(int operand, const Index& index, const Index& summed) const {
  const Op& op = *module_.definition(stage_.anchor);
  Index all = index;
  all.insert(all.end(), summed.begin(), summed.end());
  if (op.kind == OpKind::kContract) {
    return Pick(all, operand == 0 ? ContractOp(op).lhs_labels : ContractOp(op).rhs_labels);
  }
  const Ints axes = ReduceOp(op).axes;
  return Pick(all, InversePermutation(AxesOfLabels(Axes(std::ssize(all)), {OtherAxes(std::ssize(all), axes), axes})));
}

}  // namespace fgc
