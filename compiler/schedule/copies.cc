#include "compiler/schedule/copies.h"

#include <utility>

#include "compiler/ir/core_ops.h"

namespace fgc {

size_t CountCopies(const Module& module, const Stage& stage) {
  return stage.kind == Stage::Kind::kConcat ? ConcatOp(*module.definition(stage.root)).parts.size() : 1;
}

void ForEachCopy(const AccessFinder& finder, absl::FunctionRef<void(const ElementCopy&, size_t)> visit) {
  Indexer& indexer = finder.indexer();
  const ValueId root = finder.stage().root;
  const Op& op = *finder.module().definition(root);
  if (op.kind == OpKind::kConcat) {
    const ConcatOp concat(op);
    Polynomial start = 0;
    const auto destination = [&](Index index) {
      index[concat.axis] = index[concat.axis] + start;
      return indexer.Offset(root, index);
    };
    for (size_t position = 0; position < concat.parts.size(); ++position) {
      visit({concat.parts[position], destination}, position);
      start = start + indexer.Extents(concat.parts[position])[concat.axis];
    }
  } else if (op.kind == OpKind::kUpdate) {
    const UpdateOp update(op);
    const auto destination = [&](Index index) {
      for (size_t axis = 0; axis < index.size(); ++axis) {
        index[axis] = index[axis] + indexer.Of(Dim(update.starts[axis]));
      }
      return indexer.Offset(root, index);
    };
    visit({update.patch, destination}, 0);
  } else {
    visit({root, [&](const Index& index) { return indexer.Offset(root, index); }}, 0);
  }
}

ElementCopy ScatterCopy(const AccessFinder& finder, const Index& place) {
  const ValueId root = finder.stage().root;
  const auto destination = [&indexer = finder.indexer(), root, place](const Index& index) {
    return indexer.Offset(root, Interleave(Axes(std::ssize(place)), place, {index.begin() + 1, index.end()}));
  };
  return {ScatterOp(*finder.module().definition(root)).rows, destination};
}

ElementCopy PeelReshapes(const AccessFinder& finder, ElementCopy copy) {
  while (copy.value == finder.stage().root || !finder.stages().IsStored(copy.value)) {
    const Op& op = *finder.module().definition(copy.value);
    if (op.kind != OpKind::kReshape && op.kind != OpKind::kMaterialize) break;
    const ValueId source = op.operands[0];
    const auto destination = [&indexer = finder.indexer(), source, outer = copy](const Index& index) {
      return outer.destination(indexer.Reindex(index, indexer.Extents(source), indexer.Extents(outer.value)));
    };
    copy = {source, destination};
  }
  return copy;
}

}  // namespace fgc
