#include "backends/host/reduction.h"

#include <algorithm>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "compiler/eval/evaluate.h"
#include "compiler/ir/core_ops.h"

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

// A running total. A long sum of floats goes in batches, because each term loses digits once the total is large.
class Total {
 public:
  static constexpr int64_t kBatch = 1024;

  Total(loops::Writer& writer, const Expr& identity, bool batched)
      : writer_(writer), identity_(identity), batch_(writer.Variable(identity, "total")) {
    if (!batched) return;
    earlier_ = writer.Variable(identity, "total");
    count_ = writer.Variable(0, "count");
  }

  // `with_term` gives the total after one more term, from the total before it.
  void Add(absl::FunctionRef<Expr(const Expr&)> with_term) {
    writer_.Assign(batch_, with_term(batch_));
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
        identity_(loops::Constant(
            ReductionIdentity(ReduceOp(op_).combiner, elements_.stages().module().type(stage.anchor).dtype))),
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
    if (across.vectorised && (!along.vectorised || across.scattered <= along.scattered)) {
      const std::optional<size_t> axis = SlidingAxis(across);
      return axis ? EmitSliding(across, *axis) : EmitAcross(across);
    }
    nest_.ForEach(kept_, [&](const Index& rest) { EmitAlong(along, Full(rest)); });
  }

 private:
  Index Full(const Index& rest) const { return Interleave(row_.axes, row_.index, rest); }
  Expr WithTerm(const Expr& before, const Index& index, const Index& term) {
    return elements_.Accumulate(before, finder_.OperandIndex(0, index, term));
  }
  void AddTerm(Total& total, const Index& index, const Index& term) {
    total.Add([&](const Expr& before) { return WithTerm(before, index, term); });
  }

