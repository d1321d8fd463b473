#include "compiler/schedule/gpu/library.h"

#include <algorithm>

namespace fgc::gpu {
namespace {

// `index` is a variable for each of the batch, the rows and the columns, which have these extents.
std::optional<StridedMatrices> AsStrided(Indexer& indexer, ValueId storage, Polynomial start, const Index& index,
                                         const Index& extents) {
  Index strides;
  for (const Polynomial& variable : index) {
    strides.push_back(variable == 0 ? 0 : indexer.Stride(start, SymbolOf(variable)).value_or(-1));
    start = start - strides.back() * variable;
  }
  const auto is_fixed = [&](const Polynomial& part) {
    const auto moves_it = [&](const Polynomial& variable) {
      return variable != 0 && indexer.DependsOn(part, SymbolOf(variable));
    };
    return std::ranges::none_of(index, moves_it) && indexer.IsNatural(part);
  };
  // Tensor cores want their operands aligned.
  constexpr int64_t kAlignment = 8;
  if (!is_fixed(start) || start.Split(kAlignment).second != 0 || !std::ranges::all_of(strides, is_fixed)) {
    return std::nullopt;
  }
  for (const int along : {2, 1}) {
    const Polynomial& line_stride = strides[3 - along];
    if (strides[along] == 1 && indexer.IsNatural(line_stride - extents[along])) {
      return StridedMatrices{storage, start, strides[0], line_stride, along == 1};
    }
  }
  return std::nullopt;
}

bool OnlyRounds(const Module& module, const Stage& stage, DType operands) {
  for (ValueId value = stage.root; value != stage.anchor; value = module.definition(value)->operands[0]) {
    const OpKind kind = module.definition(value)->kind;
    const bool rounds = kind == OpKind::kCast && IsHalf(operands) && module.type(value).dtype == operands;
    if (!rounds && kind != OpKind::kReshape && kind != OpKind::kMaterialize) return false;
  }
  return true;
}

}  // namespace

std::optional<LibraryCall> FindLibraryCall(const Stages& stages, const Stage& stage, Indexer& indexer) {
  if (stage.kind != Stage::Kind::kContract) return std::nullopt;
  indexer.set_assume_equal(false);
  const AccessFinder finder(stages, stage, indexer);
  LibraryCall call{FindMatrices(finder, {indexer.Extents(stage.anchor)})};
  const Matrices& matrices = call.matrices;
  if (matrices.operands.size() != 2) return std::nullopt;
  const Index extents{matrices.batches, matrices.rows, matrices.columns, matrices.depth};
  const Index all = indexer.Variables(extents);
  const DType dtype = stages.module().type(matrices.operands[0].value).dtype;
  for (const int side : {0, 1}) {
    const Operand& operand = matrices.operands[side];
    const std::optional<DirectRead> read =
        FindDirectRead(finder, operand.value, operand.index(all[0], all[1 + side], all[3]), dtype);
    if (!read || !read->margins.empty()) return std::nullopt;
    const Ints axes = side == 0 ? Ints{0, 1, 3} : Ints{0, 3, 2};
    const auto strided = AsStrided(indexer, read->storage, read->offset, Pick(all, axes), Pick(extents, axes));
    if (!strided) return std::nullopt;
    call.operands[side] = *strided;
  }
  if (OnlyRounds(stages.module(), stage, dtype)) {
    const Polynomial offset = indexer.Offset(stage.anchor, matrices.index(all[0], all[1], all[2]));
    call.root = AsStrided(indexer, stage.root, offset, Pick(all, Axes(3)), Pick(extents, Axes(3)));
    if (call.root && call.root->by_columns) call.root.reset();
  }
  return call;
}

}  // namespace fgc::gpu
