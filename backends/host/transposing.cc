#include "backends/host/transposing.h"

#include <algorithm>
#include <span>

namespace fgc::host {

std::optional<size_t> FindAxisToTranspose(LoopNest& nest, const Index& extents, const InnerLoop& inner,
                                          absl::FunctionRef<Accesses(const Index&)> probe) {
  Indexer& indexer = nest.elements().indexer();
  const auto is_long = [&](const Polynomial& extent) {
    return 2 * extent.constant().value_or(INT32_MAX) > nest.target().lanes;
  };
  if (inner.vectorised || inner.scattered == 0 || !is_long(inner.extent)) return std::nullopt;
  const Index outer = indexer.Variables(std::span(extents).first(inner.first_axis));
  const Accesses accesses = probe(nest.Complete(outer, extents, inner));
  if (indexer.Stride(accesses.memory[0].offset, SymbolOf(inner.variable)) != 1) return std::nullopt;
  for (size_t axis = 0; axis < outer.size(); ++axis) {
    if (!is_long(extents[axis]) || !nest.CanVectorise(accesses, outer[axis])) continue;
    const Symbol variable = SymbolOf(outer[axis]);
    const auto runs = [&](const Access& access) {
      return indexer.Stride(access.offset, variable) == 1 || !indexer.DependsOn(access.offset, variable);
    };
    const auto tested = [&](const Polynomial& margin) { return indexer.DependsOn(margin, variable); };
    if (std::ranges::all_of(std::span(accesses.memory).subspan(1), runs) &&
        std::ranges::none_of(accesses.margins, tested)) {
      return axis;
    }
  }
  return std::nullopt;
}

void EmitTransposing(LoopNest& nest, const Index& extents, InnerLoop written, size_t axis,
                     absl::FunctionRef<Expr(const Index&)> get, absl::FunctionRef<void(const Index&, Expr)> store) {
  Elements& elements = nest.elements();
  loops::Writer& writer = elements.writer();
  const int lanes = nest.target().lanes;
  const InnerLoop read{0, extents[axis], elements.indexer().Variable(extents[axis]), true};
  written.vectorised = true;
  const Ints others = OtherAxes(static_cast<int64_t>(written.first_axis), {static_cast<int64_t>(axis)});
  nest.ForEach(Pick(extents, others), [&](const Index& outer) {
    const Index index =
        nest.Complete(Interleave({static_cast<int64_t>(axis)}, {read.variable}, outer), extents, written);
    nest.ForInner(read, [&] {
      const Elements::Lanes down = *elements.lanes();
      nest.ForInner(written, [&] {
        const Elements::Lanes across = *elements.lanes();
        const Expr square = writer.Array(DType::kF32, int64_t{lanes} * lanes, "square");
        const auto each_vector = [&](const Elements::Lanes& along, const Elements::Lanes& over,
                                     absl::FunctionRef<void(const Expr&)> body) {
          const Polynomial variable = Polynomial::Of(over.variable);
          const Expr first = elements.Number(variable);
          elements.set_lanes(along);
          const auto trip = [&](const Expr& at) {
            elements.Bind(variable, first + at);
            body(loops::LoadVector(loops::Address(square, at * lanes), lanes));
          };
          writer.For(0, over.count, 1, trip, static_cast<int>(over.count.number().value_or(0)));
          elements.Bind(variable, first);
        };
        each_vector(down, across, [&](const Expr& vector) { writer.Assign(vector, get(index)); });
        writer.Do("fgc_transpose", {square});
        each_vector(across, down, [&](const Expr& vector) { store(index, vector); });
      });
    });
  });
}

}  // namespace fgc::host
