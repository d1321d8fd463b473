#include "compiler/schedule/plan.h"

#include <algorithm>
#include <string_view>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "compiler/schedule/gpu/geometry.h"

namespace fgc {
namespace {

using absl::StrAppend;
using absl::StrCat;

// The ones that are not empty, with commas between them.
std::string List(std::vector<std::string> clauses) {
  std::erase(clauses, "");
  return absl::StrJoin(clauses, ", ");
}

std::string When(bool condition, std::string clause) { return condition ? std::move(clause) : ""; }

// The host's schedules.

std::string Text(const host::LoopSchedule& loops) {
  const auto axes = [](size_t count) { return Count(static_cast<int64_t>(count), "axis", "axes"); };
  const host::InnerLoopSchedule& inner = loops.inner;
  return List({When(inner.axes > 0, StrCat(inner.vectorised ? "vectors" : "scalars", " along ", axes(inner.axes))),
               When(inner.unrolled, "unrolled"), When(inner.shared, "threads share the inner loop"),
               When(loops.shared_axes.has_value(), StrCat("threads share ", axes(loops.shared_axes.value_or(0))))});
}

std::string Text(const host::CopySchedule& copy) {
  const std::string text = List({When(copy.transposed_axis.has_value(),
                                      StrCat("transposes axis ", copy.transposed_axis.value_or(0), " in registers")),
                                 When(copy.interleaves, "interleaves pairs"), Text(copy.loops)});
  return text.empty() ? "no loop" : text;
}

std::string Text(const host::ReductionSchedule& reduction) {
  std::string kind;
  switch (reduction.kind) {
    case host::ReductionSchedule::Kind::kAlongTerms:
      kind = "one result at a time";
      break;
    case host::ReductionSchedule::Kind::kAcrossResults:
      kind = "a result in each lane";
      break;
    case host::ReductionSchedule::Kind::kSlidingWindows:
      kind = StrCat("windows along axis ", reduction.windows.axis, " in runs of ", reduction.windows.first, " + ",
                    reduction.windows.middle_runs, " x ", reduction.accumulators, " + ", reduction.windows.last);
      break;
  }
  return List({kind, Text(reduction.loops), Count(reduction.accumulators, "accumulator"),
               When(reduction.unrolls_terms, "terms unrolled"),
               When(reduction.batch_terms > 0, StrCat("batches of ", reduction.batch_terms, " terms"))});
}

std::string Text(const host::ContractionSchedule& gemm) {
  return List({StrCat("tiles of ", gemm.tile.rows, " x ", gemm.tile_columns(), " by ", gemm.unit.spelling),
               StrCat("blocks of ", gemm.block_tiles, " x ", gemm.block_strips, " tiles"),
               When(gemm.run_strips < gemm.block_strips, "a strip at a time"),
               When(!gemm.chunk_steps.empty(), StrCat("k in chunks of ", absl::StrJoin(gemm.chunk_steps, " x "))),
               StrCat("k unrolled by ", gemm.unroll), gemm.is_packed ? "rhs packed" : "rhs in place",
               When(gemm.prefetched_lines > 0, StrCat("prefetches ", Count(gemm.prefetched_lines, "line"), " of rhs")),
               When(gemm.prefetches_epilogue, "prefetches the epilogue"),
               When(!gemm.vectorises_epilogue, "scalar epilogue"), When(gemm.alternates, "alternates direction"),
               When(gemm.has_single_row, "a tile for a single row")});
}

std::string Text(const host::AttentionSchedule& attention) {
  return List(
      {StrCat("online softmax over blocks of ", attention.block_queries, " queries x ", attention.block_keys, " keys"),
       StrCat("tiles of ", attention.tiles.tile.rows, " x ", attention.tiles.tile_columns()),
       When(attention.skips_hidden, "skips hidden tiles")});
}

std::string Text(const host::RowwiseSchedule& rowwise) {
  return List({"a row at a time", Text(host::LoopSchedule{rowwise.shared_axes})});
}

// A GPU's schedules.

std::string Text(const gpu::CopySchedule& copy) {
  if (!copy.transposition) return StrCat(Count(copy.lanes, "element"), " a thread");
  return StrCat("transposes axes ", copy.transposition->read_axis, " and ", copy.transposition->written_axis,
                " in shared memory");
}

std::string Text(const gpu::ReductionSchedule& reduction) {
  return List({StrCat(Count(reduction.threads.ways, "thread"), " a result"),
               reduction.threads.ways_are_adjacent ? "along the terms" : "across the results",
               StrCat(Count(reduction.lanes, "term"), " a load"), StrCat("unrolled by ", reduction.unroll),
               When(reduction.batch_iterations > 0, StrCat("batches of ", reduction.batch_iterations, " loads"))});
}

std::string Text(const gpu::OperandLoads& loads, std::string_view name) {
  return StrCat(name, loads.is_async ? " copied " : " computed ", loads.lanes, " at a time ",
                loads.along_depth ? "along" : "across", " k");
}

std::string Text(const gpu::ContractionSchedule& gemm) {
  const gpu::Tile& tile = gemm.tile;
  const std::string pipeline =
      List({When(gemm.groups() > 1, StrCat("k split over ", gemm.groups(), " groups")), Count(tile.stages, "stage")});
  if (gemm.is_attention()) {
    return List({StrCat("online softmax over ", tile.rows, " queries x ", tile.depth, " keys by ", gemm.unit.spelling),
                 pipeline, Text(gemm.loads[0], "queries"), Text(gemm.loads[1], "keys"), Text(gemm.loads[2], "values")});
  }
  return List({StrCat("tiles of ", tile.rows, " x ", tile.columns, " x ", tile.depth, " by ", gemm.unit.spelling),
               StrCat(tile.own_rows, " x ", tile.own_columns, gemm.unit.is_tensor_core() ? " a warp" : " a thread"),
               When(tile.by_warpgroups, "or by warpgroups"), pipeline, Text(gemm.loads[0], "lhs"),
               Text(gemm.loads[1], "rhs"), StrCat("stores ", gemm.store_lanes, " at a time")});
}

std::string Text(const gpu::ScanSchedule& scan) { return scan.by_block ? "a block a row" : "a warp a row"; }
std::string Text(const gpu::SortSchedule& /*sort*/) { return "a block a row"; }

std::string Text(const gpu::ScatterSchedule& scatter) {
  return scatter.is_atomic ? "atomic adds" : StrCat("in order, by up to ", scatter.most_warps, " warps");
}

// Parts of a concatenation that are copied alike are listed once.
template <typename CopySchedule>
std::string Text(const std::vector<CopySchedule>& copies) {
  std::vector<std::string> texts;
  for (const CopySchedule& copy : copies) {
    if (std::string text = Text(copy); std::ranges::count(texts, text) == 0) texts.push_back(std::move(text));
  }
  return absl::StrJoin(texts, "; ");
}

class PlanPrinter {
 public:
  explicit PlanPrinter(const Plan& plan) : plan_(plan), module_(plan.module()) {}

