#include "backends/host/stage_loops.h"

#include <algorithm>
#include <vector>

#include "compiler/eval/evaluate.h"

namespace fgc::host {
namespace {

using enum OpKind;

// Tests once, outside the inner loop, whether all that it reads is inside its pads, and then runs it without tests.
void SplitOnMargins(Elements& elements, const Index& margins, const Index& inner_variables,
                    absl::FunctionRef<void(bool inside)> emit) {
  std::vector<Symbol> symbols;
  for (const Polynomial& variable : inner_variables) {
    if (variable != 0) symbols.push_back(SymbolOf(variable));
  }
  if (margins.empty() || symbols.empty()) return emit(margins.empty());
  Index lowest;
  for (const Polynomial& margin : margins) {
    if (!elements.CanNumber(lowest.emplace_back(elements.indexer().Lowest(margin, symbols)))) return emit(false);
  }
  const auto inside = [&] {
    elements.set_inside(true);
    emit(true);
    elements.set_inside(false);
  };
  elements.writer().If(elements.AllNatural(lowest), inside, [&] { emit(false); });
}

// An outer axis along which the value's elements lie in memory, when they do not along the inner loop.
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
        std::ranges::none_of(accesses.margins, tested))
      return axis;
  }
  return std::nullopt;
}

// Reads a square of vectors along `axis`, turns it in registers, and writes it along the inner loop.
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

// A running total. A long sum of floats goes in batches, because each term loses digits once the total is large.
class Total {
 public:
  static constexpr int64_t kBatch = 1024;

  Total(loops::Writer& writer, OpKind combiner, const Expr& identity, bool batched)
      : writer_(writer), combiner_(combiner), identity_(identity), batch_(writer.Variable(identity, "total")) {
    if (!batched) return;
    earlier_ = writer.Variable(identity, "total");
    count_ = writer.Variable(0, "count");
  }

  void Add(Expr term) {
    writer_.Assign(batch_, loops::Apply(combiner_, {batch_, std::move(term)}));
    if (!count_.valid()) return;
    writer_.Assign(count_, count_ + 1);
    writer_.If(loops::Equal(count_, kBatch), [&] {
      writer_.Assign(earlier_, Value());
      writer_.Assign(batch_, identity_);
      writer_.Assign(count_, 0);
    });
  }

  Expr Value() { return count_.valid() ? writer_.Let(earlier_ + batch_) : batch_; }

 private:
  loops::Writer& writer_;
  OpKind combiner_;
  Expr identity_;
  Expr batch_;
  Expr earlier_;
  Expr count_;
};

class Reduction {
 public:
  Reduction(LoopNest& nest, const Stage& stage, const Row& row)
      : nest_(nest),
        elements_(nest.elements()),
        indexer_(elements_.indexer()),
        writer_(elements_.writer()),
        stage_(stage),
        row_(row),
        finder_(elements_.stages(), stage, indexer_),
        op_(*elements_.stages().module().definition(stage.anchor)),
        identity_(
            loops::Constant(ReductionIdentity(op_.combiner(), elements_.stages().module().type(stage.anchor).dtype))),
        summed_(finder_.Summed()) {
    const Index all = indexer_.Extents(stage.anchor);
    kept_ = Pick(all, OtherAxes(std::ssize(all), row.axes));
  }

  // The lanes go along whichever runs along memory: the results, or the elements of one result.
  void Emit() {
    if (Product(kept_) == 0) return;
    const Index any_term = indexer_.Variables(summed_);
    const InnerLoop across =
        nest_.PlanInner(kept_, true, [&](const Index& rest) { return finder_.OfPoint(Full(rest), any_term); });
    const Index any_result = Full(indexer_.Variables(kept_));
    const InnerLoop along = nest_.PlanInner(summed_, false, [&](const Index& term) {
      return finder_.OfElement(op_.operands[0], finder_.OperandIndex(0, any_result, term));
    });
    if (across.vectorised && (!along.vectorised || across.scattered <= along.scattered)) return EmitAcross(across);
    nest_.ForEach(kept_, [&](const Index& rest) { EmitAlong(along, Full(rest)); });
  }

 private:
  Index Full(const Index& rest) const { return Interleave(row_.axes, row_.index, rest); }
  Expr Term(const Index& index, const Index& term) {
    return elements_.Get(op_.operands[0], finder_.OperandIndex(0, index, term));
  }

  // For one of `ways` totals among which the terms are dealt out.
  Total NewTotal(bool vector, int64_t ways) {
    const bool is_long = Product(summed_).constant().value_or(INT64_MAX) / ways > Total::kBatch;
    const bool batched = is_long && op_.combiner() == kAdd && identity_.type().dtype == DType::kF32;
    return {writer_, op_.combiner(), vector ? loops::Splat(identity_) : identity_, batched};
  }

  void Finish(const Index& index, Expr total) {
    elements_.SetAnchor(std::move(total));
    StoreRoot(elements_, stage_, index);
  }

  static constexpr int kWays = 4;  // Totals that are kept at once, to hide the latency of an addition.

  int WaysAcross(const InnerLoop& inner) const {
    const int64_t vectors = inner.extent.constant().value_or(INT32_MAX) / nest_.target().lanes;
    return vectors % kWays != 0 && vectors % 3 == 0 ? 3 : static_cast<int>(std::clamp<int64_t>(vectors, 1, kWays));
  }

