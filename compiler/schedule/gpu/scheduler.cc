#include "compiler/schedule/gpu/scheduler.h"

#include <algorithm>
#include <bit>
#include <ranges>
#include <span>

#include "absl/log/check.h"
#include "compiler/base/limits.h"
#include "compiler/ir/core_ops.h"
#include "compiler/ir/core_types.h"
#include "compiler/schedule/barriers.h"
#include "compiler/schedule/gpu/geometry.h"
#include "compiler/schedule/gpu/launches.h"
#include "compiler/schedule/gpu/tiling.h"

namespace fgc::gpu {
namespace {

// The last part of an index that is not always 0, or else 0.
Polynomial Innermost(const Index& variables) {
  for (const Polynomial& variable : variables | std::views::reverse) {
    if (variable != 0) return variable;
  }
  return 0;
}

// Several lanes, if they are wanted and divide the extent.
int64_t LanesFor(const Polynomial& extent, bool wanted) {
  return wanted && extent.Split(kVectorLanes).second == 0 ? kVectorLanes : 1;
}

// Schedules work that has this many multiprocessors to keep busy. That is 1 for work that one block does alone.
class Scheduler {
 public:
  Scheduler(const Stages& stages, const Policy& policy, Indexer& indexer, int64_t multiprocessors)
      : stages_(stages),
        module_(stages.module()),
        policy_(policy),
        indexer_(indexer),
        multiprocessors_(multiprocessors) {}

  KernelSchedule ScheduleKernel(const Kernel& kernel) const {
    const bool stretches = !DynamicBroadcasts(module_, kernel, indexer_).empty();
    KernelSchedule schedule;
    std::vector<Box> boxes;
    if (kernel.is_fused()) {
      const RowRuns runs = FindRowRuns(stages_, kernel, indexer_);
      schedule.band_rows = runs.are_aligned ? ChooseBandRows(kernel, runs) : 1;
      const Band band(runs, schedule.band_rows, indexer_);
      for (const Kernel::Part& part : kernel.parts) boxes.push_back(band.BoxOf(part));
    } else {
      boxes.push_back({indexer_.Extents(kernel.parts[0].stage->domain())});
    }
    const Scheduler of_a_stage(stages_, policy_, indexer_, kernel.is_fused() ? 1 : multiprocessors_);
    const auto schedule_stages = [&](bool assume_equal) {
      indexer_.set_assume_equal(assume_equal);
      std::vector<StageSchedule> schedules;
      for (size_t i = 0; i < boxes.size(); ++i) {
        schedules.push_back(of_a_stage.ScheduleStage({stages_, *kernel.parts[i].stage, indexer_}, boxes[i]));
      }
      return schedules;
    };
    schedule.stages = schedule_stages(true);
    if (stretches) schedule.stretched_stages = schedule_stages(false);
    return schedule;
  }

 private:
  // What a count is likely to be, with the policy's guess for each dynamic extent.
  int64_t Typical(const Polynomial& count) const {
    double total = 0;
    for (const Polynomial highest = indexer_.Highest(count); const Polynomial::Term& term : highest.terms()) {
      auto product = static_cast<double>(term.coefficient);
      for (size_t i = 0; i < term.factors.size(); ++i) product *= static_cast<double>(policy_.guesses().extent);
      total += product;
    }
    return static_cast<int64_t>(std::clamp<double>(total, 1, limits::kElements));
  }

  // How many reads move by exactly one element, and how many by more, with each step of a variable.
  struct Strides {
    int adjacent = 0;
    int scattered = 0;
  };

  Strides StridesAlong(const PointReads& reads, const Polynomial& variable) const {
    Strides strides;
    if (variable == 0) return strides;
    for (const Access& access : reads.memory) {
      const std::optional<Polynomial> stride = indexer_.Stride(access.offset, SymbolOf(variable));
      if (stride == 1) {
        ++strides.adjacent;
      } else if (stride != 0) {
        ++strides.scattered;
      }
    }
    return strides;
  }

