#include "compiler/schedule/plan_verifier.h"

#include <algorithm>
#include <bit>
#include <map>
#include <string_view>
#include <tuple>

#include "absl/strings/str_cat.h"
#include "compiler/ir/core_ops.h"
#include "compiler/schedule/attention_geometry.h"
#include "compiler/schedule/copies.h"
#include "compiler/schedule/gpu/geometry.h"
#include "compiler/schedule/gpu/library.h"
#include "compiler/schedule/gpu/tiling.h"
#include "compiler/schedule/host/geometry.h"
#include "compiler/schedule/host/tiling.h"
#include "compiler/schedule/liveness.h"

namespace fgc {
namespace {

using enum Stage::Kind;

Diagnostic Broken(std::string_view subject, std::string_view problem) {
  return Diagnostic{Code::kMalformedFile, absl::StrCat("in the plan, ", subject, " ", problem)}.Help(
      "compiler/schedule/plan_verifier.h has the rules of a plan");
}

class KernelVerifier {
 public:
  KernelVerifier(const Plan& plan, const Kernel& kernel)
      : plan_(plan), module_(plan.module()), kernel_(kernel), indexer_(module_) {}

  Checked<> Run() {
    FGC_TRY(Require(kernel_.id < plan_.schedules.size(), "has no schedule"));
    return std::visit([&](const auto& schedule) { return VerifyKernel(schedule); }, plan_.schedules[kernel_.id]);
  }

 private:
  Checked<> Require(bool holds, std::string_view problem) const {
    if (holds) return {};
    return Broken("the kernel " + Describe(module_, kernel_), problem);
  }

  const Stage& stage() const { return *part_->stage; }
  const Op& op() const { return *module_.definition(stage().domain()); }
  Checked<> RequireKind(bool matches) const { return Require(matches, "has a schedule for another kind of stage"); }

  Checked<> VerifyKernel(const host::KernelSchedule& schedule) {
    FGC_TRY(Require(!schedule.is_parallel() || plan_.threaded, "is parallel, but the plan has one thread"));
    FGC_TRY(Require(schedule.threading != host::Threading::kWorkStealing || schedule.pieces_per_thread > 0,
                    "has no pieces to steal"));
    shares_stage_ = schedule.is_parallel() && !kernel_.is_fused();
    return VerifyVersions(schedule);
  }

  Checked<> VerifyKernel(const gpu::SizedSchedules& schedules) {
    for (const gpu::KernelSchedule& schedule : schedules) FGC_TRY(VerifyKernel(schedule));
    return {};
  }

  Checked<> VerifyKernel(const gpu::KernelSchedule& schedule) {
    FGC_TRY(Require(plan_.target.device.has_value(), "has a schedule for a GPU"));
    const bool may_have_bands = kernel_.is_fused() && gpu::FindRowRuns(*plan_.stages, kernel_, indexer_).are_aligned;
    FGC_TRY(Require(schedule.band_rows == 1 || (schedule.band_rows > 1 && may_have_bands), "cannot have such bands"));
    FGC_TRY(VerifyVersions(schedule));
    const bool is_lone_sum = !kernel_.is_fused() && stage().anchor.valid();
    FGC_TRY(Require(schedule.parts == 1 || (schedule.parts > 1 && is_lone_sum), "cannot be cut into such parts"));
    if (schedule.library) FGC_TRY(VerifyLibrary(*schedule.library));
    return Require(gpu::SharedBytes(module_, kernel_, schedule) <= plan_.target.device->shared_bytes,
                   "needs more shared memory than a block has");
  }

  template <typename Schedule>
  Checked<> VerifyVersions(const Schedule& schedule) {
    const size_t count = kernel_.parts.size();
    const bool stretches = !DynamicBroadcasts(module_, kernel_, indexer_).empty();
    FGC_TRY(Require(schedule.stages.size() == count && schedule.stretched_stages.size() == (stretches ? count : 0),
                    "does not have a schedule for each stage"));
    for (const auto* version : {&schedule.stages, &schedule.stretched_stages}) {
      indexer_.set_assume_equal(version == &schedule.stages);
      for (size_t i = 0; i < version->size(); ++i) {
        part_ = &kernel_.parts[i];
        FGC_TRY(std::visit([&](const auto& held) { return VerifyStage(held); }, (*version)[i]));
      }
    }
    return {};
  }