  void EmitAcross(const InnerLoop& inner) {
    constexpr int64_t kMostUnrolled = 32;
    const bool few = Product(summed_).constant().value_or(INT64_MAX) <= kMostUnrolled;
    nest_.ForOuter(kept_, inner, [&](const Index& outer) {
      const Index index = Full(nest_.Complete(outer, kept_, inner));
      Index variables = indexer_.Variables(summed_);
      const Index margins = finder_.OfPoint(index, variables).margins;
      variables.push_back(inner.variable);
      SplitOnMargins(elements_, margins, variables, [&](bool inside) {
        LoopNest loops = nest_;  // Each version divides the loop between threads in the same way.
        loops.ForInnerGroups(inner, few ? 1 : WaysAcross(inner), [&](int count, absl::FunctionRef<void(int)> bind) {
          std::vector<Total> totals;
          while (std::ssize(totals) < count) totals.push_back(NewTotal(true, 1));
          const auto add = [&](const Index& term) {
            for (int way = 0; way < count; ++way) {
              bind(way);
              totals[way].Add(Term(index, term));
            }
          };
          loops.ForEach(summed_, add, few && inside);
          for (int way = 0; way < count; ++way) {
            bind(way);
            Finish(index, totals[way].Value());
          }
        });
      });
    });
  }

  void EmitAlong(const InnerLoop& inner, const Index& index) {
    const int64_t lanes = nest_.target().lanes;
    const bool is_long = inner.vectorised && inner.extent.constant().value_or(INT64_MAX) >= 2 * lanes * kWays;
    const int ways = is_long ? kWays : 1;
    std::vector<Total> totals;
    while (std::ssize(totals) < ways) totals.push_back(NewTotal(inner.vectorised, inner.vectorised ? ways * lanes : 1));
    nest_.ForEach(std::span(summed_).first(inner.first_axis), [&](const Index& outer) {
      const auto add = [&](int way) {
        Expr term = Term(index, nest_.Complete(outer, summed_, inner));
        if (elements_.lanes() && elements_.lanes()->count.number() != lanes) {
          const Expr used = loops::Less(loops::LaneNumbers(), loops::Cast(elements_.lanes()->count, DType::kI32));
          term = loops::Apply(kSelect, {used, term, identity_});
        }
        totals[way].Add(term);
      };
      nest_.ForInnerGroups(inner, ways, [&](int count, absl::FunctionRef<void(int)> bind) {
        for (int way = 0; way < count; ++way) {
          bind(way);
          add(way);
        }
      });
    });
    std::vector<Expr> parts;
    for (Total& total : totals) parts.push_back(total.Value());
    if (!inner.vectorised) return Finish(index, parts[0]);
    const Expr vector = Combine(std::exchange(parts, {}));
    for (int64_t lane = 0; lane < lanes; ++lane) parts.push_back(loops::Lane(vector, lane));
    Finish(index, Combine(parts));
  }

  // Pairwise, which is both quicker and more accurate than in turn.
  Expr Combine(std::span<const Expr> parts) {
    if (parts.size() == 1) return parts[0];
    const Expr left = Combine(parts.first(parts.size() / 2));
    return writer_.Let(loops::Apply(op_.combiner(), {left, Combine(parts.subspan(parts.size() / 2))}));
  }

  LoopNest& nest_;
  Elements& elements_;
  Indexer& indexer_;
  loops::Writer& writer_;
  const Stage& stage_;
  const Row& row_;
  AccessFinder finder_;
  const Op& op_;
  Expr identity_;
  Index summed_;
  Index kept_;
};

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

void EmitReduction(LoopNest& nest, const Stage& stage, const Row& row) { Reduction(nest, stage, row).Emit(); }

void EmitConcat(LoopNest& nest, const Stage& stage) {
  Indexer& indexer = nest.elements().indexer();
  const Op& op = *nest.elements().stages().module().definition(stage.root);
  const int64_t axis = op.Integer("axis");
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
    const Expr total = writer.Variable(loops::Constant(ReductionIdentity(op.combiner(), wide)), "total");
    writer.For(0, elements.Number(extents.back()), 1, [&](const Expr& at) {
      const Index index = Interleave(Axes(std::ssize(row)), row, {elements.Bound(extents.back(), at)});
      writer.Assign(total,
                    loops::Apply(op.combiner(), {total, loops::Cast(elements.Get(op.operands[0], index), wide)}));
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
        {elements.Address(elements.stages().Storage(keys), row[0] * extents.back()), elements.Number(extents.back()),
         op.Integer("descending"), elements.Address(stage.root, row[0] * count), elements.Number(count)});
  });
}

void EmitWrite(LoopNest& nest, const Stage& stage) {
  Elements& elements = nest.elements();
  Indexer& indexer = elements.indexer();
  const Op& op = *elements.stages().module().definition(stage.root);
  if (op.kind == kUpdate) {
    return EmitCopy(nest, stage, op.operands[1], {}, [&](Index index) {
      for (size_t axis = 0; axis < index.size(); ++axis)
        index[axis] = index[axis] + indexer.Of(Dim(op.operands[2 + axis]));
      return indexer.Offset(stage.root, index);
    });
  }
  const Index extents = indexer.Extents(stage.root);
  const Index table = indexer.Extents(op.operands[1]);
  nest.ForEach(std::span(table).first(1), [&](const Index& row) {
    Index place;
    for (int64_t axis = 0; axis < *table[1].constant(); ++axis) {
      place.push_back(
          elements.Bound(extents[axis], elements.GetClamped(op.operands[1], {row[0], axis}, extents[axis])));
    }
    const auto offset = [&](const Index& index) {
      return indexer.Offset(stage.root, Interleave(Axes(std::ssize(place)), place, {index.begin() + 1, index.end()}));
    };
    EmitCopy(nest, stage, op.operands[2], {{0}, row}, offset,
             op.attributes.contains("with") ? std::optional(op.combiner()) : std::nullopt);
  });
}

}  // namespace fgc::host