  std::string Run() {
    for (const FunctionPlan& function : plan_.functions) {
      StrAppend(&out_, "function ", function.function.index, ": ");
      if (function.launches) {
        const auto is_launch = [](const auto& action) { return std::holds_alternative<Launch>(action); };
        StrAppend(&out_, Count(std::ranges::count_if(function.launches->actions, is_launch), "launch", "launches"),
                  ", ");
      }
      StrAppend(&out_, Count(function.arena_bytes, "byte"), " fixed, ",
                Count(function.slot_count - 1, "growing buffer"), "\n");
      if (function.launches) {
        for (const auto& action : function.launches->actions) std::visit([&](const auto& held) { Add(held); }, action);
        continue;
      }
      for (const PlanStep& step : function.steps) {
        if (step.barrier_before) Line(1, "barrier");
        Add(step);
      }
    }
    return std::move(out_);
  }

 private:
  void Line(size_t depth, std::string_view text) { StrAppend(&out_, std::string(2 * depth, ' '), text, "\n"); }
  void AddJump(const std::vector<int>& labels) { Line(1, StrCat("goto L", absl::StrJoin(labels, " or L"))); }

  void Add(const PlanStep& step) {
    using enum PlanStep::Kind;
    switch (step.kind) {
      case kKernel:
        return AddHostKernel(step.kernel);
      case kMoves:
        for (const Move& move : step.moves) {
          if (move.copies) Line(1, StrCat("copy ", module_.type(move.from).Text(), When(move.through >= 0, " twice")));
        }
        return;
      case kOp:
        return Line(1, Name(step.op->kind));
      case kLabel:
        return Line(0, StrCat("L", step.labels[0], ":"));
      case kJump:
      case kBranch:
        return AddJump(step.labels);
      case kScalar:
        return;
    }
  }