  // Enough rows to give each thread some work, unless that leaves multiprocessors idle or shared memory short.
  int64_t ChooseBandRows(const Kernel& kernel, const RowRuns& runs) const {
    constexpr int64_t kPointsOfABlock = 16 * kBlockThreads;  // Enough to repay the barrier after each stage.
    constexpr int64_t kUsualBytes = 32 << 10;                // Several blocks then fit on one multiprocessor.
    // The rows of a band share their reads of a contraction's second operand.
    constexpr int64_t kContractionRows = 64;
    constexpr int64_t kFewestContractionRows = 8;
    int64_t row_bytes = 0;
    for (const auto& [value, size] : kernel.locals) row_bytes += size * ByteSize(module_.type(value).dtype);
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

  StageSchedule ScheduleStage(const AccessFinder& finder, const Box& box) const {
    const Op& op = *module_.definition(finder.stage().domain());
    switch (finder.stage().kind) {
      case Stage::Kind::kContract:
        if (IsLibraryCall(op)) return LibrarySchedule{UnitOf(op, MatrixUnit::Kind::kLibrary)};
        return ScheduleContraction(finder, op, box);
      case Stage::Kind::kReduce:
        return ScheduleReduction(finder, op, box);
      case Stage::Kind::kScan:
        return ScheduleScan(box);
      case Stage::Kind::kAttention:  // The policy does not stream any.
        UnexpectedOp(OpKind::kContract);
      case Stage::Kind::kSort:
        return SortSchedule{};
      case Stage::Kind::kScalar:
      case Stage::Kind::kMap:
      case Stage::Kind::kConcat:
      case Stage::Kind::kWrite:
        break;
    }
    if (op.kind == OpKind::kScatter) return ScheduleScatter(op);
    std::vector<CopySchedule> copies;
    ForEachCopy(finder, [&](const ElementCopy& copy, size_t) {
      copies.push_back(ScheduleCopy(finder, PlaceInBox(finder, copy, box)));
    });
    return copies;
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

  // Threads lie along whichever direction memory does, and there are enough of them to keep the device busy.
  ThreadMapping MapThreads(int64_t results, int64_t loads, bool along_terms) const {
    constexpr int64_t kBlocksOfAMultiprocessor = 4;  // Enough to hide the latency of memory.
    constexpr int64_t kFewestLoadsOfAThread = 8;     // To repay joining its total with the others.
    constexpr int64_t kFloatsInASector = 8;          // Fewer neighbouring results would waste part of each read.
    const int64_t wanted = kBlockThreads * (multiprocessors_ == 1 ? 1 : multiprocessors_ * kBlocksOfAMultiprocessor);
    const int64_t fewest_slots = along_terms ? 1 : std::min(kFloatsInASector, results);
    ThreadMapping threads{1, along_terms};
    while (along_terms && threads.ways < kWarpLanes && 2 * threads.ways <= loads) threads.ways *= 2;
    while (results * threads.ways < wanted && loads >= kFewestLoadsOfAThread * threads.ways &&
           threads.slots() > fewest_slots) {
      threads.ways *= 2;
    }
    return threads;
  }

  ReductionSchedule ScheduleReduction(const AccessFinder& finder, const Op& op, const Box& box) const {
    constexpr int kLoadsInFlight = 4;
    constexpr int64_t kMostUnrolled = 32;      // This covers a 5 x 5 window.
    constexpr int64_t kBatchIterations = 256;  // With vectors that is the host's 1,024 terms.
    const Polynomial results = Product(box.extents);
    const Polynomial terms = Product(finder.Summed());
    const PointReads reads = ReadsOfOperand(finder, 0, box);
    const Strides of_terms = StridesAlong(reads, Innermost(reads.summed));
    const bool along_terms = results == 1 || of_terms.scattered < StridesAlong(reads, Innermost(reads.kept)).scattered;
    const int64_t lanes = LanesFor(terms, along_terms && of_terms.adjacent > 0 && of_terms.scattered == 0);
    const Polynomial loads = terms.Split(lanes).first;
    const ThreadMapping threads = MapThreads(Typical(results), Typical(loads), along_terms);

    const int64_t iterations = loads.constant() ? CeilDivide(*loads.constant(), threads.ways) : INT64_MAX;
    const bool rounds = ReduceOp(op).combiner == OpKind::kAdd && module_.type(op.result()).dtype == DType::kF32;
    return {.threads = threads,
            .lanes = lanes,
            .unroll = threads.ways == 1 && iterations <= kMostUnrolled ? static_cast<int>(iterations) : kLoadsInFlight,
            .batch_iterations = rounds && iterations > kBatchIterations ? kBatchIterations : 0};
  }

  const MatrixUnit& UnitOf(const Op& op, MatrixUnit::Kind kind) const {
    const ContractOp contract(op);
    const MatrixUnit* unit = FindMatrixUnit(policy_.target(), kind, module_.type(contract.lhs).dtype,
                                            module_.type(contract.rhs).dtype, contract.accumulator);
    CHECK(unit != nullptr) << "LowerContractions must leave only contractions that have a matrix unit";
    return *unit;
  }

  // Neighbouring threads load whichever elements are neighbours in memory.
  ContractionSchedule ScheduleContraction(const AccessFinder& finder, const Op& op, const Box& box) const {
    const LabelRoles roles = Roles(module_, op);
    const auto count = [&](const Ints& axes) { return Product(Pick(box.extents, axes)); };
    const Polynomial depth = Product(finder.Summed());
    const auto loads_of = [&](int operand, const Ints& axes) {
      const PointReads reads = ReadsOfOperand(finder, operand, box);
      if (StridesAlong(reads, Innermost(reads.summed)).adjacent > 0) return OperandLoads{true, LanesFor(depth, true)};
      return OperandLoads{false,
                          LanesFor(count(axes), StridesAlong(reads, Innermost(Pick(reads.kept, axes))).adjacent > 0)};
    };
    const MatrixUnit& unit = UnitOf(op, MatrixUnit::Kind::kInstruction);
    const GemmSize size{Typical(count(roles.batch)), Typical(count(roles.rows)), Typical(count(roles.columns)),
                        Typical(depth)};
    return {.unit = unit,
            .tile = ChooseTile(size, unit, multiprocessors_),
            .loads = {loads_of(0, roles.rows), loads_of(1, roles.columns)},
            .store_lanes = LanesFor(count(roles.columns), true)};
  }

  // A block takes a row if the rows are long, and too few to give every warp one.
  ScanSchedule ScheduleScan(const Box& box) const {
    const Polynomial rows = Product(std::span(box.extents).first(box.extents.size() - 1));
    return {Typical(box.extents.back()) > kBlockThreads && Typical(rows) < kWarps * multiprocessors_};
  }

  ScatterSchedule ScheduleScatter(const Op& op) const {
    constexpr int64_t kRowsOfAWarp = 8;  // Every warp reads all the indices, so it should find some rows of its own.
    if (CanScatterAtomically(module_, op)) return {.is_atomic = true};
    const Index table = indexer_.Extents(ScatterOp(op).indices);
    const Index extents = indexer_.Extents(op.result());
    const Polynomial destinations = Product(std::span(extents).first(*table[1].constant()));
    return {.blocks = std::min({CeilDivide(Typical(table[0]), kRowsOfAWarp * kWarps),
                                CeilDivide(Typical(destinations), kWarps), multiprocessors_})};
  }

  const Stages& stages_;
  const Module& module_;
  const Policy& policy_;
  Indexer& indexer_;
  int64_t multiprocessors_;
};

}  // namespace

void ScheduleKernels(Plan& plan, const Policy& policy) {
  const Device& device = *policy.target().device;
  for (FunctionPlan& function : plan.functions) {
    PlaceBarriers(*plan.stages, function, [](const Kernel& /*kernel*/) { return true; });
    function.launches = PlanLaunches(*plan.stages, function, device);
    for (const auto& action : function.launches->actions) {
      const Launch* launch = std::get_if<Launch>(&action);
      if (launch == nullptr) continue;
      const int64_t multiprocessors = launch->kind == Launch::Kind::kSingleBlock ? 1 : device.multiprocessors;
      for (const PlanStep& step : launch->steps) {
        if (step.kind != PlanStep::Kind::kKernel) continue;
        Indexer indexer(plan.module());
        plan.schedules[step.kernel.id] =
            Scheduler(*plan.stages, policy, indexer, multiprocessors).ScheduleKernel(step.kernel);
      }
    }
  }
}

}  // namespace fgc::gpu