  // For one of `ways` totals among which the terms are dealt out.
  Total NewTotal(bool vector, int64_t ways) {
    const bool is_long = Product(summed_).constant().value_or(INT64_MAX) / ways > Total::kBatch;
    const bool batched = is_long && ReduceOp(op_).combiner == kAdd && identity_.type().dtype == DType::kF32;
    return {writer_, vector ? loops::Splat(identity_) : identity_, batched};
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
              AddTerm(totals[way], index, term);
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

  // The axis along which small windows overlap, as in a depthwise convolution or a pooling.
  std::optional<size_t> SlidingAxis(const InnerLoop& inner) {
    constexpr int64_t kWidestWindow = 7;
    size_t outer_axes = inner.first_axis;
    while (outer_axes > 0 && kept_[outer_axes - 1] == 1) --outer_axes;
    if (outer_axes == 0 || summed_.empty()) return std::nullopt;
    const size_t axis = outer_axes - 1;
    if (!kept_[axis].constant() || Product(summed_).constant().value_or(INT64_MAX) > Total::kBatch ||
        summed_.back() == 1 || summed_.back().constant() > kWidestWindow) {
      return std::nullopt;
    }
    const Index rest = indexer_.Variables(kept_);
    const Index taps = indexer_.Variables(summed_);
    const Accesses accesses = finder_.OfPoint(Full(rest), taps);
    const auto overlaps = [&](const Access& access) {
      const int64_t step = indexer_.Stride(access.offset, SymbolOf(rest[axis])).value_or(0).constant().value_or(0);
      const int64_t tap = indexer_.Stride(access.offset, SymbolOf(taps.back())).value_or(0).constant().value_or(0);
      return step > 0 && tap > 0 && step % tap == 0 && step / tap < summed_.back().constant();
    };
    return std::ranges::any_of(accesses.memory, overlaps) ? std::optional(axis) : std::nullopt;
  }

  // Neighbouring windows are summed together, so that they share their loads. The runs at the two ends have code of
  // their own, in which it is known which taps fall on padding.
  void EmitSliding(const InnerLoop& inner, size_t axis) {
    constexpr int64_t kFewestAtEnds = 6;
    const int64_t windows = *kept_[axis].constant();
    const int64_t middle = std::max<int64_t>(windows - kFewestAtEnds, 0) / kWays;
    const int64_t last = (windows - middle * kWays) / 2;
    const int64_t first = windows - middle * kWays - last;
    Index runs = kept_;
    runs[axis] = middle + 2;
    nest_.ForOuter(runs, inner, [&](const Index& outer) {
      const Expr run = writer_.Let(elements_.Number(outer[axis]), "run");
      const auto emit = [&](const Polynomial& start, int64_t count) {
        std::vector<Index> indices;
        for (Index rest = nest_.Complete(outer, runs, inner); std::ssize(indices) < count;) {
          rest[axis] = start + std::ssize(indices);
          indices.push_back(Full(rest));
        }
        LoopNest loops = nest_;
        loops.ForInner(inner, [&] { SumWindows(loops, indices, inner.variable); });
      };
      writer_.If(loops::Equal(run, 0), [&] { emit(0, first); });
      writer_.If(loops::Equal(run, middle + 1), [&] { emit(windows - last, last); });
      if (middle == 0) return;
      writer_.If(loops::Less(0, run) & loops::Less(run, middle + 1),
                 [&] { emit(elements_.Bound(middle, run - 1) * kWays + first, kWays); });
    });
  }

  void SumWindows(LoopNest& loops, const std::vector<Index>& indices, const Polynomial& lanes) {
    std::vector<Total> totals;
    while (totals.size() < indices.size()) totals.push_back(NewTotal(true, 1));
    loops.ForEach(std::span(summed_).first(summed_.size() - 1), [&](const Index& line) {
      const auto tap = [&](const Polynomial& along) { return Interleave(Axes(std::ssize(line)), line, {along}); };
      const auto add = [&](const Polynomial& along) {
        for (size_t i = 0; i < indices.size(); ++i) AddTerm(totals[i], indices[i], tap(along));
      };
      const Ints width = Axes(*summed_.back().constant());
      std::set<Polynomial> margins;
      for (const Index& index : indices) {
        for (const int64_t along : width) {
          const Accesses accesses = finder_.OfElement(op_.operands[0], finder_.OperandIndex(0, index, tap(along)));
          for (const Polynomial& margin : accesses.margins) {
            if (!margin.constant()) margins.insert(margin);
          }
        }
      }
      SplitOnMargins(elements_, {margins.begin(), margins.end()}, {lanes}, [&](bool inside) {
        if (inside) return void(std::ranges::for_each(width, add));
        loops.ForEach(std::span(summed_).last(1), [&](const Index& along) { add(along[0]); });
      });
    });
    for (size_t i = 0; i < indices.size(); ++i) Finish(indices[i], totals[i].Value());
  }

  void EmitAlong(const InnerLoop& inner, const Index& index) {
    const int64_t lanes = nest_.target().lanes;
    const bool is_long = inner.vectorised && inner.extent.constant().value_or(INT64_MAX) >= 2 * lanes * kWays;
    const int ways = is_long ? kWays : 1;
    std::vector<Total> totals;
    while (std::ssize(totals) < ways) totals.push_back(NewTotal(inner.vectorised, inner.vectorised ? ways * lanes : 1));
    nest_.ForEach(std::span(summed_).first(inner.first_axis), [&](const Index& outer) {
      const auto add = [&](int way) {
        totals[way].Add([&](const Expr& before) {
          Expr after = WithTerm(before, index, nest_.Complete(outer, summed_, inner));
          if (!elements_.lanes() || elements_.lanes()->count.number() == lanes) return after;
          const Expr used = loops::Less(loops::LaneNumbers(), loops::Cast(elements_.lanes()->count, DType::kI32));
          return loops::Apply(kSelect, {used, after, before});
        });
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
    Finish(index, CombineLanes(Combine(parts)));
  }

  // A butterfly: each step combines every lane with its partner at twice the last distance.
  Expr CombineLanes(Expr vector) {
    const std::string partners = absl::StrCat("fgc_partners_v", Name(vector.type().dtype));
    for (int64_t distance = 1; distance < nest_.target().lanes; distance *= 2) {
      const Expr other = loops::Call(partners, vector.type(), {vector, distance});
      vector = writer_.Let(loops::Apply(ReduceOp(op_).combiner, {vector, other}));
    }
    return writer_.Let(loops::Lane(vector, 0));
  }

  // Pairwise, which is both quicker and more accurate than in turn.
  Expr Combine(std::span<const Expr> parts) {
    if (parts.size() == 1) return parts[0];
    const Expr left = Combine(parts.first(parts.size() / 2));
    return writer_.Let(loops::Apply(ReduceOp(op_).combiner, {left, Combine(parts.subspan(parts.size() / 2))}));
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

void EmitReduction(LoopNest& nest, const Stage& stage, const Row& row) { Reduction(nest, stage, row).Emit(); }

}  // namespace fgc::host
