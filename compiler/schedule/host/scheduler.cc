#include "compiler/schedule/host/scheduler.h"

#include <algorithm>
#include <bit>
#include <span>

#include "absl/log/check.h"
#include "compiler/base/limits.h"
#include "compiler/ir/core_ops.h"
#include "compiler/schedule/attention_geometry.h"
#include "compiler/schedule/barriers.h"
#include "compiler/schedule/contraction.h"
#include "compiler/schedule/host/geometry.h"
#include "compiler/schedule/host/tiling.h"

namespace fgc::host {
namespace {

// Threads.
// On a shorter call, waking the other threads and passing every tensor between cores costs more than they save.
constexpr double kFewestThreadedCycles = 80'000;
// A shorter kernel does not repay two barriers and moving its data between cores.
constexpr double kFewestParallelCycles = 4000;
// A shorter kernel gains more from finding its own share in its own cache again than from work stealing.
constexpr double kLongKernelCycles = 70'000;
constexpr int64_t kPiecesPerThread = 32;  // The last piece then keeps the others waiting for 3% of the kernel.
constexpr int64_t kPlentyOfPieces = 64;   // Enough for any usual number of threads to get nearly equal shares.
constexpr int64_t kFewestPieces = 8;      // With fewer outer iterations, threads divide the inner loop if it is long.

// Vectors.
constexpr int64_t kFewestLanes = 4;  // A shorter loop is quicker as unrolled scalars.

// Reductions.
constexpr int kAccumulators = 4;             // An addition has a latency of about this many cycles.
constexpr int64_t kBatchTerms = 1024;        // An f32 total of this many terms has lost about five bits to rounding.
constexpr int64_t kMostUnrolledTerms = 32;   // This covers a 5 x 5 window.
constexpr int64_t kWidestSlidingWindow = 7;  // Each tap has code of its own for each window of a run.
constexpr int64_t kFewestWindowsAtEnds = 6;  // Three at each end, which is the padding of the widest window.

InnerLoopSchedule ScheduleInnerLoop(const InnerLoop& loop, const Index& extents) {
  // Gathering lanes is no faster than a scalar loop, unless there is other work to do on the vector.
  const bool repays = loop.scattered == 0 || loop.adjacent > loop.scattered || loop.has_transcendental;
  const bool is_short = loop.extent.constant().value_or(kFewestLanes) < kFewestLanes;
  const size_t axes = extents.size() - loop.first_axis;
  return {axes, loop.can_vectorise && repays && !is_short, is_short && axes > 0};
}

class StageScheduler {
 public:
  // If `is_shared`, threads divide one of the stage's own loops.
  StageScheduler(const AccessFinder& finder, const Kernel::Part& part, const Policy& policy, bool is_shared)
      : finder_(finder),
        indexer_(finder.indexer()),
        op_(*finder.module().definition(finder.stage().domain())),
        row_(AnyRow(part, indexer_)),
        policy_(policy),
        lanes_(policy.target().lanes),
        is_shared_(is_shared) {}

  StageSchedule Run(Threading threading) {
    switch (finder_.stage().kind) {
      case Stage::Kind::kContract:
        return ScheduleContraction(threading);
      case Stage::Kind::kAttention:
        return ScheduleAttention();
      case Stage::Kind::kReduce:
        return ScheduleReduction();
      case Stage::Kind::kScan: {
        const Index extents = indexer_.Extents(op_.result());
        return RowwiseSchedule{SharedAxes(std::span(extents).first(extents.size() - 1))};
      }
      case Stage::Kind::kSort:
        return RowwiseSchedule{SharedAxes(Index(1))};
      case Stage::Kind::kScalar:
      case Stage::Kind::kMap:
      case Stage::Kind::kConcat:
      case Stage::Kind::kWrite:
        break;
    }
    if (op_.kind == OpKind::kScatter) return std::vector{ScheduleScatter()};
    std::vector<CopySchedule> copies;
    ForEachCopy(finder_,
                [&](const ElementCopy& copy, size_t) { copies.push_back(ScheduleCopy({finder_, copy, row_})); });
    return copies;
  }

 private:
  // The shared loop takes as many axes as it needs to have plenty of pieces. A dynamic extent may turn out to be 1.
  std::optional<size_t> SharedAxes(std::span<const Polynomial> extents) const {
    if (!is_shared_) return std::nullopt;
    size_t axes = std::min<size_t>(1, extents.size());
    while (axes < extents.size() && Product(extents.first(axes)).constant().value_or(0) < kPlentyOfPieces) ++axes;
    return axes;
  }

