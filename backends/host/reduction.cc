#include "backends/host/reduction.h"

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

// A running total. For `batch_terms`, see ReductionSchedule.
class Total {
 public:
  Total(loops::Writer& writer, const Expr& identity, int64_t batch_terms)
      : writer_(writer), identity_(identity), batch_terms_(batch_terms), batch_(writer.Variable(identity, "total")) {
    if (batch_terms == 0) return;
    earlier_ = writer.Variable(identity, "total");
    count_ = writer.Variable(0, "count");
  }

  // `with_term` gives the total after one more term, from the total before it.
  void Add(absl::FunctionRef<Expr(const Expr&)> with_term) {
    writer_.Assign(batch_, with_term(batch_));
    if (!count_.valid()) return;
    writer_.Assign(count_, count_ + 1);
    writer_.If(loops::Equal(count_, batch_terms_), [&] {
      writer_.Assign(earlier_, Value());
      writer_.Assign(batch_, identity_);
      writer_.Assign(count_, 0);
    });
  }

  Expr Value() { return count_.valid() ? writer_.Let(earlier_ + batch_) : batch_; }

 private:
  loops::Writer& writer_;
  Expr identity_;
  int64_t batch_terms_;
  Expr batch_;
  Expr earlier_;
  Expr count_;
};

class ReductionWriter {
 public:
  ReductionWriter(const LoopNest& nest, const Row& row, const ReductionSchedule& schedule)
      : nest_(nest),
        elements_(nest.elements()),
        indexer_(elements_.indexer()),
        writer_(elements_.writer()),
        row_(row),
        schedule_(schedule),
        finder_(elements_.finder()),
        combiner_(ReduceOp(*finder_.module().definition(finder_.stage().anchor)).combiner),
        identity_(loops::Constant(ReductionIdentity(combiner_, finder_.module().type(finder_.stage().anchor).dtype))),
        loops_(finder_, row) {}

  void Write() {
    if (loops_.is_empty()) return;
    const bool is_along = schedule_.kind == ReductionSchedule::Kind::kAlongTerms;
    const ScheduledLoop inner = SelectInnerLoop(is_along ? loops_.along : loops_.across, schedule_.loops.inner);
    switch (schedule_.kind) {
      case ReductionSchedule::Kind::kAlongTerms:
        return ForOuter(loops_.kept, [&](const Index& rest) { WriteOneResult(inner, row_.With(rest)); });
      case ReductionSchedule::Kind::kAcrossResults:
        return WriteAcrossResults(inner);
      case ReductionSchedule::Kind::kSlidingWindows:
        return WriteSlidingWindows(inner);
    }
  }

 private:
  void ForOuter(std::span<const Polynomial> extents, LoopNest::Body body) const {
    nest_.ForOuter(extents, schedule_.loops.shared_axes, body);
  }

  std::vector<Total> NewTotals(int64_t count) {
    const Expr identity = schedule_.loops.inner.vectorised ? loops::Splat(identity_) : identity_;
    std::vector<Total> totals;
    while (std::ssize(totals) < count) totals.emplace_back(writer_, identity, schedule_.batch_terms);
    return totals;
  }

  Expr WithTerm(const Expr& before, const Index& index, const Index& term) {
    return elements_.Accumulate(before, finder_.OperandIndex(0, index, term));
  }
  void AddTerm(Total& total, const Index& index, const Index& term) {
    total.Add([&](const Expr& before) { return WithTerm(before, index, term); });
  }

  // Each accumulator holds one vector of neighbouring results, and the loops over the terms are innermost.
  void WriteAcrossResults(const ScheduledLoop& inner) {
    ForOuter(std::span(loops_.kept).first(inner.first_axis), [&](const Index& outer) {
      const Index index = row_.With(CompleteIndex(outer, loops_.kept, inner, indexer_));
      Index variables = indexer_.Variables(loops_.summed);
      const Index margins = finder_.OfPoint(index, variables).margins;
      variables.push_back(inner.variable);
      SplitOnMargins(elements_, margins, variables, [&](bool inside) {
        nest_.ForInnerGroups(inner, schedule_.accumulators, [&](int count, absl::FunctionRef<void(int)> bind) {
          std::vector<Total> totals = NewTotals(count);
          const auto add = [&](const Index& term) {
            for (int i = 0; i < count; ++i) {
              bind(i);
              AddTerm(totals[i], index, term);
            }
          };
          nest_.ForEach(loops_.summed, add, schedule_.unrolls_terms && inside);
          for (int i = 0; i < count; ++i) {
            bind(i);
            elements_.StoreRoot(index, totals[i].Value());
          }
        });
      });
    });
  }

