#include "backends/cuda/maps.h"

#include <optional>

#include "compiler/ir/core_ops.h"

namespace fgc::cuda {
namespace {

// Every element of `value` in the box goes to the place in the stage's root that `offset` gives.
struct Copying {
  const Stage& stage;
  ValueId value;
  Box box;
  std::function<Polynomial(const Index&)> offset;
};

// Neighbouring threads take neighbouring elements.
void EmitStraight(const Team& team, const Copying& copying) {
  constexpr int64_t kFewestInVectors = 2 * kBlockThreads;
  loops::Writer& writer = team.writer();
  const Polynomial total = Product(copying.box.extents);
  const Lanes lanes = team.LanesFor(total, team.Typical(total) >= kFewestInVectors);
  const Expr groups = team.elements().Number(total.Split(lanes.count).first);
  team.ForPieces(CeilDivide(groups, kBlockThreads), [&](const Expr& piece) {
    const Expr group = writer.Let(piece * kBlockThreads + Team::Thread(), "at");
    writer.If(loops::Less(group, groups), [&] {
      const Index index =
          copying.box.place(team.indexer().Delinearize(team.Positions(total, lanes, group), copying.box.extents));
      const Expr held = writer.Array(team.module().type(copying.value).dtype, lanes.count, "held");
      team.ForElements(copying.stage, copying.value, index, lanes, [&](const Expr& lane) {
        writer.Assign(At(held, lane), team.elements().Get(copying.value, index));
      });
      team.StoreLanes(copying.stage.root, copying.offset(index), lanes, held);
    });
  });
}

// The axes along which the elements are read and written, if they differ and are long enough to fill a square.
std::optional<std::pair<int64_t, int64_t>> FindTransposition(const Team& team, const Copying& copying) {
  constexpr int64_t kShortestSide = 8;
  Indexer& indexer = team.indexer();
  const Index index = indexer.Variables(copying.box.extents);
  const std::vector<Access> reads = AccessFinder(team.elements().stages(), copying.stage, indexer)
                                        .OfElement(copying.value, copying.box.place(index))
                                        .memory;
  const int64_t written = std::ranges::find(index, Innermost(index)) - index.begin();
  const int scattered = StridesAlong(indexer, reads, Innermost(index)).scattered;
  for (int64_t axis = 0; axis < written; ++axis) {
    const Strides along = StridesAlong(indexer, reads, index[axis]);
    const auto is_long = [&](int64_t side) { return team.Typical(copying.box.extents[side]) >= kShortestSide; };
    if (along.adjacent > 0 && along.scattered < scattered && is_long(axis) && is_long(written)) {
      return std::pair(axis, written);
    }
  }
  return std::nullopt;
}

// A block reads a square along one axis, and writes it along the other.
void EmitTransposing(Team team, const Copying& copying, int64_t read_axis, int64_t written_axis) {
  constexpr int64_t kSide = kWarpLanes;
  constexpr int64_t kPitch = kSide + 1;  // So that a column lies in all the banks.
  constexpr int64_t kLinesAtOnce = kBlockThreads / kSide;
  Elements& elements = team.elements();
  loops::Writer& writer = team.writer();
  const Ints axes{read_axis, written_axis};
  const Index sides = Pick(copying.box.extents, axes);
  const Index others = Pick(copying.box.extents, OtherAxes(std::ssize(copying.box.extents), axes));
  const Expr down = CeilDivide(elements.Number(sides[0]), kSide);
  const Expr across = CeilDivide(elements.Number(sides[1]), kSide);
  const Expr square = team.Shared(team.module().type(copying.value).dtype, kSide * kPitch);
  team.ForPieces(elements.Number(Product(others)) * down * across, [&](const Expr& piece) {
    const Index rest =
        team.indexer().Delinearize(elements.Bound(Product(others), writer.Let(piece / across / down, "rest")), others);
    const Expr top = writer.Let(piece / across % down * kSide, "top");
    const Expr left = writer.Let(piece % across * kSide, "left");
    for (const bool reads : {true, false}) {
      team.Unrolled(kSide / kLinesAtOnce, [&](const Expr& turn) {
        const Expr lane = writer.Let(Team::Thread() % kSide, "lane");
        const Expr line = writer.Let(turn * kLinesAtOnce + Team::Thread() / kSide, "line");
        const auto [row, column] = reads ? std::pair(lane, line) : std::pair(line, lane);
        writer.If(
            loops::Less(top + row, elements.Number(sides[0])) & loops::Less(left + column, elements.Number(sides[1])),
            [&] {
              const Index index = copying.box.place(Interleave(
                  axes, {elements.Bound(sides[0], top + row), elements.Bound(sides[1], left + column)}, rest));
              const Expr cell = At(square, row * kPitch + column);
              reads ? writer.Assign(cell, elements.Get(copying.value, index))
                    : elements.Store(copying.stage.root, copying.offset(index), cell);
            });
      });
      team.Barrier();
    }
  });
}

void EmitCopy(const Team& team, const Copying& copying) {
  Indexer& indexer = team.indexer();
  if (Product(copying.box.extents) == 0) return;
  // The axes that a reshape merged may be those of a transposition.
  const ValueId value = copying.value;
  const bool is_computed = value == copying.stage.root || !team.elements().stages().IsStored(value);
  const Op* op =
      is_computed && copying.box.extents == indexer.Extents(value) ? team.module().definition(value) : nullptr;
  if (op != nullptr && (op->kind == OpKind::kReshape || op->kind == OpKind::kMaterialize)) {
    const Index extents = indexer.Extents(op->operands[0]);
    const auto offset = [&](const Index& index) {
      return copying.offset(indexer.Reindex(index, extents, copying.box.extents));
    };
    return EmitCopy(team, {copying.stage, op->operands[0], {extents}, offset});
  }
  const auto axes = FindTransposition(team, copying);
  axes ? EmitTransposing(team, copying, axes->first, axes->second) : EmitStraight(team, copying);
}

}  // namespace

void EmitMap(const Team& team, const Stage& stage, const Box& box) {
  EmitCopy(team,
           {stage, stage.root, box, [&](const Index& index) { return team.indexer().Offset(stage.root, index); }});
}

void EmitConcat(const Team& team, const Stage& stage) {
  Indexer& indexer = team.indexer();
  const Op& op = *team.module().definition(stage.root);
  const int64_t axis = ConcatOp(op).axis;
  Polynomial start = 0;
  for (const ValueId part : op.operands) {
    const auto offset = [&](Index index) {
      index[axis] = index[axis] + start;
      return indexer.Offset(stage.root, index);
    };
    EmitCopy(team, {stage, part, {indexer.Extents(part)}, offset});
    start = start + indexer.Extents(part)[axis];
  }
}

void EmitUpdate(const Team& team, const Stage& stage) {
  Indexer& indexer = team.indexer();
  const Op& op = *team.module().definition(stage.root);
  const auto offset = [&](Index index) {
    for (size_t axis = 0; axis < index.size(); ++axis) {
      index[axis] = index[axis] + indexer.Of(Dim(UpdateOp(op).starts[axis]));
    }
    return indexer.Offset(stage.root, index);
  };
  EmitCopy(team, {stage, UpdateOp(op).patch, {indexer.Extents(UpdateOp(op).patch)}, offset});
}

}  // namespace fgc::cuda
