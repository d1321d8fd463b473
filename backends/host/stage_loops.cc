#include "backends/host/stage_loops.h"

#include <string>

#include "compiler/eval/evaluate.h"
#include "compiler/ir/core_ops.h"

namespace fgc::host {
namespace {

class CopyWriter {
 public:
  // A combiner joins each element with what is there already.
  CopyWriter(const LoopNest& nest, const CopyNest& loops, std::optional<OpKind> combiner = std::nullopt)
      : nest_(nest), elements_(nest.elements()), writer_(elements_.writer()), loops_(loops), combiner_(combiner) {}

  void Write(const CopySchedule& schedule) const {
    if (loops_.is_empty()) return;
    if (schedule.interleaves) return WriteInterleaving(schedule);
    const ScheduledLoop inner = SelectInnerLoop(loops_.inner_loops, schedule.loops.inner);
    if (schedule.transposed_axis) return WriteTransposing(inner, schedule);
    nest_.ForOuter(std::span(loops_.extents).first(inner.first_axis), schedule.loops.shared_axes,
                   [&](const Index& outer) {
                     const Index index = CompleteIndex(outer, loops_.extents, inner, elements_.indexer());
                     nest_.ForInner(inner, [&] { Store(index, Get(index)); });
                   });
  }

 private:
  Expr Get(const Index& rest) const { return elements_.Get(loops_.copy.value, loops_.row.With(rest)); }
  void Store(const Index& rest, const Expr& element) const {
    elements_.Store(loops_.finder.stage().root, loops_.copy.destination(loops_.row.With(rest)), element, combiner_);
  }

  void WriteInterleaving(const CopySchedule& schedule) const {
    const Polynomial& count = loops_.extents.end()[-2];
    const ScheduledLoop pairs{{0, count, elements_.indexer().Variable(count), true}, {.vectorised = true}};
    nest_.ForOuter(
        std::span(loops_.extents).first(loops_.extents.size() - 2), schedule.loops.shared_axes,
        [&](const Index& outer) {
          nest_.ForInner(pairs, [&] {
            const auto index = [&](int64_t which) {
              return Interleave(Axes(std::ssize(outer)), outer, {pairs.variable, which});
            };
            const Expr words =
                loops::Call("fgc_interleave", loops::Type::Vector(DType::kI32), {Get(index(0)), Get(index(1))});
            const Expr to =
                elements_.AddressOf(loops_.finder.stage().root, loops_.copy.destination(loops_.row.With(index(0))));
            writer_.Assign(loops::LoadVector(loops::PointerTo(to, DType::kI32), elements_.lanes()->count), words);
          });
        });
  }

  // Reads a square of vectors along the transposed axis, turns it in registers, and stores it along the inner loop.
  void WriteTransposing(ScheduledLoop written, const CopySchedule& schedule) const {
    const auto axis = static_cast<int64_t>(*schedule.transposed_axis);
    const Polynomial& height = loops_.extents[axis];
    const ScheduledLoop read{{0, height, elements_.indexer().Variable(height), true}, {.vectorised = true}};
    written.can_vectorise = true;  // It only stores what the square holds.
    const Index others = Pick(loops_.extents, OtherAxes(static_cast<int64_t>(written.first_axis), {axis}));
    nest_.ForOuter(others, schedule.loops.shared_axes, [&](const Index& outer) {
      const Index index =
          CompleteIndex(Interleave({axis}, {read.variable}, outer), loops_.extents, written, elements_.indexer());
      nest_.ForInner(read, [&] {
        const Elements::Lanes down = *elements_.lanes();
        nest_.ForInner(written, [&] {
          const Elements::Lanes across = *elements_.lanes();
          const Expr square = writer_.Array(DType::kF32, nest_.lanes() * nest_.lanes(), "square");
          ForEachVector(square, down, across, [&](const Expr& vector) { writer_.Assign(vector, ToLanes(Get(index))); });
          writer_.Do("fgc_transpose", {square});
          ForEachVector(square, across, down, [&](const Expr& vector) { Store(index, FromLanes(vector)); });
        });
      });
    });
  }

  // The square holds halves as their bits, so that none changes on the way.
  Expr ToLanes(const Expr& x) const {
    return IsHalf(x.type().dtype)
               ? loops::Call("fgc_halves_in_lanes", loops::Type::Vector(DType::kF32), {loops::Splat(x)})
               : x;
  }
  Expr FromLanes(const Expr& x) const {
    const DType dtype = loops_.finder.module().type(loops_.copy.value).dtype;
    return IsHalf(dtype) ? loops::Call("fgc_halves_from_lanes", loops::Type::Vector(dtype), {x}) : x;
  }