  LoopSchedule ScheduleLoops(const Index& extents, const InnerLoop& inner) const {
    LoopSchedule loops{.inner = ScheduleInnerLoop(inner, extents)};
    const std::span<const Polynomial> outer = std::span(extents).first(inner.first_axis);
    if (Product(outer).constant().value_or(kFewestPieces) < kFewestPieces &&
        inner.extent.constant().value_or(kPlentyOfPieces) >= kPlentyOfPieces) {
      loops.inner.shared = is_shared_;
    } else {
      loops.shared_axes = SharedAxes(outer);
    }
    return loops;
  }

  CopySchedule ScheduleCopy(const CopyNest& nest) const {
    if (nest.is_empty()) return {{SharedAxes({})}};
    if (CanInterleave(nest)) {
      return {.loops = {SharedAxes(std::span(nest.extents).first(nest.extents.size() - 2))}, .interleaves = true};
    }
    const InnerLoop& inner = nest.inner_loops.back();
    const LoopSchedule loops = ScheduleLoops(nest.extents, inner);
    const std::optional<size_t> axis = loops.inner.vectorised ? std::nullopt : FindAxisToTranspose(nest, inner);
    if (!axis) return {loops};
    const Ints others = OtherAxes(static_cast<int64_t>(inner.first_axis), {static_cast<int64_t>(*axis)});
    return {{SharedAxes(Pick(nest.extents, others)), {.axes = loops.inner.axes, .vectorised = true}}, axis};
  }

  // Whether the copy stores pairs of halves, and reads along the axis before them.
  bool CanInterleave(const CopyNest& nest) const {
    const bool has_pairs = nest.extents.size() > 1 && nest.extents.back() == 2 && nest.extents.end()[-2] != 1;
    if (!has_pairs || !IsHalf(finder_.module().type(nest.copy.value).dtype) || op_.kind == OpKind::kScatter) {
      return false;
    }
    const Index index = indexer_.Variables(nest.extents);
    const Accesses accesses = nest.AccessesAt(index);
    const Polynomial& variable = index.end()[-2];
    const auto stride = [&](const Access& access) { return indexer_.Stride(access.offset, SymbolOf(variable)); };
    return stride(accesses.memory[0]) == 2 && indexer_.Stride(accesses.memory[0].offset, SymbolOf(index.back())) == 1 &&
           CanVectorise(finder_, accesses, variable) &&
           std::ranges::all_of(std::span(accesses.memory).subspan(1),
                               [&](const Access& access) { return stride(access) == 1; });
  }

  // An outer axis along which all the reads lie in memory, when they do not along the inner loop. Both must fill more
  // than half a vector.
  std::optional<size_t> FindAxisToTranspose(const CopyNest& nest, const InnerLoop& inner) const {
    const auto is_long = [&](const Polynomial& extent) { return 2 * extent.constant().value_or(lanes_) > lanes_; };
    const DType dtype = finder_.module().type(nest.copy.value).dtype;
    const bool is_float = dtype == DType::kF32 || IsHalf(dtype);
    if (!is_float || inner.scattered == 0 || !is_long(inner.extent)) return std::nullopt;
    const Index outer = indexer_.Variables(std::span(nest.extents).first(inner.first_axis));
    const Accesses accesses = nest.AccessesAt(CompleteIndex(outer, nest.extents, inner, indexer_));
    if (indexer_.Stride(accesses.memory[0].offset, SymbolOf(inner.variable)) != 1) return std::nullopt;
    for (size_t axis = 0; axis < outer.size(); ++axis) {
      if (!is_long(nest.extents[axis]) || !CanVectorise(finder_, accesses, outer[axis])) continue;
      const Symbol variable = SymbolOf(outer[axis]);
      const auto varies = [&](const Polynomial& part) { return indexer_.DependsOn(part, variable); };
      const auto is_one_load = [&](const Access& access) {
        return indexer_.Stride(access.offset, variable) == 1 || !varies(access.offset);
      };
      if (std::ranges::all_of(std::span(accesses.memory).subspan(1), is_one_load) &&
          std::ranges::none_of(accesses.margins, varies)) {
        return axis;
      }
    }
    return std::nullopt;
  }