  Checked<> VerifyUnit(const MatrixUnit& unit, MatrixUnit::Kind kind) const {
    const ContractOp contract(op());
    const auto is_same = [&](const MatrixUnit& row) { return row.spelling == unit.spelling && row.n == unit.n; };
    FGC_TRY(Require(unit.kind == kind && std::ranges::any_of(plan_.target.matrix_units, is_same),
                    "uses a matrix unit that the target does not have"));
    return Require(unit.lhs == module_.type(contract.lhs).dtype && unit.rhs == module_.type(contract.rhs).dtype &&
                       (contract.is_block_scaled() || unit.accumulator == module_.type(stage().anchor).dtype) &&
                       (contract.has_nibbles || !unit.only_nibbles),
                   "uses a matrix unit for other types");
  }

  // The host's stages. If no loop were divided, every thread would do all the work, and they would race.

  Checked<> VerifySharing(const host::LoopSchedule& loops) const {
    const int divided = (loops.shared_axes ? 1 : 0) + (loops.inner.shared ? 1 : 0);
    return Require(!shares_stage_ || divided == 1, "must divide exactly one loop between its threads");
  }

  Checked<> VerifyStage(const std::vector<host::CopySchedule>& copies) const {
    FGC_TRY(RequireKind(stage().kind == kMap || stage().kind == kConcat || stage().kind == kWrite));
    FGC_TRY(Require(copies.size() == CountCopies(module_, stage()), "does not have a schedule for each part"));
    FGC_TRY(Require(!shares_stage_ || op().kind != OpKind::kScatter, "cannot be shared, since its rows have an order"));
    for (const host::CopySchedule& copy : copies) FGC_TRY(VerifySharing(copy.loops));
    return {};
  }

  Checked<> VerifyStage(const host::ReductionSchedule& reduction) const {
    FGC_TRY(RequireKind(stage().kind == kReduce));
    FGC_TRY(Require(reduction.accumulators > 0 && reduction.accumulators < plan_.target.registers,
                    "has accumulators that do not fit the registers"));
    const bool is_along = reduction.kind == host::ReductionSchedule::Kind::kAlongTerms;
    FGC_TRY(Require(is_along ? !reduction.loops.inner.shared : reduction.loops.inner.vectorised,
                    "has an inner loop that does not suit its kind of reduction"));
    FGC_TRY(Require(reduction.batch_terms == 0 || ReduceOp(op()).combiner == OpKind::kAdd, "can batch only a sum"));
    if (reduction.kind == host::ReductionSchedule::Kind::kSlidingWindows) {
      const Shape& shape = module_.type(stage().anchor).shape;
      const Shape kept = Pick(shape, OtherAxes(std::ssize(shape), part_->row_axes));
      const auto& [axis, first, middle_runs, last] = reduction.windows;
      const Dim covered = first + middle_runs * reduction.accumulators + last;
      FGC_TRY(Require(axis < kept.size() && (!kept[axis].is_static() || kept[axis] == covered),
                      "has runs that do not cover its windows"));
    }
    return VerifySharing(reduction.loops);
  }

  Checked<> VerifyStage(const host::RowwiseSchedule& rowwise) const {
    FGC_TRY(RequireKind(stage().kind == kScan || stage().kind == kSort));
    return VerifySharing({rowwise.shared_axes});
  }

  Checked<> VerifyStage(const host::ContractionSchedule& schedule) {
    FGC_TRY(RequireKind(stage().kind == kContract));
    const MatrixUnit& unit = schedule.unit;
    FGC_TRY(VerifyUnit(unit, MatrixUnit::Kind::kInstruction));
    FGC_TRY(Require(unit.m == 1 && unit.n == plan_.target.lanes && (unit.k == 1 || schedule.is_packed),
                    "uses a matrix unit of a shape that the micro-kernel does not have"));
    const AccessFinder finder(*plan_.stages, stage(), indexer_);
    host::Gemm gemm(finder, host::AnyRow(*part_, indexer_), unit);
    FGC_TRY(
        Require(gemm.roles.columns == Ints{std::ssize(gemm.extents) - 1}, "must have its columns on the last axis"));
    FGC_TRY(Require(schedule.is_packed == ContractOp(op()).panels.has_value(), "is wrong about its operand's packing"));
    if (gemm.is_empty()) return {};
    const std::vector<host::SumLoop> loops = gemm.SumLoops();
    FGC_TRY(Require(!loops.empty(), "has an operand whose summed axes have no fixed strides"));
    FGC_TRY(
        Require(host::FitsRegisters(schedule.tile, unit, plan_.target), "has a tile that does not fit the registers"));
    FGC_TRY(Require(host::SuitsShape(schedule.tile, {gemm.rows.constant(), gemm.columns().constant()}, unit),
                    "has a tile that does not suit its shape"));
    FGC_TRY(
        Require(std::min({schedule.block_tiles, schedule.block_strips, schedule.unroll}) > 0, "has an empty block"));
    FGC_TRY(Require(
        schedule.run_strips == 1 || (schedule.run_strips == schedule.block_strips && schedule.chunk_steps.empty()),
        "must take one strip at a time, or all of a block's with the whole sum"));
    FGC_TRY(
        Require(schedule.streams || schedule.prefetched_lines == 0, "prefetches an operand that it does not stream"));
    FGC_TRY(Require(
        !ContractOp(op()).is_block_scaled() || (schedule.unroll == gemm.block_steps() && schedule.chunk_steps.empty()),
        "must take its scaled blocks one at a time, in one chunk"));
    for (size_t i = 0; i < schedule.chunk_steps.size(); ++i) {
      FGC_TRY(Require(i < loops.size() && loops[i].count.constant() && schedule.chunk_steps[i] > 0,
                      "can cut only the static loops of its sum into chunks"));
    }
    return {};
  }