  // The square has a vector for each of the lanes `over`, and each vector holds the lanes `along`.
  void ForEachVector(const Expr& square, const Elements::Lanes& along, const Elements::Lanes& over,
                     absl::FunctionRef<void(const Expr&)> body) const {
    const Polynomial variable = Polynomial::Of(over.variable);
    const Expr first = elements_.Number(variable);
    elements_.set_lanes(along);
    const auto iterate = [&](const Expr& at) {
      elements_.Bind(variable, first + at);
      body(loops::LoadVector(loops::Address(square, at * nest_.lanes()), nest_.lanes()));
    };
    writer_.For(0, over.count, 1, iterate, static_cast<int>(over.count.number().value_or(0)));
    elements_.Bind(variable, first);
  }

  const LoopNest& nest_;
  Elements& elements_;
  loops::Writer& writer_;
  const CopyNest& loops_;
  std::optional<OpKind> combiner_;
};

void EmitScatter(const LoopNest& nest, const Op& op, const CopySchedule& schedule) {
  Elements& elements = nest.elements();
  const AccessFinder finder = elements.finder();
  const ScatterOp scatter(op);
  const Index extents = elements.indexer().Extents(op.result());
  const Index table = elements.indexer().Extents(scatter.indices);
  nest.ForEach(std::span(table).first(1), [&](const Index& number) {
    Index place;
    for (int64_t axis = 0; axis < *table[1].constant(); ++axis) {
      place.push_back(
          elements.Bound(extents[axis], elements.GetClamped(scatter.indices, {number[0], axis}, extents[axis])));
    }
    const Row row{{0}, number};
    CopyWriter(nest, {finder, ScatterCopy(finder, place), row}, scatter.combiner).Write(schedule);
  });
}

void EmitScan(const LoopNest& nest, const Op& op, const RowwiseSchedule& schedule) {
  Elements& elements = nest.elements();
  loops::Writer& writer = elements.writer();
  const ScanOp scan(op);
  const DType dtype = elements.stages().module().type(op.result()).dtype;
  const DType wide = ScanAccumulator(dtype);
  const Index extents = elements.indexer().Extents(op.result());
  nest.ForOuter(std::span(extents).first(extents.size() - 1), schedule.shared_axes, [&](const Index& row) {
    const Expr total = writer.Variable(loops::Constant(ReductionIdentity(scan.combiner, wide)), "total");
    writer.For(0, elements.Number(extents.back()), 1, [&](const Expr& at) {
      const Index index = Interleave(Axes(std::ssize(row)), row, {elements.Bound(extents.back(), at)});
      writer.Assign(total, loops::Apply(scan.combiner, {total, loops::Cast(elements.Get(scan.input, index), wide)}));
      elements.Store(op.result(), elements.indexer().Offset(op.result(), index), loops::Cast(total, dtype));
    });
  });
}

void EmitSort(const LoopNest& nest, const Op& op, const RowwiseSchedule& schedule) {
  Elements& elements = nest.elements();
  const SortOp sort(op);
  const Index extents = elements.indexer().Extents(sort.input);
  const Polynomial count = elements.indexer().Extents(op.result()).back();
  const Index rows{Product(std::span(extents).first(extents.size() - 1))};
  nest.ForOuter(rows, schedule.shared_axes, [&](const Index& row) {
    elements.writer().Do("fgc_sort_" + std::string(Name(elements.stages().module().type(sort.input).dtype)),
                         {elements.AddressOf(elements.stages().Storage(sort.input), row[0] * extents.back()),
                          elements.Number(extents.back()), int64_t{sort.descending},
                          elements.AddressOf(op.result(), row[0] * count), elements.Number(count)});
  });
}

}  // namespace

void EmitCopies(const LoopNest& nest, const Row& row, const std::vector<CopySchedule>& schedules) {
  const AccessFinder finder = nest.elements().finder();
  const Op& op = *finder.module().definition(finder.stage().root);
  if (op.kind == OpKind::kScatter) return EmitScatter(nest, op, schedules[0]);
  ForEachCopy(finder, [&](const ElementCopy& copy, size_t position) {
    CopyWriter(nest, {finder, copy, row}).Write(schedules[position]);
  });
}

void EmitRowwise(const LoopNest& nest, const RowwiseSchedule& schedule) {
  const AccessFinder finder = nest.elements().finder();
  const Op& op = *finder.module().definition(finder.stage().root);
  if (op.kind == OpKind::kScan) return EmitScan(nest, op, schedule);
  EmitSort(nest, op, schedule);
}

}  // namespace fgc::host
