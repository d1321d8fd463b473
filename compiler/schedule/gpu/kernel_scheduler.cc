#include "compiler/schedule/gpu/kernel_scheduler.h"

#include <algorithm>
#include <bit>
#include <span>

#include "compiler/ir/core_ops.h"

namespace fgc::gpu {
namespace {

// Enough blocks to hide the latency of memory.
constexpr int64_t kBlocksOfAMultiprocessor = 4;

// It has so many multiprocessors to keep busy. That is 1 for work that one block does alone.
class Scheduler {
 public:
  Scheduler(const Stages& stages, const Kernel& kernel, const Policy& policy, Indexer& indexer, Conditions conditions)
      : stages_(stages),
        module_(stages.module()),
        kernel_(kernel),
        policy_(policy),
        indexer_(indexer),
        conditions_(std::move(conditions)),
        multiprocessors_(conditions_.resources.multiprocessors) {}

  // The stretched version is seldom run, so it keeps the other's parts whether they suit it or not.
  KernelSchedule Run() const {
    const bool stretches = !DynamicBroadcasts(module_, kernel_, indexer_).empty();
    Conditions of_a_stage = conditions_;
    std::vector<Box> boxes;
    int64_t band_rows = 1;
    if (kernel_.is_fused()) {
      const RowRuns runs = FindRowRuns(stages_, kernel_, indexer_);
      band_rows = runs.are_aligned ? ChooseBandRows(runs) : 1;
      const Band band(runs, band_rows, indexer_);
      for (const Kernel::Part& part : kernel_.parts) boxes.push_back(band.BoxOf(part));
      of_a_stage.resources = {1, conditions_.resources.shared_bytes - policy_.fusion_limits().scratch_bytes};
      of_a_stage.smaller = nullptr;
    } else {
      boxes.push_back({indexer_.Extents(kernel_.parts[0].stage->domain())});
    }
    const auto schedule_stages = [&](bool assume_equal) {
      indexer_.set_assume_equal(assume_equal);
      const Scheduler scheduler(stages_, kernel_, policy_, indexer_, of_a_stage);
      KernelSchedule all = scheduler.ScheduleStage({stages_, *kernel_.parts[0].stage, indexer_}, boxes[0]);
      for (size_t i = 1; i < boxes.size(); ++i) {
        all.stages.push_back(scheduler.ScheduleStage({stages_, *kernel_.parts[i].stage, indexer_}, boxes[i]).stages[0]);
      }
      return all;
    };
    KernelSchedule schedule = schedule_stages(true);
    schedule.band_rows = band_rows;
    of_a_stage.smaller = nullptr;
    // A schedule that was kept has its second version already.
    if (stretches && schedule.stretched_stages.empty()) schedule.stretched_stages = schedule_stages(false).stages;
    return schedule;
  }

 private:
  int64_t Typical(const Polynomial& count) const { return conditions_.size.Typical(indexer_, count); }
  Strides StridesAlong(const PointReads& reads, const Polynomial& variable) const {
    return gpu::StridesAlong(indexer_, reads.memory, variable);
  }

  // Enough rows to give each thread some work, unless that leaves multiprocessors idle or shared memory short.
  int64_t ChooseBandRows(const RowRuns& runs) const {
    constexpr int64_t kPointsOfABlock = 16 * kBlockThreads;  // Enough to repay the barrier after each stage.
    constexpr int64_t kUsualBytes = 32 << 10;                // Several blocks then fit on one multiprocessor.
    // The rows of a band share their reads of a contraction's second operand.
    constexpr int64_t kContractionRows = 64;
    constexpr int64_t kFewestContractionRows = 8;
    int64_t row_bytes = 0;
    for (const auto& [value, size] : kernel_.locals) row_bytes += size * ByteSize(module_.type(value).dtype);
    int64_t points = 1;
    for (const Polynomial& of_stage : runs.row_points) points = std::max(points, Typical(of_stage));

    const int64_t room = runs.has_contraction ? policy_.fusion_limits().scratch_bytes : kUsualBytes;
    const int64_t fewest = runs.has_contraction ? kFewestContractionRows : std::max<int64_t>(1, kBlockThreads / points);
    const int64_t wanted = runs.has_contraction ? kContractionRows : std::max<int64_t>(1, kPointsOfABlock / points);
    const int64_t length = Typical(runs.length);
    auto rows = static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(wanted)));
    const auto leaves_some_idle = [&] { return Typical(runs.count) * CeilDivide(length, rows) < multiprocessors_; };
    while (rows > 1 && (rows * row_bytes > room || rows >= 2 * length || (rows > fewest && leaves_some_idle()))) {
      rows /= 2;
    }
    return rows;
  }