  Checked<> VerifyStage(const host::AttentionSchedule& schedule) {
    FGC_TRY(RequireKind(stage().kind == kAttention));
    const host::ContractionSchedule& tiles = schedule.tiles;
    FGC_TRY(VerifyUnit(tiles.unit, MatrixUnit::Kind::kInstruction));
    FGC_TRY(Require(host::FitsRegisters(tiles.tile, tiles.unit, plan_.target),
                    "has a tile that does not fit the registers"));
    FGC_TRY(Require(schedule.block_queries % tiles.tile.rows == 0 && schedule.block_keys % tiles.tile_columns() == 0,
                    "has blocks that are not whole tiles"));
    const AccessFinder finder(*plan_.stages, stage(), indexer_);
    return Require(!schedule.skips_hidden || Attention(finder).CanSkipHidden(), "cannot tell which tiles are hidden");
  }

  // A GPU's stages.

  Checked<> VerifyLanes(int64_t lanes) const {
    return Require(lanes == 1 || lanes == gpu::kVectorLanes, "has a vector of a width that a thread cannot move");
  }

  Checked<> VerifyStage(const std::vector<gpu::CopySchedule>& copies) const {
    FGC_TRY(RequireKind(stage().kind == kMap || stage().kind == kConcat || op().kind == OpKind::kUpdate));
    FGC_TRY(Require(copies.size() == CountCopies(module_, stage()), "does not have a schedule for each part"));
    for (const gpu::CopySchedule& copy : copies) FGC_TRY(VerifyLanes(copy.lanes));
    return {};
  }

  Checked<> VerifyStage(const gpu::ReductionSchedule& reduction) const {
    FGC_TRY(RequireKind(stage().kind == kReduce));
    const int64_t ways = reduction.threads.ways;
    FGC_TRY(Require(std::has_single_bit(static_cast<uint64_t>(ways)) && ways > 0 && ways <= gpu::kBlockThreads,
                    "has a count of threads for each result that does not divide a block"));
    FGC_TRY(
        Require(reduction.batch_iterations == 0 || ReduceOp(op()).combiner == OpKind::kAdd, "can batch only a sum"));
    return VerifyLanes(reduction.lanes);
  }

  Checked<> VerifyStage(const gpu::ContractionSchedule& schedule) {
    FGC_TRY(RequireKind(stage().kind == (schedule.is_attention() ? kAttention : kContract)));
    if (!schedule.is_attention()) FGC_TRY(VerifyUnit(schedule.unit, MatrixUnit::Kind::kInstruction));
    FGC_TRY(Require(gpu::FitsBlock(schedule), "has a tile that does not fit a block's threads and registers"));
    for (const gpu::OperandLoads& loads : schedule.loads) {
      if (!loads.is_async) FGC_TRY(VerifyLanes(loads.lanes));
    }
    return VerifyLanes(schedule.store_lanes);
  }

  Checked<> VerifyLibrary(const gpu::LibrarySchedule& schedule) {
    const std::optional<gpu::LibraryCall> call = gpu::FindLibraryCall(*plan_.stages, stage(), indexer_);
    FGC_TRY(Require(!kernel_.is_fused() && call && (call->root || !schedule.stores_root),
                    "is not a plain GEMM, which is all that the library can do"));
    return VerifyUnit(schedule.unit, MatrixUnit::Kind::kLibrary);
  }

