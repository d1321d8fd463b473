#include "compiler/schedule/gpu/operands.h"

#include <algorithm>

#include "compiler/ir/core_ops.h"
#include "compiler/ir/core_types.h"
#include "compiler/schedule/attention_geometry.h"

namespace fgc::gpu {
namespace {

using enum OpKind;
using Position = const Polynomial&;

// Each operand is [lines, blocks] or [lines, blocks, terms].
std::vector<Operand> BlockScaledOperands(Indexer& indexer, const Op& op) {
  std::vector<Operand> operands;
  for (const ValueId value : op.operands) {
    const Index extents = indexer.Extents(value);
    const Index levels(extents.begin() + 1, extents.end());
    operands.push_back({value, {extents[0]}, levels, [&indexer, levels](Position, Position line, Position level) {
                          return Interleave({0}, {line}, indexer.Delinearize(level, levels));
                        }});
  }
  return operands;
}

Matrices OfContraction(const AccessFinder& finder, const Box& box) {
  const Op& op = *finder.module().definition(finder.stage().anchor);
  const LabelRoles roles = Roles(finder.module(), op);
  const auto count = [&](const Ints& axes) { return Product(Pick(box.extents, axes)); };
  const Index summed = finder.Summed();
  const MatrixIndex result = [finder, roles, box](Position batch, Position row, Position column) {
    Index index(box.extents.size());
    for (const auto& [axes, position] :
         {std::pair(roles.batch, batch), std::pair(roles.rows, row), std::pair(roles.columns, column)}) {
      const Index parts = finder.indexer().Delinearize(position, Pick(box.extents, axes));
      for (size_t i = 0; i < axes.size(); ++i) index[axes[i]] = parts[i];
    }
    return box.place(index);
  };
  Matrices matrices{count(roles.batch), count(roles.rows), count(roles.columns), Product(summed), result};
  if (ContractOp(op).is_block_scaled()) {
    matrices.operands = BlockScaledOperands(finder.indexer(), op);
    return matrices;
  }
  for (const int side : {0, 1}) {
    matrices.operands.push_back({op.operands[side], Pick(box.extents, side == 0 ? roles.rows : roles.columns), summed,
                                 [=](Position batch, Position line, Position level) {
                                   return finder.OperandIndex(
                                       side, side == 0 ? result(batch, line, 0) : result(batch, 0, line),
                                       finder.indexer().Delinearize(level, summed));
                                 }});
  }
  return matrices;
}

Matrices OfAttention(const AccessFinder& finder) {
  const Attention whole(finder);
  const auto in = [whole](Position batch) {
    Attention one = whole;
    one.batch = batch;
    return one;
  };
  const Polynomial& keys = whole.extents.back();
  return {whole.batches,
          whole.queries,
          whole.value_width,
          keys,
          [in](Position batch, Position query, Position along) { return in(batch).ResultAt(query, along); },
          {{whole.product.lhs,
            Pick(whole.extents, whole.query_axes),
            {whole.key_width},
            [in](Position batch, Position query, Position along) { return in(batch).QueryAt(query, along); }},
           {whole.product.rhs,
            {keys},
            {whole.key_width},
            [in](Position batch, Position key, Position along) { return in(batch).KeyAt(key, along); }},
           {whole.mixture.rhs, {whole.value_width}, {keys}, [in](Position batch, Position along, Position key) {
              return in(batch).ValueAt(key, along);
            }}}};
}

bool PadsWithZeros(const Module& module, const Op& op) {
  if (op.kind != kPad || module.values[PadOp(op).fill].kind != ValueInfo::Kind::kConstant) return false;
  return std::ranges::all_of(module.tensor(PadOp(op).fill)->bytes(), [](char byte) { return byte == 0; });
}

}  // namespace

Matrices FindMatrices(const AccessFinder& finder, const Box& box) {
  return finder.stage().kind == Stage::Kind::kAttention ? OfAttention(finder) : OfContraction(finder, box);
}

std::optional<DirectRead> FindDirectRead(const AccessFinder& finder, ValueId value, Index index, DType dtype) {
  const Module& module = finder.module();
  Indexer& indexer = finder.indexer();
  Index margins;
  while (!finder.stages().IsStored(value)) {
    const Op& op = *module.definition(value);
    if (IsView(op.kind) || PadsWithZeros(module, op)) {
      index = indexer.Through(op, index);
      if (op.kind == kPad) std::ranges::copy(indexer.Margins(value, index), std::back_inserter(margins));
    } else if (op.kind != kCast || module.type(op.operands[0]).dtype != dtype || !IsHalf(dtype)) {
      return std::nullopt;
    }
    value = op.operands[0];
  }
  if (module.type(value).dtype != dtype || index.empty()) return std::nullopt;
  return DirectRead{finder.stages().Storage(value), indexer.Offset(value, index), margins};
}

bool CanLoadAsynchronously(const AccessFinder& finder, const Kernel& kernel, const Matrices& matrices,
                           const Operand& operand, const OperandLoads& loads) {
  Indexer& indexer = finder.indexer();
  const int64_t bytes = loads.lanes * ByteSize(loads.dtype);
  const auto [groups, left_over] = Product(loads.along_depth ? operand.levels : operand.lines).Split(loads.lanes);
  if ((bytes != 4 && bytes != 8 && bytes != 16) || left_over != 0) return false;
  const Polynomial lane = indexer.Variable(loads.lanes);
  const Polynomial along = indexer.Variable(groups) * loads.lanes + lane;
  const Polynomial across = indexer.Variable(Product(loads.along_depth ? operand.lines : operand.levels));
  const Polynomial batch = indexer.Variable(matrices.batches);
  const std::optional<DirectRead> read = FindDirectRead(
      finder, operand.value,
      loads.along_depth ? operand.index(batch, across, along) : operand.index(batch, along, across), loads.dtype);
  if (!read || kernel.locals.contains(read->storage)) return false;
  if (loads.lanes == 1) return true;
  const auto varies = [&](const Polynomial& margin) { return indexer.DependsOn(margin, SymbolOf(lane)); };
  return indexer.Stride(read->offset, SymbolOf(lane)) == 1 && (read->offset - lane).Split(loads.lanes).second == 0 &&
         std::ranges::none_of(read->margins, varies);
}

}  // namespace fgc::gpu