  KernelSchedule ScheduleStage(const AccessFinder& finder, const Box& box) const {
    const Op& op = *module_.definition(finder.stage().domain());
    switch (finder.stage().kind) {
      case Stage::Kind::kContract:
      case Stage::Kind::kAttention:
        return ScheduleProduct(finder, kernel_, box, conditions_);
      case Stage::Kind::kReduce:
        return ScheduleReduction(finder, op, box);
      case Stage::Kind::kScan:
        return {.stages = {ScheduleScan(box)}};
      case Stage::Kind::kSort:
        return {.stages = {SortSchedule{}}};
      case Stage::Kind::kScalar:
      case Stage::Kind::kMap:
      case Stage::Kind::kConcat:
      case Stage::Kind::kWrite:
        break;
    }
    if (op.kind == OpKind::kScatter) return {.stages = {ScheduleScatter(op)}};
    std::vector<CopySchedule> copies;
    ForEachCopy(finder, [&](const ElementCopy& copy, size_t) {
      copies.push_back(ScheduleCopy(finder, PlaceInBox(finder, copy, box)));
    });
    return {.stages = {copies}};
  }

  // It transposes if the reads lie better along an earlier axis than along the last, and both are long enough.
  CopySchedule ScheduleCopy(const AccessFinder& finder, const BoxedCopy& boxed) const {
    constexpr int64_t kShortestSide = 8;                     // Shorter ones leave most of a square empty.
    constexpr int64_t kPitch = kWarpLanes + 1;               // So that a column of the square lies in all the banks.
    constexpr int64_t kFewestInVectors = 2 * kBlockThreads;  // With fewer, vectors leave most of a block idle.
    if (boxed.is_empty()) return {};
    const PointReads reads = ReadsOfCopy(finder, boxed);
    const int64_t written = std::ranges::find(reads.kept, Innermost(reads.kept)) - reads.kept.begin();
    const int scattered = StridesAlong(reads, Innermost(reads.kept)).scattered;
    const auto is_long = [&](int64_t axis) { return Typical(boxed.box.extents[axis]) >= kShortestSide; };
    for (int64_t axis = 0; axis < written; ++axis) {
      const Strides along = StridesAlong(reads, reads.kept[axis]);
      if (along.adjacent > 0 && along.scattered < scattered && is_long(axis) && is_long(written)) {
        return {.transposition = Transposition{axis, written, kPitch}};
      }
    }
    const Polynomial total = Product(boxed.box.extents);
    return {.lanes = LanesFor(total, Typical(total) >= kFewestInVectors)};
  }

  // Threads lie along whichever direction memory does, and there are enough of them to keep the device busy. Across
  // the results, at least `neighbours` of them read together.
  ThreadMapping MapThreads(int64_t results, int64_t loads, bool along_terms, int64_t neighbours) const {
    constexpr int64_t kFewestLoadsOfAThread = 8;  // To repay joining its total with the others.
    const int64_t wanted = kBlockThreads * (multiprocessors_ == 1 ? 1 : multiprocessors_ * kBlocksOfAMultiprocessor);
    const int64_t fewest_slots = along_terms ? 1 : std::min(neighbours, results);
    ThreadMapping threads{1, along_terms};
    while (along_terms && threads.ways < kWarpLanes && 2 * threads.ways <= loads) threads.ways *= 2;
    while (results * threads.ways < wanted && loads >= kFewestLoadsOfAThread * threads.ways &&
           threads.slots() > fewest_slots) {
      threads.ways *= 2;
    }
    return threads;
  }

