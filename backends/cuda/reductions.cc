#include "backends/cuda/reductions.h"

#include <algorithm>

#include "compiler/eval/evaluate.h"
#include "compiler/ir/core_ops.h"

namespace fgc::cuda {
namespace {

using gpu::ThreadMapping;

// Which of its slot's threads this one is, and which slot.
Expr Way(const ThreadMapping& threads) {
  return threads.ways_are_adjacent ? Grid::Thread() % threads.ways : Grid::Thread() / threads.slots();
}
Expr Slot(const ThreadMapping& threads) {
  return threads.ways_are_adjacent ? Grid::Thread() / threads.ways : Grid::Thread() % threads.slots();
}

// Loops over this thread's groups of lanes, from `start` to `groups`. `add` adds one group to a sum.
void AddOwnTerms(loops::Writer& writer, const gpu::ReductionSchedule& schedule, const Expr& start, const Expr& groups,
                 const Expr& total, absl::FunctionRef<void(const Expr& sum, const Expr& group)> add) {
  const int64_t ways = schedule.threads.ways;
  const Expr first = start + (ways == 1 ? 0 : Way(schedule.threads));
  if (schedule.batch_iterations == 0) {
    return writer.For(first, groups, ways, [&](const Expr& group) { add(total, group); }, schedule.unroll);
  }
  const int64_t batch_groups = schedule.batch_iterations * ways;
  writer.For(first, groups, batch_groups, [&](const Expr& next) {
    const Expr batch = writer.Variable(loops::Zero(total.type().dtype), "run");
    writer.For(
        next, loops::Min(groups, next + batch_groups), ways, [&](const Expr& group) { add(batch, group); },
        schedule.unroll);
    writer.Assign(total, total + batch);
  });
}

// Combines the totals of each slot's ways, by shuffles within a warp and then in shared memory. The first way gets the
// result.
void CombineWays(Grid grid, const ThreadMapping& threads, OpKind combiner, const Expr& total) {
  loops::Writer& writer = grid.writer();
  const auto add = [&](const Expr& part) { writer.Assign(total, grid.elements().Combine(combiner, {total, part})); };
  for (int64_t bit = threads.first_bit(); bit < std::min(threads.end_bit(), kWarpLanes); bit *= 2) {
    add(writer.Let(loops::Call("fgc_from_partner", total.type(), {total, bit})));
  }
  if (!threads.crosses_warps()) return;
  const int64_t apart = std::max(threads.first_bit(), kWarpLanes);
  const Expr parts = grid.Shared(total.type().dtype, kBlockThreads);
  writer.Assign(At(parts, Grid::Thread()), total);
  grid.Barrier();
  writer.If(loops::Equal(Way(threads), 0), [&] {
    grid.Unrolled(threads.end_bit() / apart - 1,
                  [&](const Expr& other) { add(At(parts, Grid::Thread() + (other + 1) * apart)); });
  });
  grid.Barrier();
}

}  // namespace

// Each piece is one part of one result for each slot. All the threads of a block reach the shuffles and the barriers,
// even those whose result does not exist.
void EmitReduction(const Grid& grid, const Box& box, const gpu::ReductionSchedule& schedule) {
  Elements& elements = grid.elements();
  Indexer& indexer = grid.indexer();
  loops::Writer& writer = grid.writer();
  const AccessFinder finder = elements.finder();
  const Stage& stage = finder.stage();
  const ReduceOp reduce(*grid.module().definition(stage.anchor));
  const DType dtype = grid.module().type(stage.anchor).dtype;

  const Index summed = finder.Summed();
  const Polynomial results = Product(box.extents);
  const Polynomial terms = Product(summed);

  grid.MeetSharedSymbols(0, box);
  const Lanes lanes = grid.NewLanes(schedule.lanes);
  const Polynomial groups = terms.Split(lanes.count).first;
  const ThreadMapping& threads = grid.is_finishing() ? schedule.joining : schedule.threads;
  const int64_t parts = grid.is_finishing() ? 1 : grid.parts();

  grid.ForPieces(CeilDivide(elements.Number(results), threads.slots()) * parts, [&](const Expr& piece) {
    const auto [part, run] = parts == 1 ? std::pair(Expr(0), piece)
                                        : grid.Divide(piece, CeilDivide(elements.Number(results), threads.slots()));
    const Expr result = writer.Let(run * threads.slots() + Slot(threads), "result");
    const Expr exists = writer.Let(loops::Less(result, elements.Number(results)), "exists");
    const Index index = box.place(indexer.Delinearize(elements.Bound(results, result), box.extents));
    const Expr total = writer.Variable(loops::Constant(ReductionIdentity(reduce.combiner, dtype)), "total");
    const auto partial = [&](const Expr& which) { return At(grid.Workspace(dtype), result * grid.parts() + which); };
    const auto add_group = [&](const Expr& sum, const Expr& group) {
      if (grid.is_finishing()) return writer.Assign(sum, elements.Combine(reduce.combiner, {sum, partial(group)}));
      const Index term =
          finder.OperandIndex(0, index, indexer.Delinearize(grid.Positions(terms, lanes, group), summed));
      grid.ForElements(reduce.input, term, lanes,
                       [&](const Expr&) { writer.Assign(sum, elements.Accumulate(sum, term)); });
    };
    const auto add_terms = [&] {
      if (grid.is_finishing()) {
        return AddOwnTerms(writer, {.threads = threads, .unroll = schedule.unroll}, 0, grid.parts(), total, add_group);
      }
      // A part is whole turns of the threads, so that a warp's reads stay aligned.
      const auto [first, end] = grid.RangeOfPart(part, CeilDivide(elements.Number(groups), threads.ways));
      const Expr all = elements.Number(groups);
      AddOwnTerms(writer, schedule, first * threads.ways, parts == 1 ? all : loops::Min(end * threads.ways, all), total,
                  add_group);
    };
    if (terms != 0) writer.If(exists, add_terms);
    CombineWays(grid, threads, reduce.combiner, total);
    writer.If(threads.ways == 1 ? exists : exists & loops::Equal(Way(threads), 0), [&] {
      if (parts > 1) return writer.Assign(partial(part), total);
      elements.SetAnchor(total);
      elements.Store(stage.root, indexer.Offset(stage.anchor, index),
                     elements.Get(stage.root, finder.RootIndex(index)));
    });
  });
}

// A warp or a block goes along its row, one element for each thread at a time. Each warp scans its elements by
// shuffles, and then adds what came before them.
void EmitScan(Grid grid, const gpu::ScanSchedule& schedule) {
  Elements& elements = grid.elements();
  loops::Writer& writer = grid.writer();
  const ValueId root = grid.root();
  const ScanOp scan(*grid.module().definition(root));
  const DType dtype = grid.module().type(root).dtype;
  const DType wide = ScanAccumulator(dtype);
  Index outer = grid.indexer().Extents(root);
  const Polynomial length = outer.back();
  outer.pop_back();
  const bool by_block = schedule.by_block;
  const ThreadMapping threads{by_block ? kBlockThreads : kWarpLanes, true};
  const Expr identity = loops::Constant(ReductionIdentity(scan.combiner, wide));
  const auto join = [&](const Expr& a, const Expr& b) { return elements.Combine(scan.combiner, {a, b}); };
  const Expr totals = by_block ? grid.Shared(wide, kWarps) : Expr();
  const Expr lane = writer.Let(Grid::Thread() % kWarpLanes, "lane");
  grid.ForPieces(CeilDivide(elements.Number(Product(outer)), threads.slots()), [&](const Expr& piece) {
    const Expr row = writer.Let(piece * threads.slots() + Slot(threads), "row");
    const Expr before = writer.Variable(identity, "before");
    writer.For(0, elements.Number(length), threads.ways, [&](const Expr& start) {
      const Expr at = writer.Let(start + Way(threads), "at");
      const Expr exists = writer.Let(
          loops::Less(row, elements.Number(Product(outer))) & loops::Less(at, elements.Number(length)), "exists");
      Index index = grid.indexer().Delinearize(elements.Bound(Product(outer), row), outer);
      index.push_back(elements.Bound(length, at));
      const Expr total = writer.Variable(identity, "total");
      writer.If(exists, [&] { writer.Assign(total, loops::Cast(elements.Get(scan.input, index), wide)); });
      for (int64_t distance = 1; distance < kWarpLanes; distance *= 2) {
        const Expr below = writer.Let(loops::Call("fgc_from_below", total.type(), {total, distance}));
        writer.If(loops::Less(distance - 1, lane), [&] { writer.Assign(total, join(below, total)); });
      }
      if (by_block) {
        const Expr own = Grid::Thread() / kWarpLanes;
        writer.If(loops::Equal(lane, kWarpLanes - 1), [&] { writer.Assign(At(totals, own), total); });
        grid.Barrier();
        grid.Unrolled(kWarps, [&](const Expr& warp) {
          writer.If(loops::Equal(warp, own), [&] { writer.Assign(total, join(before, total)); });
          writer.Assign(before, join(before, At(totals, warp)));
        });
        grid.Barrier();
      } else {
        writer.Assign(total, join(before, total));
        writer.Assign(before, loops::Call("fgc_from_lane", total.type(), {total, kWarpLanes - 1}));
      }
      writer.If(exists, [&] { elements.Store(root, grid.indexer().Offset(root, index), loops::Cast(total, dtype)); });
    });
  });
}

}  // namespace fgc::cuda
