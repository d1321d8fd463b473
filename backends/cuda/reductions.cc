#include "backends/cuda/reductions.h"

#include <algorithm>

#include "compiler/eval/evaluate.h"
#include "compiler/ir/core_ops.h"

namespace fgc::cuda {
namespace {

// A block works on several results at once, each in several ways.
struct Layout {
  int64_t ways = 1;
  bool ways_are_adjacent = false;  // Otherwise neighbouring threads have neighbouring results.

  int64_t slots() const { return kBlockThreads / ways; }
  Expr Way() const { return ways_are_adjacent ? Team::Thread() % ways : Team::Thread() / slots(); }
  Expr Slot() const { return ways_are_adjacent ? Team::Thread() / ways : Team::Thread() % slots(); }
  // The bits of a thread's number that say which way it is.
  int64_t first_bit() const { return ways_are_adjacent ? 1 : slots(); }
  int64_t end_bit() const { return first_bit() * ways; }
};

// Threads lie along whichever direction memory does, and there are enough of them to keep the device busy.
Layout ChooseLayout(const Team& team, int64_t results, int64_t terms, bool along_terms) {
  constexpr int64_t kFewestTermsOfAThread = 8;
  constexpr int64_t kFloatsInASector = 8;
  const int64_t wanted = team.multiprocessors() == 1 ? kBlockThreads : team.multiprocessors() * 4 * kBlockThreads;
  Layout layout{1, along_terms};
  while (along_terms && layout.ways < kWarpLanes && 2 * layout.ways <= terms) layout.ways *= 2;
  const auto has_slots_to_spare = [&] {
    return layout.slots() > (along_terms ? 1 : std::min(kFloatsInASector, results));
  };
  while (results * layout.ways < wanted && terms >= kFewestTermsOfAThread * layout.ways && has_slots_to_spare()) {
    layout.ways *= 2;
  }
  return layout;
}

// A long sum of floats is taken in runs, or its last terms would be rounded away.
void AddOwnTerms(loops::Writer& writer, const Layout& layout, const Expr& groups, OpKind combiner, const Expr& total,
                 absl::FunctionRef<void(const Expr& sum, const Expr& group)> add) {
  constexpr int kTermsInFlight = 4;
  constexpr int64_t kLongestRun = 256;
  const int64_t trips = CeilDivide(groups, layout.ways).number().value_or(INT64_MAX);
  const int unroll = layout.ways == 1 && trips <= kWarpLanes ? static_cast<int>(trips) : kTermsInFlight;
  const Expr first = layout.ways == 1 ? 0 : layout.Way();
  if (trips <= kLongestRun || combiner != OpKind::kAdd || total.type().dtype != DType::kF32) {
    return writer.For(first, groups, layout.ways, [&](const Expr& group) { add(total, group); }, unroll);
  }
  writer.For(first, groups, kLongestRun * layout.ways, [&](const Expr& start) {
    const Expr run = writer.Variable(loops::Constant(Tensor::Scalar(DType::kF32, 0)), "run");
    writer.For(
        start, loops::Min(groups, start + kLongestRun * layout.ways), layout.ways,
        [&](const Expr& group) { add(run, group); }, unroll);
    writer.Assign(total, total + run);
  });
}

// Leaves the result with the first way.
void Pool(Team team, const Layout& layout, OpKind combiner, const Expr& total) {
  loops::Writer& writer = team.writer();
  const auto add = [&](const Expr& part) { writer.Assign(total, team.elements().Combine(combiner, {total, part})); };
  for (int64_t bit = layout.first_bit(); bit < std::min(layout.end_bit(), kWarpLanes); bit *= 2) {
    add(writer.Let(loops::Call("fgc_from_partner", total.type(), {total, bit})));
  }
  const int64_t apart = std::max(layout.first_bit(), kWarpLanes);
  if (layout.end_bit() <= apart) return;
  const Expr parts = team.Shared(total.type().dtype, kBlockThreads);
  writer.Assign(At(parts, Team::Thread()), total);
  team.Barrier();
  writer.If(loops::Equal(layout.Way(), 0), [&] {
    team.Unrolled(layout.end_bit() / apart - 1,
                  [&](const Expr& other) { add(At(parts, Team::Thread() + (other + 1) * apart)); });
  });
  team.Barrier();
}

}  // namespace

void EmitReduction(Team team, const Stage& stage, const Box& box) {
  Elements& elements = team.elements();
  Indexer& indexer = team.indexer();
  loops::Writer& writer = team.writer();
  const Op& op = *team.module().definition(stage.anchor);
  const DType dtype = team.module().type(stage.anchor).dtype;
  AccessFinder finder(elements.stages(), stage, indexer);
  const Index summed = finder.Summed();
  const Polynomial results = Product(box.extents);
  const Polynomial terms = Product(summed);

  const Index kept = indexer.Variables(box.extents);
  const Index lost = indexer.Variables(summed);
  const std::vector<Access> reads =
      finder.OfElement(op.operands[0], finder.OperandIndex(0, box.place(kept), lost)).memory;
  const Strides of_terms = StridesAlong(indexer, reads, Innermost(lost));
  const bool along_terms = results == 1 || of_terms.scattered < StridesAlong(indexer, reads, Innermost(kept)).scattered;
  const Lanes lanes = team.LanesFor(terms, along_terms && of_terms.adjacent > 0 && of_terms.scattered == 0);
  const Polynomial groups = terms.Split(lanes.count).first;
  const Layout layout = ChooseLayout(team, team.Typical(results), team.Typical(groups), along_terms);

  team.ForPieces(CeilDivide(elements.Number(results), layout.slots()), [&](const Expr& piece) {
    const Expr result = writer.Let(piece * layout.slots() + layout.Slot(), "result");
    const Expr exists = writer.Let(loops::Less(result, elements.Number(results)), "exists");
    const Index index = box.place(indexer.Delinearize(elements.Bound(results, result), box.extents));
    const Expr total = writer.Variable(loops::Constant(ReductionIdentity(ReduceOp(op).combiner, dtype)), "total");
    const auto add_group = [&](const Expr& sum, const Expr& group) {
      const Index term =
          finder.OperandIndex(0, index, indexer.Delinearize(team.Positions(terms, lanes, group), summed));
      team.ForElements(stage, op.operands[0], term, lanes,
                       [&](const Expr&) { writer.Assign(sum, elements.Accumulate(sum, term)); });
    };
    if (terms != 0) {
      writer.If(exists,
                [&] { AddOwnTerms(writer, layout, elements.Number(groups), ReduceOp(op).combiner, total, add_group); });
    }
    Pool(team, layout, ReduceOp(op).combiner, total);
    writer.If(layout.ways == 1 ? exists : exists & loops::Equal(layout.Way(), 0), [&] {
      elements.SetAnchor(total);
      elements.Store(stage.root, indexer.Offset(stage.anchor, index),
                     elements.Get(stage.root, finder.RootIndex(index)));
    });
  });
}

// A warp takes a row, 32 elements at a time. If rows are few and long, a block does.
void EmitScan(Team team, const Stage& stage) {
  Elements& elements = team.elements();
  loops::Writer& writer = team.writer();
  const Op& op = *team.module().definition(stage.root);
  const DType dtype = team.module().type(stage.root).dtype;
  const DType wide = IsFloat(dtype) ? DType::kF64 : dtype;  // A long running sum would lose its last terms.
  Index outer = team.indexer().Extents(stage.root);
  const Polynomial length = outer.back();
  outer.pop_back();
  const bool by_block =
      team.Typical(length) > kBlockThreads && team.Typical(Product(outer)) < kWarps * team.multiprocessors();
  const Layout layout{by_block ? kBlockThreads : kWarpLanes, true};
  const Expr identity = loops::Constant(ReductionIdentity(ScanOp(op).combiner, wide));
  const auto join = [&](const Expr& a, const Expr& b) { return elements.Combine(ScanOp(op).combiner, {a, b}); };
  const Expr totals = by_block ? team.Shared(wide, kWarps) : Expr();
  const Expr lane = writer.Let(Team::Thread() % kWarpLanes, "lane");
  team.ForPieces(CeilDivide(elements.Number(Product(outer)), layout.slots()), [&](const Expr& piece) {
    const Expr row = writer.Let(piece * layout.slots() + layout.Slot(), "row");
    const Expr before = writer.Variable(identity, "before");
    writer.For(0, elements.Number(length), layout.ways, [&](const Expr& start) {
      const Expr at = writer.Let(start + layout.Way(), "at");
      const Expr exists = writer.Let(
          loops::Less(row, elements.Number(Product(outer))) & loops::Less(at, elements.Number(length)), "exists");
      Index index = team.indexer().Delinearize(elements.Bound(Product(outer), row), outer);
      index.push_back(elements.Bound(length, at));
      const Expr total = writer.Variable(identity, "total");
      writer.If(exists, [&] { writer.Assign(total, loops::Cast(elements.Get(op.operands[0], index), wide)); });
      for (int64_t distance = 1; distance < kWarpLanes; distance *= 2) {
        const Expr below = writer.Let(loops::Call("fgc_from_below", total.type(), {total, distance}));
        writer.If(loops::Less(distance - 1, lane), [&] { writer.Assign(total, join(below, total)); });
      }
      if (by_block) {
        const Expr own = Team::Thread() / kWarpLanes;
        writer.If(loops::Equal(lane, kWarpLanes - 1), [&] { writer.Assign(At(totals, own), total); });
        team.Barrier();
        team.Unrolled(kWarps, [&](const Expr& warp) {
          writer.If(loops::Equal(warp, own), [&] { writer.Assign(total, join(before, total)); });
          writer.Assign(before, join(before, At(totals, warp)));
        });
        team.Barrier();
      } else {
        writer.Assign(total, join(before, total));
        writer.Assign(before, loops::Call("fgc_from_lane", total.type(), {total, kWarpLanes - 1}));
      }
      writer.If(exists, [&] {
        elements.Store(stage.root, team.indexer().Offset(stage.root, index), loops::Cast(total, dtype));
      });
    });
  });
}

}  // namespace fgc::cuda