  // Several, if there would be few blocks, and they would take longer than a second launch does.
  int64_t CountParts(int64_t results, int64_t loads, const ThreadMapping& threads, size_t operands) const {
    constexpr int64_t kLoadsOfALaunch = 32;  // A thread makes about so many in that time.
    constexpr int64_t kFewestLoads = 4;
    const int64_t blocks = CeilDivide(results, threads.slots());
    const int64_t own_loads = loads / threads.ways * static_cast<int64_t>(operands);
    if (multiprocessors_ == 1 || blocks >= 2 * multiprocessors_ || own_loads < kLoadsOfALaunch / 2) return 1;
    if (own_loads < kLoadsOfALaunch && blocks * own_loads < multiprocessors_ * kFewestLoads) return 1;
    return std::min(CeilDivide(2 * kBlocksOfAMultiprocessor * multiprocessors_, blocks), own_loads / kFewestLoads);
  }

  KernelSchedule ScheduleReduction(const AccessFinder& finder, const Op& op, const Box& box) const {
    constexpr int kLoadsInFlight = 4;
    constexpr int64_t kFloatsInASector = 8;    // Fewer neighbouring results would waste part of each read.
    constexpr int64_t kMostUnrolled = 32;      // This covers a 5 x 5 window.
    constexpr int64_t kBatchIterations = 256;  // With vectors that is the host's 1,024 terms.
    const Polynomial results = Product(box.extents);
    const Polynomial terms = Product(finder.Summed());
    const PointReads reads = ReadsOfOperand(finder, 0, box);
    const Strides of_terms = StridesAlong(reads, Innermost(reads.summed));
    const bool along_terms = results == 1 || of_terms.scattered < StridesAlong(reads, Innermost(reads.kept)).scattered;
    const int64_t lanes = LanesFor(terms, along_terms && of_terms.adjacent > 0 && of_terms.scattered == 0);
    const Polynomial loads = terms.Split(lanes).first;
    ThreadMapping threads = MapThreads(Typical(results), Typical(loads), along_terms, kFloatsInASector);
    const auto count_parts = [&] { return CountParts(Typical(results), Typical(loads), threads, reads.memory.size()); };
    // Parts make blocks enough, so a warp can read whole lines.
    if (count_parts() > 1) threads = MapThreads(Typical(results), Typical(loads), along_terms, kWarpLanes);
    const int64_t parts = count_parts();

    const int64_t iterations = loads.constant() ? CeilDivide(*loads.constant(), threads.ways * parts) : INT64_MAX;
    const bool rounds = ReduceOp(op).combiner == OpKind::kAdd && module_.type(op.result()).dtype == DType::kF32;
    const ReductionSchedule reduction{
        .threads = threads,
        .lanes = lanes,
        .unroll =
            threads.ways * parts == 1 && iterations <= kMostUnrolled ? static_cast<int>(iterations) : kLoadsInFlight,
        .batch_iterations = rounds && iterations > kBatchIterations ? kBatchIterations : 0,
        .joining = MapThreads(Typical(results), parts, true, 1)};
    return {.parts = parts, .stages = {reduction}};
  }

  // A block takes a row if the rows are long, and too few to give every warp one.
  ScanSchedule ScheduleScan(const Box& box) const {
    const Polynomial rows = Product(std::span(box.extents).first(box.extents.size() - 1));
    return {Typical(box.extents.back()) > kBlockThreads && Typical(rows) < kWarps * multiprocessors_};
  }

  ScatterSchedule ScheduleScatter(const Op& op) const {
    constexpr int64_t kMostAtOnce = 8;
    if (CanScatterAtomically(module_, op)) return {.is_atomic = true};
    const int64_t rows = indexer_.Extents(ScatterOp(op).indices)[0].constant().value_or(kMostAtOnce * kWarpLanes);
    return {.columns = kVectorLanes * kWarpLanes,
            .rows_of_a_warp = 4,
            .most_warps = kWarps * (multiprocessors_ == 1 ? 1 : kBlocksOfAMultiprocessor * multiprocessors_),
            .indices_of_a_lane = std::clamp<int64_t>(CeilDivide(rows, kWarpLanes), 1, kMostAtOnce)};
  }

  const Stages& stages_;
  const Module& module_;
  const Kernel& kernel_;
  const Policy& policy_;
  Indexer& indexer_;
  Conditions conditions_;
  int64_t multiprocessors_;
};

}  // namespace

KernelSchedule ScheduleKernel(const Stages& stages, const Kernel& kernel, const Policy& policy,
                              const Conditions& conditions) {
  Indexer indexer(stages.module());
  return Scheduler(stages, kernel, policy, indexer, conditions).Run();
}

}  // namespace fgc::gpu