  // The loop along the windows' axis goes over runs of them. Run 0 is the first, and those in the middle count from 1.
  void WriteSlidingWindows(const ScheduledLoop& inner) {
    const ReductionSchedule::WindowRuns& windows = schedule_.windows;
    const int64_t last_run = windows.middle_runs + 1;
    Index runs = loops_.kept;
    runs[windows.axis] = last_run + 1;
    ForOuter(std::span(runs).first(inner.first_axis), [&](const Index& outer) {
      const Expr run = writer_.Let(elements_.Number(outer[windows.axis]), "run");
      const auto emit = [&](const Polynomial& start, int64_t count) {
        std::vector<Index> indices;
        for (Index rest = CompleteIndex(outer, runs, inner, indexer_); std::ssize(indices) < count;) {
          rest[windows.axis] = start + std::ssize(indices);
          indices.push_back(row_.With(rest));
        }
        nest_.ForInner(inner, [&] { SumWindows(indices, inner.variable); });
      };
      writer_.If(loops::Equal(run, 0), [&] { emit(0, windows.first); });
      writer_.If(loops::Equal(run, last_run), [&] { emit(loops_.kept[windows.axis] - windows.last, windows.last); });
      if (windows.middle_runs == 0) return;
      writer_.If(loops::Less(0, run) & loops::Less(run, last_run), [&] {
        emit(elements_.Bound(windows.middle_runs, run - 1) * schedule_.accumulators + windows.first,
             schedule_.accumulators);
      });
    });
  }

  // Sums the windows at these indices together, one line of taps at a time. Where a line is clear of the padding its
  // taps are unrolled, so that the C compiler sees which loads the windows share.
  void SumWindows(const std::vector<Index>& indices, const Polynomial& lanes) {
    const std::span<const Polynomial> summed = loops_.summed;
    std::vector<Total> totals = NewTotals(std::ssize(indices));
    nest_.ForEach(summed.first(summed.size() - 1), [&](const Index& line) {
      const auto tap = [&](const Polynomial& along) { return Interleave(Axes(std::ssize(line)), line, {along}); };
      const auto add = [&](const Polynomial& along) {
        for (size_t i = 0; i < indices.size(); ++i) AddTerm(totals[i], indices[i], tap(along));
      };
      const Ints width = Axes(*summed.back().constant());
      std::set<Polynomial> margins;
      for (const Index& index : indices) {
        for (const int64_t along : width) {
          const Accesses accesses = finder_.OfOperand(0, index, tap(along));
          for (const Polynomial& margin : accesses.margins) {
            if (!margin.constant()) margins.insert(margin);
          }
        }
      }
      SplitOnMargins(elements_, {margins.begin(), margins.end()}, {lanes}, [&](bool inside) {
        if (inside) {
          for (const int64_t along : width) add(along);
        } else {
          nest_.ForEach(summed.last(1), [&](const Index& along) { add(along[0]); });
        }
      });
    });
    for (size_t i = 0; i < indices.size(); ++i) elements_.StoreRoot(indices[i], totals[i].Value());
  }

  // The terms are dealt out to the accumulators and their lanes, which are combined at the end. In a last vector that
  // is only partly used, the other lanes keep their totals.
  void WriteOneResult(const ScheduledLoop& inner, const Index& index) {
    std::vector<Total> totals = NewTotals(schedule_.accumulators);
    nest_.ForEach(std::span(loops_.summed).first(inner.first_axis), [&](const Index& outer) {
      const auto with_term = [&](const Expr& before) {
        Expr after = WithTerm(before, index, CompleteIndex(outer, loops_.summed, inner, indexer_));
        if (!elements_.lanes() || elements_.lanes()->count.number() == nest_.lanes()) return after;
        const Expr used = loops::Less(loops::LaneNumbers(), loops::Cast(elements_.lanes()->count, DType::kI32));
        return loops::Apply(kSelect, {used, after, before});
      };
      nest_.ForInnerGroups(inner, schedule_.accumulators, [&](int count, absl::FunctionRef<void(int)> bind) {
        for (int i = 0; i < count; ++i) {
          bind(i);
          totals[i].Add(with_term);
        }
      });
    });
    std::vector<Expr> parts;
    for (Total& total : totals) parts.push_back(total.Value());
    const Expr combined = Combine(parts);
    elements_.StoreRoot(index, inner.schedule.vectorised ? CombineLanes(combined) : combined);
  }

  // A butterfly: each step combines every lane with its partner at twice the last distance.
  Expr CombineLanes(Expr vector) {
    const std::string partners = absl::StrCat("fgc_partners_v", Name(vector.type().dtype));
    for (int64_t distance = 1; distance < nest_.lanes(); distance *= 2) {
      const Expr other = loops::Call(partners, vector.type(), {vector, distance});
      vector = writer_.Let(loops::Apply(combiner_, {vector, other}));
    }
    return writer_.Let(loops::Lane(vector, 0));
  }

  // Pairwise, which is both quicker and more accurate than in turn.
  Expr Combine(std::span<const Expr> parts) {
    if (parts.size() == 1) return parts[0];
    const Expr left = Combine(parts.first(parts.size() / 2));
    return writer_.Let(loops::Apply(combiner_, {left, Combine(parts.subspan(parts.size() / 2))}));
  }

  const LoopNest& nest_;
  Elements& elements_;
  Indexer& indexer_;
  loops::Writer& writer_;
  const Row& row_;
  const ReductionSchedule& schedule_;
  AccessFinder finder_;
  OpKind combiner_;
  Expr identity_;
  ReductionNest loops_;
};

}  // namespace

void EmitReduction(const LoopNest& nest, const Row& row, const ReductionSchedule& schedule) {
  ReductionWriter(nest, row, schedule).Write();
}

}  // namespace fgc::host