  void Add(const Launch& launch) {
    const bool is_single = launch.kind == Launch::Kind::kSingleBlock;
    Line(1, is_single ? List({"launch of one block", When(!launch.exits.empty(), "with a loop")}) : "launch");
    const bool has_classes = launch.classes.size() > 1;
    for (size_t i = 0; i < launch.classes.size(); ++i) {
      const auto [results, terms] = launch.classes[i];
      if (has_classes) {
        Line(2, StrCat("from a size of ", results, When(terms > 0, StrCat(", with ", terms, " summed")), ":"));
      }
      for (const PlanStep& step : launch.steps) {
        if (step.kind != PlanStep::Kind::kKernel) continue;
        AddGpuKernel(has_classes ? 3 : 2, step.kernel, plan_.ScheduleOf<gpu::SizedSchedules>(step.kernel)[i]);
      }
    }
  }

  void Add(const Fetch& fetch) {
    if (!fetch.scalars.empty() || fetch.exits.size() > 1) Line(1, "wait for the device");
    if (!fetch.exits.empty()) AddJump(fetch.exits);
  }

  void AddHostKernel(const Kernel& kernel) {
    const auto& schedule = plan_.ScheduleOf<host::KernelSchedule>(kernel);
    Line(1,
         List({"kernel " + Describe(module_, kernel), When(kernel.is_fused(), StrCat(kernel.parts.size(), " stages")),
               When(schedule.is_parallel(), "parallel"),
               When(schedule.threading == host::Threading::kWorkStealing,
                    StrCat("work stealing in ", schedule.pieces_per_thread, " pieces a thread"))}));
    AddVersions(2, kernel, schedule);
  }

  void AddGpuKernel(size_t depth, const Kernel& kernel, const gpu::KernelSchedule& schedule) {
    const int64_t shared_bytes = gpu::SharedBytes(module_, kernel, schedule);
    Line(depth,
         List({Describe(module_, kernel), When(kernel.is_fused(), "bands of " + Count(schedule.band_rows, "row")),
               When(schedule.parts > 1, StrCat("in ", schedule.parts, " parts")),
               When(shared_bytes > 0, StrCat(shared_bytes, " bytes shared"))}));
    if (schedule.library) {
      Line(depth + 1, StrCat("by cuBLAS as ", schedule.library->unit.spelling,
                             When(!schedule.library->stores_root, " and then the epilogue"), ", or without it:"));
    }
    AddVersions(depth + 1, kernel, schedule);
  }

  template <typename Schedule>
  void AddVersions(size_t depth, const Kernel& kernel, const Schedule& schedule) {
    AddStages(depth, kernel, schedule.stages);
    if (schedule.stretched_stages.empty()) return;
    Line(depth, "if a dynamic extent of 1 is broadcast:");
    AddStages(depth + 1, kernel, schedule.stretched_stages);
  }

  template <typename StageSchedule>
  void AddStages(size_t depth, const Kernel& kernel, const std::vector<StageSchedule>& stages) {
    for (size_t i = 0; i < stages.size(); ++i) {
      const std::string text = std::visit([](const auto& held) { return Text(held); }, stages[i]);
      if (!kernel.is_fused()) {
        Line(depth, text);
        continue;
      }
      const Kernel::Part& part = kernel.parts[i];
      Line(depth, StrCat(Describe(module_, {{part}}), " by rows (", absl::StrJoin(part.row_axes, ", "), ")",
                         When(kernel.locals.contains(part.stage->root), " in scratch"), ": ", text));
    }
  }

  const Plan& plan_;
  const Module& module_;
  std::string out_;
};

}  // namespace

std::string Print(const Plan& plan) { return PlanPrinter(plan).Run(); }

}  // namespace fgc
