#include "backends/cuda/slices.h"

#include <algorithm>

#include "absl/strings/str_cat.h"

namespace fgc::cuda {

Expr Swizzled(const Expr& matrix, int64_t width, const Expr& row, const Expr& column) {
  const std::string function = absl::StrCat("fgc_swizzled<", ByteSize(matrix.type().dtype), ", ", width, ">");
  return loops::Address(matrix, loops::Call(function, {DType::kI32}, {row, column}));
}

SliceLoader::SliceLoader(Grid& grid, const gpu::Operand& operand, const gpu::OperandLoads& loads,
                         const gpu::SliceShape& shape)
    : grid_(grid),
      operand_(operand),
      loads_(loads),
      shape_(shape),
      lanes_(grid.NewLanes(loads.lanes)),
      shared_(grid.Shared(loads.dtype, shape.lines * shape.depth * shape.stages)) {
  if (loads.is_async) return;
  held_ = grid.writer().Array(loads.dtype,
                              CeilDivide(shape.lines * shape.depth / loads.lanes, kBlockThreads) * loads.lanes, "held");
}

void SliceLoader::ForShare(absl::FunctionRef<void(const Expr&, const Expr&, const Expr&)> body) const {
  loops::Writer& writer = grid_.writer();
  const int64_t groups = shape_.lines * shape_.depth / lanes_.count;
  const int64_t in_a_row = width() / lanes_.count;
  grid_.Unrolled(CeilDivide(groups, kBlockThreads), [&](const Expr& turn) {
    const auto [row, group] = grid_.Deal(turn, in_a_row);
    writer.If(groups % kBlockThreads == 0 ? loops::True() : loops::Less(row, groups / in_a_row),
              [&] { body(turn, row, group); });
  });
}

// Whichever of the line and the level the lanes go along is counted in whole groups.
void SliceLoader::Fetch(const Polynomial& batch, const Expr& down, const Expr& along, const Expr& stage) const {
  Elements& elements = grid_.elements();
  loops::Writer& writer = grid_.writer();
  const auto [across, deep] = loads_.along_depth ? std::pair(Lanes{}, lanes_) : std::pair(lanes_, Lanes{});
  const Polynomial lines = Product(operand_.lines);
  const Polynomial levels = Product(operand_.levels);
  ForShare([&](const Expr& turn, const Expr& row, const Expr& group) {
    const Expr line = writer.Let(down * (shape_.lines / across.count) + (loads_.along_depth ? row : group), "line");
    const Expr level = along * (shape_.depth / deep.count) + (loads_.along_depth ? group : row);
    const Expr exists =
        grid_.IsInside(line, across, lines, shape_.lines) & grid_.IsInside(level, deep, levels, shape_.depth);
    const Polynomial line_of_lane = grid_.Positions(lines, across, line);
    // With the slice as a term of its own, the indexer can see when a whole slice lies in one tap of a filter.
    const auto [slices, left_over] = levels.Split(shape_.depth);
    const Polynomial level_of_lane = left_over != 0
                                         ? grid_.Positions(levels, deep, level)
                                         : elements.Bound(slices, along) * shape_.depth +
                                               grid_.Positions(shape_.depth, deep, loads_.along_depth ? group : row);
    const Index index = operand_.index(batch, line_of_lane, level_of_lane);
    if (loads_.is_async) {
      const gpu::DirectRead read = gpu::FindDirectRead(elements.finder(), operand_.value, index, loads_.dtype).value();
      const auto [memory, offset] = elements.Locate(read.storage, read.offset);
      elements.Bind(lanes_.variable, 0);
      const Expr first = elements.Number(offset);
      return writer.Do(absl::StrCat("fgc_fetch<", lanes_.count, ">"),
                       {Swizzled(Slice(stage), width(), row, group * lanes_.count), memory, first,
                        exists & elements.AllNatural(read.margins)});
    }
    const auto hold = [&](const Expr& lane, const Expr& element) {
      writer.Assign(At(held_, turn * lanes_.count + lane), loops::Cast(element, loads_.dtype));
    };
    const auto compute = [&] {
      grid_.ForElements(operand_.value, index, lanes_,
                        [&](const Expr& lane) { hold(lane, elements.Get(operand_.value, index)); });
    };
    writer.If(exists, compute,
              [&] { grid_.ForLanes(lanes_, [&](const Expr& lane) { hold(lane, loops::Zero(loads_.dtype)); }); });
  });
}

void SliceLoader::Deposit(const Expr& stage) const {
  if (loads_.is_async) return;
  ForShare([&](const Expr& turn, const Expr& row, const Expr& group) {
    const Expr place = Swizzled(Slice(stage), width(), row, group * lanes_.count);
    if (lanes_.count == 1) return grid_.writer().Assign(loops::Load(place), At(held_, turn));
    grid_.writer().Do("fgc_store_quad", {loops::Address(held_, turn * lanes_.count), place, 0});
  });
}

std::vector<SliceLoader> MakeLoaders(Grid grid, const gpu::Matrices& matrices,
                                     const gpu::ContractionSchedule& schedule) {
  std::vector<SliceLoader> loaders;
  for (const gpu::SliceShape& shape : gpu::SliceShapes(schedule)) {
    loaders.emplace_back(grid, matrices.operands[loaders.size()], schedule.loads[loaders.size()], shape);
  }
  return loaders;
}

// Each turn fills one stage and uses the one that was filled longest ago. Its one barrier says both that the used stage
// has arrived, and that every thread has finished with the stage that is filled.
void ForSlices(const Grid& grid, std::span<const SliceLoader> loaders, int64_t stages, const Expr& first,
               const Expr& end, const SliceSteps& steps) {
  loops::Writer& writer = grid.writer();
  const auto wait = [&](int64_t unfinished) { writer.Do(absl::StrCat("fgc_cp_async_wait<", unfinished, ">"), {}); };
  const auto hand_over = [&](int64_t unfinished, const Expr& slice, const Expr& stage) {
    wait(unfinished);
    if (steps.release) steps.release();
    grid.Barrier();
    if (steps.start) steps.start(slice, stage);
  };
  const auto deposit = [&](const Expr& stage) {
    for (const SliceLoader& loader : loaders) loader.Deposit(stage);
  };
  const auto unpipelined = [&](const Expr& slice) {
    steps.fetch(slice, 0);
    deposit(0);
    writer.Do("fgc_cp_async_commit", {});
    hand_over(0, slice, 0);
    steps.use(slice, 0);
    grid.Barrier();
  };
  if (stages == 1) {
    writer.For(first, end, 1, unpipelined, 1);
  } else {
    const bool is_async = std::ranges::all_of(loaders, &SliceLoader::is_async);
    const Expr filled = writer.Variable(loops::Cast(0, DType::kI32), "filled");
    const auto turn = [&](const Expr& next) {
      const Expr is_primed = writer.Let(loops::Less(first + (stages - 2), next), "primed");
      const Expr oldest = writer.Let(loops::Call("fgc_next_stage", filled.type(), {filled, stages}), "oldest");
      writer.If(is_primed, [&] { hand_over(stages - 2, next - (stages - 1), oldest); });
      writer.If(loops::Less(next, end), [&] { steps.fetch(next, filled); });
      writer.Do("fgc_cp_async_commit", {});
      writer.If(is_primed, [&] { steps.use(next - (stages - 1), oldest); });
      writer.If(is_async ? loops::False() : loops::Less(next, end), [&] { deposit(filled); });
      writer.Assign(filled, oldest);
    };
    writer.For(first, end + (stages - 1), 1, turn, 1);
  }
  // With no slices at all, what was fetched before the loop is still on its way.
  writer.Do("fgc_cp_async_commit", {});
  wait(0);
  grid.Barrier();
}

}  // namespace fgc::cuda