  // The rows go in order, so only the copy of one row has a schedule.
  CopySchedule ScheduleScatter() const {
    const Index extents = indexer_.Extents(op_.result());
    const Index table = indexer_.Extents(ScatterOp(op_).indices);
    const Row row{{0}, {indexer_.Variable(table[0])}};
    const Index place = indexer_.Variables(std::span(extents).first(*table[1].constant()));
    return ScheduleCopy({finder_, ScatterCopy(finder_, place), row});
  }

  // The lanes go along whichever runs along memory: the results, or the terms of one result.
  ReductionSchedule ScheduleReduction() const {
    const ReductionNest nest(finder_, row_);
    if (nest.is_empty()) return {.loops = {SharedAxes({})}};
    const InnerLoop& across = nest.across.back();
    const InnerLoop& along = nest.along.back();
    const LoopSchedule over_results = ScheduleLoops(nest.kept, across);
    const InnerLoopSchedule over_terms = ScheduleInnerLoop(along, nest.summed);
    const int64_t terms = Product(nest.summed).constant().value_or(INT64_MAX);
    if (!over_results.inner.vectorised || (over_terms.vectorised && along.scattered < across.scattered)) {
      const bool is_long = along.extent.constant().value_or(INT64_MAX) >= 2 * lanes_ * kAccumulators;
      const int accumulators = over_terms.vectorised && is_long ? kAccumulators : 1;
      return {.kind = ReductionSchedule::Kind::kAlongTerms,
              .loops = {SharedAxes(nest.kept), over_terms},
              .accumulators = accumulators,
              .batch_terms = BatchTerms(over_terms.vectorised ? terms / (accumulators * lanes_) : terms)};
    }
    if (const std::optional<size_t> axis = FindSlidingAxis(nest, across)) return ScheduleWindows(nest, across, *axis);
    const bool unrolls = terms <= kMostUnrolledTerms;
    return {.kind = ReductionSchedule::Kind::kAcrossResults,
            .loops = over_results,
            .accumulators = unrolls ? 1 : AccumulatorsAcross(across),
            .unrolls_terms = unrolls,
            .batch_terms = BatchTerms(terms)};
  }

  int64_t BatchTerms(int64_t terms_of_a_total) const {
    const bool rounds =
        ReduceOp(op_).combiner == OpKind::kAdd && finder_.module().type(op_.result()).dtype == DType::kF32;
    return rounds && terms_of_a_total > kBatchTerms ? kBatchTerms : 0;
  }

  // Three at a time are better than four if that leaves no vectors over.
  int AccumulatorsAcross(const InnerLoop& inner) const {
    const int64_t vectors = inner.extent.constant().value_or(INT32_MAX) / lanes_;
    if (vectors % kAccumulators != 0 && vectors % 3 == 0) return 3;
    return static_cast<int>(std::clamp<int64_t>(vectors, 1, kAccumulators));
  }

  // The axis just outside the inner loop, if small windows overlap along it, as in a depthwise convolution or a
  // pooling.
  std::optional<size_t> FindSlidingAxis(const ReductionNest& nest, const InnerLoop& inner) const {
    size_t outer_axes = inner.first_axis;
    while (outer_axes > 0 && nest.kept[outer_axes - 1] == 1) --outer_axes;
    if (outer_axes == 0 || nest.summed.empty()) return std::nullopt;
    const size_t axis = outer_axes - 1;
    const std::optional<int64_t> width = nest.summed.back().constant();
    if (!nest.kept[axis].constant() || Product(nest.summed).constant().value_or(INT64_MAX) > kBatchTerms ||
        width == 1 || width > kWidestSlidingWindow) {
      return std::nullopt;
    }
    const Index rest = indexer_.Variables(nest.kept);
    const Index taps = indexer_.Variables(nest.summed);
    const auto overlaps = [&](const Access& access) {
      const int64_t step = indexer_.Stride(access.offset, SymbolOf(rest[axis])).value_or(0).constant().value_or(0);
      const int64_t tap = indexer_.Stride(access.offset, SymbolOf(taps.back())).value_or(0).constant().value_or(0);
      return step > 0 && tap > 0 && step % tap == 0 && step / tap < width;
    };
    return std::ranges::any_of(finder_.OfPoint(row_.With(rest), taps).memory, overlaps) ? std::optional(axis)
                                                                                        : std::nullopt;
  }