  Checked<> VerifyStage(const gpu::ScanSchedule& /*scan*/) const { return RequireKind(stage().kind == kScan); }
  Checked<> VerifyStage(const gpu::SortSchedule& /*sort*/) const { return RequireKind(stage().kind == kSort); }

  Checked<> VerifyStage(const gpu::ScatterSchedule& scatter) const {
    FGC_TRY(RequireKind(op().kind == OpKind::kScatter));
    return Require(scatter.is_atomic ? gpu::CanScatterAtomically(module_, op())
                                     : std::min({scatter.columns, scatter.rows_of_a_warp, scatter.most_warps,
                                                 scatter.indices_of_a_lane}) > 0,
                   "cannot be scattered in that way");
  }

  const Plan& plan_;
  const Module& module_;
  const Kernel& kernel_;
  Indexer indexer_;
  const Kernel::Part* part_ = nullptr;
  bool shares_stage_ = false;  // The host's threads divide the stage's own loops, and not the kernel's rows.
};

// One interval of time, as liveness.h counts it, for which a buffer holds something.
struct Tenancy {
  int begin;
  int end;
  int buffer;
  ValueId value;
};

std::vector<Tenancy> FindTenancies(const FunctionPlan& function) {
  std::vector<Tenancy> tenancies;
  for (const auto& [value, range] : FindLiveRanges(function)) {
    for (const auto& [begin, end] : range) tenancies.push_back({begin, end, function.buffer_of.at(value), value});
  }
  for (int s = 0; s < std::ssize(function.steps); ++s) {
    for (const Move& move : function.steps[s].moves) {
      if (move.through >= 0) tenancies.push_back({ReadTime(s), WriteTime(s), move.through, move.from});
    }
  }
  std::ranges::stable_sort(tenancies, {}, &Tenancy::begin);
  return tenancies;
}

// Goes through time, and remembers the latest tenant of each range of memory. Those ranges never overlap, so each new
// tenant finds the ones that it displaces by one search.
Checked<> VerifyBuffers(const Module& module, const FunctionPlan& function) {
  using Address = std::pair<int, int64_t>;  // A slot and an offset. Each buffer of the caller's has a negative slot.
  const auto start_of = [&](int index) {
    const Buffer& buffer = function.buffers[index];
    return Address{buffer.state.valid() ? -1 - index : buffer.slot, buffer.offset};
  };
  const auto end_of = [&](int index) {
    return Address{start_of(index).first, start_of(index).second + std::max<int64_t>(function.buffers[index].bytes, 1)};
  };
  std::map<Address, Tenancy> by_end;
  for (const Tenancy& next : FindTenancies(function)) {
    const Type& type = module.type(next.value);
    const Buffer& buffer = function.buffers[next.buffer];
    if (buffer.slot == 0 && !buffer.state.valid() &&
        (StaticSize(type.shape).value_or(0) * ByteSize(type.dtype) > buffer.bytes ||
         buffer.offset + buffer.bytes > function.arena_bytes)) {
      return Broken("a value of " + type.Text(), "does not fit its place in the arena");
    }
    auto earlier = by_end.upper_bound(start_of(next.buffer));
    while (earlier != by_end.end() && start_of(earlier->second.buffer) < end_of(next.buffer)) {
      const Tenancy& last = earlier->second;
      const auto& overwritable = function.steps[StepAt(next.begin)].kernel.overwritable;
      const bool is_overwritten = last.end == next.begin && last.buffer == next.buffer &&
                                  std::ranges::count(overwritable, std::pair(next.value, last.value)) > 0;
      if (last.end >= next.begin && !is_overwritten) {
        return Broken(
            "a value of " + type.Text(),
            absl::StrCat("shares memory with one of ", module.type(last.value).Text(), " that is still alive"));
      }
      earlier = by_end.erase(earlier);
    }
    by_end.emplace(end_of(next.buffer), next);
  }
  return {};
}

}  // namespace

Checked<> Verify(const Plan& plan) {
  if (std::ranges::count(plan.module().ops, OpKind::kConvolution, &Op::kind) > 0) {
    return Broken("a convolution", "has not been lowered");
  }
  for (const FunctionPlan& function : plan.functions) {
    for (const PlanStep& step : function.steps) {
      if (step.kind == PlanStep::Kind::kKernel) FGC_TRY(KernelVerifier(plan, step.kernel).Run());
    }
    FGC_TRY(VerifyBuffers(plan.module(), function));
  }
  return {};
}

}  // namespace fgc
