#include "backends/host/stage_loops.h"

#include <algorithm>
#include <vector>

#include "backends/host/transposing.h"
#include "compiler/eval/evaluate.h"
#include "compiler/ir/core_ops.h"

namespace fgc::host {
namespace {

using enum OpKind;

// Copies every element of `value` to the place in the stage's root that `place` gives.
void EmitCopy(LoopNest& nest, const Stage& stage, ValueId value, const Row& row,
              absl::FunctionRef<Polynomial(const Index&)> place, std::optional<OpKind> combiner = std::nullopt) {
  Elements& elements = nest.elements();
  Indexer& indexer = elements.indexer();
  // Looping over the axes that a reshape merged needs no division to find them again.
  const Op* op =
      elements.stages().IsStored(value) && value != stage.root ? nullptr : elements.stages().module().definition(value);
  if (op != nullptr && (op->kind == kReshape || op->kind == kMaterialize) && row.axes.empty() && !combiner) {
    const ValueId source = op->operands[0];
    return EmitCopy(nest, stage, source, row, [&](const Index& index) {
      return place(indexer.Reindex(index, indexer.Extents(source), indexer.Extents(value)));
    });
  }
  AccessFinder finder(elements.stages(), stage, indexer);
  const Index all = indexer.Extents(value);
  if (Product(all) == 0) return;
  const Index extents = Pick(all, OtherAxes(std::ssize(all), row.axes));
  const auto probe = [&](const Index& rest) {
    const Index index = Interleave(row.axes, row.index, rest);
    Accesses accesses = finder.OfElement(value, index);
    accesses.memory.insert(accesses.memory.begin(), {stage.root, place(index)});
    return accesses;
  };
  const InnerLoop inner = nest.PlanInner(extents, true, probe);
  const auto get = [&](const Index& rest) { return elements.Get(value, Interleave(row.axes, row.index, rest)); };
  const auto store = [&](const Index& rest, Expr element) {
    elements.Store(stage.root, place(Interleave(row.axes, row.index, rest)), std::move(element), combiner);
  };
  const bool is_float = elements.stages().module().type(value).dtype == DType::kF32;
  if (const std::optional<size_t> axis = is_float ? FindAxisToTranspose(nest, extents, inner, probe) : std::nullopt) {
    return EmitTransposing(nest, extents, inner, *axis, get, store);
  }
  nest.ForOuter(extents, inner, [&](const Index& outer) {
    const Index index = nest.Complete(outer, extents, inner);
    nest.ForInner(inner, [&] { store(index, get(index)); });
  });
}

}  // namespace

void StoreRoot(Elements& elements, const Stage& stage, const Index& index) {
  const AccessFinder finder(elements.stages(), stage, elements.indexer());
  Expr value = elements.Get(stage.root, finder.RootIndex(index));
  elements.Store(stage.root, elements.indexer().Offset(stage.domain(), index), std::move(value));
}

void EmitMap(LoopNest& nest, const Stage& stage, const Row& row) {
  EmitCopy(nest, stage, stage.root, row,
           [&](const Index& index) { return nest.elements().indexer().Offset(stage.root, index); });
}

void EmitConcat(LoopNest& nest, const Stage& stage) {
  Indexer& indexer = nest.elements().indexer();
  const Op& op = *nest.elements().stages().module().definition(stage.root);
  const int64_t axis = ConcatOp(op).axis;
  Polynomial start = 0;
  for (const ValueId part : op.operands) {
    LoopNest loops = nest;  // Each part is divided between threads.
    EmitCopy(loops, stage, part, {}, [&](Index index) {
      index[axis] = index[axis] + start;
      return indexer.Offset(stage.root, index);
    });
    start = start + indexer.Extents(part)[axis];
  }
}

void EmitScan(LoopNest& nest, const Stage& stage) {
  Elements& elements = nest.elements();
  loops::Writer& writer = elements.writer();
  const Op& op = *elements.stages().module().definition(stage.root);
  const DType dtype = elements.stages().module().type(stage.root).dtype;
  const DType wide = IsFloat(dtype) ? DType::kF64 : dtype;  // A long running sum would lose its last terms.
  const Index extents = elements.indexer().Extents(stage.root);
  nest.ForEach(std::span(extents).first(extents.size() - 1), [&](const Index& row) {
    const Expr total = writer.Variable(loops::Constant(ReductionIdentity(ScanOp(op).combiner, wide)), "total");
    writer.For(0, elements.Number(extents.back()), 1, [&](const Expr& at) {
      const Index index = Interleave(Axes(std::ssize(row)), row, {elements.Bound(extents.back(), at)});
      writer.Assign(total,
                    loops::Apply(ScanOp(op).combiner, {total, loops::Cast(elements.Get(op.operands[0], index), wide)}));
      elements.Store(stage.root, elements.indexer().Offset(stage.root, index), loops::Cast(total, dtype));
    });
  });
}

void EmitSort(LoopNest& nest, const Stage& stage) {
  Elements& elements = nest.elements();
  const Op& op = *elements.stages().module().definition(stage.root);
  const ValueId keys = op.operands[0];
  const Index extents = elements.indexer().Extents(keys);
  const Polynomial count = elements.indexer().Extents(stage.root).back();
  const Index rows{Product(std::span(extents).first(extents.size() - 1))};
  nest.ForEach(rows, [&](const Index& row) {
    elements.writer().Do(
        "fgc_sort_" + std::string(Name(elements.stages().module().type(keys).dtype)),
        {elements.AddressOf(elements.stages().Storage(keys), row[0] * extents.back()), elements.Number(extents.back()),
         int64_t{SortOp(op).descending}, elements.AddressOf(stage.root, row[0] * count), elements.Number(count)});
  });
}

void EmitWrite(LoopNest& nest, const Stage& stage) {
  Elements& elements = nest.elements();
  Indexer& indexer = elements.indexer();
  const Op& op = *elements.stages().module().definition(stage.root);
  if (op.kind == kUpdate) {
    return EmitCopy(nest, stage, UpdateOp(op).patch, {}, [&](Index index) {
      for (size_t axis = 0; axis < index.size(); ++axis) {
        index[axis] = index[axis] + indexer.Of(Dim(UpdateOp(op).starts[axis]));
      }
      return indexer.Offset(stage.root, index);
    });
  }
  const Index extents = indexer.Extents(stage.root);
  const Index table = indexer.Extents(ScatterOp(op).indices);
  nest.ForEach(std::span(table).first(1), [&](const Index& row) {
    Index place;
    for (int64_t axis = 0; axis < *table[1].constant(); ++axis) {
      place.push_back(
          elements.Bound(extents[axis], elements.GetClamped(ScatterOp(op).indices, {row[0], axis}, extents[axis])));
    }
    const auto offset = [&](const Index& index) {
      return indexer.Offset(stage.root, Interleave(Axes(std::ssize(place)), place, {index.begin() + 1, index.end()}));
    };
    EmitCopy(nest, stage, ScatterOp(op).rows, {{0}, row}, offset, ScatterOp(op).combiner);
  });
}

}  // namespace fgc::host
