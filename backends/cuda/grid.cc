#include "backends/cuda/grid.h"

#include <algorithm>

#include "absl/log/check.h"

namespace fgc::cuda {

void Grid::Spread(Expr block, Expr blocks) {
  block_ = std::move(block);
  blocks_ = std::move(blocks);
}

void Grid::Split(int64_t parts, Expr workspace, bool is_finishing) {
  parts_ = parts;
  workspace_ = std::move(workspace);
  is_finishing_ = is_finishing;
}

Grid Grid::OneBlock() const {
  Grid grid = *this;
  grid.Spread(0, 1);
  return grid;
}

Expr Grid::Shared(DType dtype, int64_t count) {
  const int64_t offset = RoundUp(shared_used_, gpu::kSharedAlignment);
  shared_used_ = offset + count * ByteSize(dtype);
  needs_.shared_bytes = std::max(needs_.shared_bytes, shared_used_);
  return writer().Let(loops::PointerTo(loops::Call("fgc_shared", loops::kBytes, {offset}), dtype), "shared");
}

void Grid::ForPieces(const Expr& count, absl::FunctionRef<void(const Expr&)> body) const {
  if (!blocks_.number()) needs_.blocks = loops::Apply(OpKind::kMax, {needs_.blocks, count});
  writer().For(block_, count, blocks_, body, 1);
}

void Grid::Unrolled(int64_t count, absl::FunctionRef<void(const Expr&)> body) const {
  writer().For(0, count, 1, body, static_cast<int>(count));
}

void Grid::ForParts(absl::FunctionRef<void(const Expr&)> body) const {
  constexpr int64_t kLoadsInFlight = 8;
  writer().For(0, parts_, 1, body, static_cast<int>(std::min(parts_, kLoadsInFlight)));
}

std::pair<Expr, Expr> Grid::RangeOfPart(const Expr& part, const Expr& steps) const {
  if (parts_ == 1) return {0, writer().Let(steps, "end")};
  const Expr share = writer().Let(CeilDivide(steps, parts_), "share");
  const Expr first = writer().Let(part * share, "first");
  return {first, writer().Let(loops::Min(first + share, steps), "end")};
}

std::pair<Expr, Expr> Grid::Divide(const Expr& index, const Expr& extent) const {
  if (extent.number() == 1) return {index, 0};
  const Expr quotient =
      writer().Let(extent.number() ? index / extent : loops::Call("fgc_quotient", {}, {index, extent}));
  return {quotient, writer().Let(extent.number() ? index % extent : index - quotient * extent)};
}

// If the block covers whole rows, the compiler can see that a thread keeps its column.
std::pair<Expr, Expr> Grid::Deal(const Expr& turn, int64_t width) const {
  if (kBlockThreads % width != 0) return Divide(turn * kBlockThreads + Thread(), width);
  const auto [row, column] = Divide(Thread(), width);
  return {writer().Let(turn * (kBlockThreads / width) + row), column};
}

Expr Grid::Zeros(DType dtype, int64_t count, std::string_view hint) const {
  Expr array = writer().Array(dtype, count, hint);
  Unrolled(count, [&](const Expr& i) { writer().Assign(At(array, i), loops::Zero(dtype)); });
  return array;
}

Expr Grid::IsInside(const Expr& group, const Lanes& lanes, const Polynomial& extent, int64_t tile) const {
  return extent.Split(tile).second == 0 ? loops::True() : loops::Less(group * lanes.count, elements_.Number(extent));
}

Polynomial Grid::Positions(const Polynomial& extent, const Lanes& lanes, const Expr& group) const {
  const auto [groups, left_over] = extent.Split(lanes.count);
  CHECK(left_over == 0) << "the schedule has lanes that do not divide their extent";
  return elements_.Bound(groups, group) * lanes.count + lanes.variable;
}

Polynomial Grid::Clamped(const Expr& position, const Polynomial& extent) const {
  return elements_.Bound(extent, writer().Let(loops::Min(position, elements_.Number(extent - 1))));
}

void Grid::ForLanes(const Lanes& lanes, absl::FunctionRef<void(const Expr&)> body) const {
  Unrolled(lanes.count, [&](const Expr& lane) {
    elements_.Bind(lanes.variable, lane);
    body(lane);
  });
}

bool Grid::MoveQuad(std::string function, ValueId storage, const Polynomial& offset, const Lanes& lanes,
                    absl::FunctionRef<Expr()> held) const {
  if (lanes.count == 1 || indexer().Stride(offset, SymbolOf(lanes.variable)) != 1 ||
      !elements_.CanNumber(offset - lanes.variable)) {
    return false;
  }
  const auto [memory, first] = elements_.Locate(storage, offset - lanes.variable);
  const auto [quad, rest] = first.Split(kVectorLanes);
  if (rest == 0) writer().Do(std::move(function), {held(), memory, elements_.Number(quad)});
  return rest == 0;
}

// Loads that each test a pad's margins could not be joined, so the lanes make one test if they can.
void Grid::ForElements(ValueId value, const Index& index, const Lanes& lanes,
                       absl::FunctionRef<void(const Expr&)> body) const {
  const Accesses accesses = elements_.finder().OfElement(value, index);
  const auto each = [&](bool inside) {
    std::map<std::pair<ValueId, Polynomial>, Expr> quads;
    for (const Access& read : accesses.memory) {
      const auto hold = [&] {
        return quads[{read.storage, read.offset}] =
                   writer().Array(module().type(read.storage).dtype, kVectorLanes, "quad");
      };
      if (inside || !read.guarded) MoveQuad("fgc_load_quad", read.storage, read.offset, lanes, hold);
    }
    elements_.set_inside(inside);
    ForLanes(lanes, [&](const Expr& lane) {
      Elements::Preloaded preloaded;
      for (const auto& [read, quad] : quads) preloaded[read] = At(quad, lane);
      elements_.set_preloaded(std::move(preloaded));
      body(lane);
    });
    elements_.set_preloaded({});
    elements_.set_inside(false);
  };
  const auto is_common = [&](const Polynomial& margin) {
    return !indexer().DependsOn(margin, SymbolOf(lanes.variable)) && elements_.CanNumber(margin);
  };
  if (lanes.count == 1 || accesses.margins.empty() || !std::ranges::all_of(accesses.margins, is_common)) {
    return each(false);
  }
  writer().If(elements_.AllNatural(accesses.margins), [&] { each(true); }, [&] { each(false); });
}

void Grid::StoreLanes(ValueId storage, const Polynomial& offset, const Lanes& lanes, const Expr& held) const {
  if (MoveQuad("fgc_store_quad", storage, offset, lanes, [&] { return held; })) return;
  ForLanes(lanes, [&](const Expr& lane) { elements_.Store(storage, offset, At(held, lane)); });
}

}  // namespace fgc::cuda