  ReductionSchedule ScheduleWindows(const ReductionNest& nest, const InnerLoop& inner, size_t axis) const {
    const int64_t windows = *nest.kept[axis].constant();
    const int64_t middle_runs = std::max<int64_t>(windows - kFewestWindowsAtEnds, 0) / kAccumulators;
    const int64_t at_ends = windows - middle_runs * kAccumulators;
    Index runs = nest.kept;
    runs[axis] = middle_runs + 2;
    return {.kind = ReductionSchedule::Kind::kSlidingWindows,
            .loops = ScheduleLoops(runs, inner),
            .accumulators = kAccumulators,
            .windows = {axis, at_ends - at_ends / 2, middle_runs, at_ends / 2}};
  }

  GemmSize Measure(const Gemm& gemm, const MatrixUnit& unit) const {
    const std::vector<SumLoop> loops = gemm.SumLoops();
    CHECK(!loops.empty()) << "LowerContractions must leave only operands that have fixed strides";
    const int64_t in_a_line = kCacheLineBytes / ByteSize(unit.lhs);
    GemmSize size{.rows = gemm.rows.constant(),
                  .columns = gemm.columns().constant(),
                  .depth = gemm.depth().constant(),
                  .row_multiple = Multiple(gemm.rows),
                  .row_run = gemm.FindRowRun().length,
                  .is_strided = loops.back().lhs_stride.constant().value_or(in_a_line) >= in_a_line,
                  .is_packed = ContractOp(op_).panels.has_value()};
    if (ContractOp(op_).is_block_scaled()) size.block_steps = gemm.block_steps();
    for (const SumLoop& loop : loops) {
      if (size.depth) size.sum_loops.push_back(*loop.count.constant());
    }
    return size;
  }

  ContractionSchedule ScheduleContraction(Threading threading) const {
    const ContractOp contract(op_);
    const MatrixUnit* unit = InstructionFor(finder_.module(), op_, policy_.target());
    CHECK(unit != nullptr) << "LowerContractions must leave only contractions that have a matrix unit";
    Gemm gemm(finder_, row_, *unit);
    if (gemm.is_empty()) return {.unit = *unit, .is_packed = contract.panels.has_value()};
    const GemmSize size = Measure(gemm, *unit);
    ContractionSchedule schedule = ScheduleGemm(size, *unit, policy_);

    // A result that fits L1 is likely to be there already.
    const int64_t results = Product(gemm.extents).constant().value_or(limits::kElements);
    schedule.prefetches_epilogue = results * ByteSize(unit->accumulator) > policy_.target().l1_bytes;
    for (const int64_t axis : gemm.batch_axes) gemm.outer[axis] = indexer_.Variable(gemm.extents[axis]);
    const Polynomial column = indexer_.Variable(gemm.columns());
    schedule.vectorises_epilogue = gemm.CanVectoriseEpilogue(gemm.At(indexer_.Variable(gemm.rows), column), column);
    // With one tile of rows, as in a recurrent cell, the time goes on reading the second operand.
    schedule.alternates = is_shared_ && threading == Threading::kEqualShares && size.rows == schedule.tile.rows;
    return schedule;
  }

  // A block has enough queries to repay copying its keys, which take about as much room as L1 has.
  AttentionSchedule ScheduleAttention() const {
    constexpr int64_t kMostQueries = 256;
    constexpr int64_t kKeyElements = 8192;
    constexpr int64_t kWidestTile = 64;
    constexpr int64_t kMostKeys = 256;
    constexpr int64_t kPlentyOfBlocks = 8;
    const Attention attention(finder_);
    const MatrixUnit& unit = *InstructionFor(finder_.module(), op_, policy_.target());
    const auto columns = std::clamp(static_cast<int64_t>(std::bit_floor<uint64_t>(attention.value_width)),
                                    unit.panel_columns, kWidestTile);
    const ContractionSchedule tiles = ScheduleGemm({.columns = columns, .depth = attention.key_width}, unit, policy_);
    int64_t queries = kMostQueries;
    if (const std::optional<int64_t> all = attention.queries.constant()) {
      const int64_t batches = std::max<int64_t>(1, Multiple(attention.batches));
      queries = CeilDivide(*all, std::max(CeilDivide(*all, kMostQueries), CeilDivide(kPlentyOfBlocks, batches)));
    }
    const int64_t keys = std::clamp(kKeyElements / attention.key_width, kWidestTile, kMostKeys);
    return {.tiles = tiles,
            .block_queries = RoundUp(queries, tiles.tile.rows),
            .block_keys = RoundUp(keys, tiles.tile_columns()),
            .skips_hidden = attention.CanSkipHidden()};
  }

