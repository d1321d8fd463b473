#include "backends/cuda/team.h"

#include <algorithm>
#include <ranges>

#include "compiler/base/limits.h"

namespace fgc::cuda {

void Team::Spread(Expr block, Expr blocks) {
  block_ = std::move(block);
  blocks_ = std::move(blocks);
}

Team Team::OneBlock() const {
  Team team = *this;
  team.Spread(0, 1);
  return team;
}

int64_t Team::Typical(const Polynomial& count) const {
  constexpr double kUsualExtent = 64;
  double total = 0;
  for (const Polynomial highest = indexer().Highest(count); const Polynomial::Term& term : highest.terms()) {
    auto product = static_cast<double>(term.coefficient);
    for (size_t i = 0; i < term.factors.size(); ++i) product *= kUsualExtent;
    total += product;
  }
  return static_cast<int64_t>(std::clamp<double>(total, 1, limits::kElements));
}

Expr Team::Shared(DType dtype, int64_t count) {
  constexpr int64_t kAlignment = 16;
  const int64_t offset = RoundUp(shared_used_, kAlignment);
  shared_used_ = offset + count * ByteSize(dtype);
  needs_.shared_bytes = std::max(needs_.shared_bytes, shared_used_);
  return writer().Let(loops::PointerTo(loops::Call("fgc_shared", loops::kBytes, {offset}), dtype), "shared");
}

void Team::ForPieces(const Expr& count, absl::FunctionRef<void(const Expr&)> body) const {
  if (!blocks_.number()) {
    needs_.blocks = count.number() && needs_.blocks.number() ? Expr(std::max(*count.number(), *needs_.blocks.number()))
                                                             : loops::Apply(OpKind::kMax, {needs_.blocks, count});
  }
  writer().For(block_, count, blocks_, body, 1);
}

void Team::Unrolled(int64_t count, absl::FunctionRef<void(const Expr&)> body) const {
  writer().For(0, count, 1, body, static_cast<int>(count));
}

Lanes Team::LanesFor(const Polynomial& extent, bool wanted) const {
  const int64_t count = wanted && extent.Split(kVectorLanes).second == 0 ? kVectorLanes : 1;
  return {count, indexer().Variable(count)};
}

Polynomial Team::Positions(const Polynomial& extent, const Lanes& lanes, const Expr& group) const {
  return elements_.Bound(extent.Split(lanes.count).first, group) * lanes.count + lanes.variable;
}

void Team::ForLanes(const Lanes& lanes, absl::FunctionRef<void(const Expr&)> body) const {
  Unrolled(lanes.count, [&](const Expr& lane) {
    elements_.Bind(lanes.variable, lane);
    body(lane);
  });
}

bool Team::MoveQuad(std::string function, ValueId storage, const Polynomial& offset, const Lanes& lanes,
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
void Team::ForElements(const Stage& stage, ValueId value, const Index& index, const Lanes& lanes,
                       absl::FunctionRef<void(const Expr&)> body) const {
  const Accesses accesses = AccessFinder(elements_.stages(), stage, indexer()).OfElement(value, index);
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

void Team::StoreLanes(ValueId storage, const Polynomial& offset, const Lanes& lanes, const Expr& held) const {
  if (MoveQuad("fgc_store_quad", storage, offset, lanes, [&] { return held; })) return;
  ForLanes(lanes, [&](const Expr& lane) { elements_.Store(storage, offset, At(held, lane)); });
}

Polynomial Innermost(const Index& variables) {
  for (const Polynomial& variable : variables | std::views::reverse) {
    if (variable != 0) return variable;
  }
  return 0;
}

Strides StridesAlong(const Indexer& indexer, std::span<const Access> accesses, const Polynomial& variable) {
  Strides strides;
  for (const Access& access : accesses) {
    const std::optional<Polynomial> stride =
        variable == 0 ? Polynomial(0) : indexer.Stride(access.offset, SymbolOf(variable));
    if (stride != 0) ++(stride == 1 ? strides.adjacent : strides.scattered);
  }
  return strides;
}

}  // namespace fgc::cuda