  const AccessFinder& finder_;
  Indexer& indexer_;
  const Op& op_;  // The anchor, or else the root.
  Row row_;
  const Policy& policy_;
  int64_t lanes_;
  bool is_shared_;
};

bool IsLong(const Kernel& kernel) { return kernel.cycles >= kLongKernelCycles; }

Threading ChooseThreading(const Module& module, const Kernel& kernel) {
  const ValueId root = kernel.parts[0].stage->root;
  // Later rows of a scatter overwrite earlier ones, so it keeps its order.
  const bool is_serial = module.definition(root)->kind == OpKind::kScatter || module.type(root).rank() == 0;
  if (is_serial || kernel.cycles < kFewestParallelCycles) return Threading::kFirstThread;
  return IsLong(kernel) ? Threading::kWorkStealing : Threading::kEqualShares;
}

KernelSchedule ScheduleKernel(const Stages& stages, const Kernel& kernel, Threading threading, const Policy& policy) {
  KernelSchedule schedule{.threading = threading,
                          .pieces_per_thread = threading == Threading::kWorkStealing ? kPiecesPerThread : 0,
                          .checks_in = IsLong(kernel) && threading == Threading::kFirstThread};
  Indexer indexer(stages.module());
  const auto schedule_stages = [&](bool assume_equal) {
    indexer.set_assume_equal(assume_equal);
    std::vector<StageSchedule> schedules;
    for (const Kernel::Part& part : kernel.parts) {
      const AccessFinder finder(stages, *part.stage, indexer);
      schedules.push_back(
          StageScheduler(finder, part, policy, schedule.is_parallel() && !kernel.is_fused()).Run(threading));
    }
    return schedules;
  };
  const bool stretches = !DynamicBroadcasts(stages.module(), kernel, indexer).empty();
  schedule.stages = schedule_stages(true);
  if (stretches) schedule.stretched_stages = schedule_stages(false);
  return schedule;
}

// The length of a call that loops or recurses is not known, so it counts as long.
bool RepaysThreads(const FunctionPlan& entry) {
  double cycles = 0;
  for (const PlanStep& step : entry.steps) {
    if (step.op != nullptr && (step.op->kind == OpKind::kRepeat || step.op->kind == OpKind::kCall)) return true;
    cycles += step.kernel.cycles;
  }
  return cycles >= kFewestThreadedCycles;
}

// A long kernel gives the caller its own chances to stop, so it does not count.
int64_t CheckInPeriod(const FunctionPlan& function) {
  constexpr double kCyclesBetweenChances = 1e7;  // A few milliseconds.
  constexpr double kLongestPeriod = 4096;        // For a loop of scalars, whose time is not estimated.
  double cycles = 1;
  for (const PlanStep& step : function.steps) cycles += IsLong(step.kernel) ? 0 : step.kernel.cycles;
  const double period = std::clamp(kCyclesBetweenChances / cycles, 1.0, kLongestPeriod);
  return static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(period)));
}

}  // namespace

void ScheduleKernels(Plan& plan, const Policy& policy) {
  const bool may_share = RepaysThreads(plan.functions[0]);
  for (FunctionPlan& function : plan.functions) {
    function.check_in_period = CheckInPeriod(function);
    for (const PlanStep& step : function.steps) {
      if (step.kind != PlanStep::Kind::kKernel) continue;
      const Threading threading = may_share ? ChooseThreading(plan.module(), step.kernel) : Threading::kFirstThread;
      plan.schedules[step.kernel.id] = ScheduleKernel(*plan.stages, step.kernel, threading, policy);
      plan.threaded |= threading != Threading::kFirstThread;
    }
  }
  if (!plan.threaded) return;
  const auto is_parallel = [&](const Kernel& kernel) { return plan.ScheduleOf<KernelSchedule>(kernel).is_parallel(); };
  for (FunctionPlan& function : plan.functions) PlaceBarriers(*plan.stages, function, is_parallel);
}

}  // namespace fgc::host
