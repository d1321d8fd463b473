#include "backends/host/contraction.h"

#include <algorithm>
#include <ranges>
#include <vector>

#include "backends/host/micro_kernel.h"
#include "backends/host/tiling.h"
#include "compiler/base/limits.h"
#include "compiler/ir/core_types.h"

namespace fgc::host {
namespace {

Expr CeilDivide(const Expr& a, int64_t b) { return (a + (b - 1)) / b; }

class Contraction {
 public:
  Contraction(LoopNest& nest, const Stage& stage, const Row& row, Library& library)
      : nest_(nest),
        elements_(nest.elements()),
        indexer_(elements_.indexer()),
        writer_(elements_.writer()),
        library_(library),
        module_(elements_.stages().module()),
        stage_(stage),
        row_(row),
        finder_(elements_.stages(), stage, indexer_),
        op_(*module_.definition(stage.anchor)),
        extents_(indexer_.Extents(stage.anchor)),
        roles_(Roles(op_.Integers("lhs"), op_.Integers("rhs"), static_cast<int>(extents_.size()))),
        rows_(Product(Pick(extents_, roles_.rows))),
        lanes_(nest.target().lanes) {}

  void Emit() {
    if (Product(extents_) == 0) return;
    const Polynomial& columns = extents_.back();
    tiling_ =
        ChooseTiling({rows_.constant(), columns.constant(), Product(finder_.Summed()).constant()}, nest_.target());
    width_ = tiling_.vectors * lanes_;
    tiles_ = writer_.Let(CeilDivide(elements_.Number(rows_), tiling_.rows), "tiles");
    strips_ = writer_.Let(CeilDivide(elements_.Number(columns), width_), "strips");

    const Ints free_batch(roles_.batch.begin() + std::ssize(row_.axes), roles_.batch.end());
    Index blocks = Pick(extents_, free_batch);
    blocks.push_back(Counted(CeilDivide(tiles_, tiling_.block_tiles)));
    blocks.push_back(Counted(CeilDivide(strips_, tiling_.block_strips)));
    const Index pieces{Product(blocks)};
    nest_.ForEach(pieces, [&](const Index& piece) {
      const Index block = indexer_.Delinearize(piece[0], blocks);
      batch_ = Interleave(Axes(std::ssize(row_.axes)), row_.index, {block.begin(), block.end() - 2});
      EmitBlock(writer_.Let(elements_.Number(block.end()[-2]) * tiling_.block_tiles, "tile"),
                writer_.Let(elements_.Number(block.back()) * tiling_.block_strips, "strip"));
    });
  }

 private:
  // An extent that is worked out at run time.
  Polynomial Counted(const Expr& count) {
    return count.number() ? Polynomial(*count.number())
                          : elements_.Bound(limits::kElements, writer_.Let(count, "count"));
  }

  Index At(const Polynomial& row, const Polynomial& column) {
    Index index = Interleave(roles_.batch, batch_, indexer_.Delinearize(row, Pick(extents_, roles_.rows)));
    index.push_back(column);
    return index;
  }

  // With fixed rows, the first few tiles have the full height and the rest one row less, so that none is wasted.
  // With open rows, the last tile repeats the last row.
  int64_t TallTiles() const { return *rows_.constant() - *tiles_.number() * (tiling_.rows - 1); }
  bool EvenTiles() const { return !rows_.constant() || TallTiles() == tiles_.number(); }

  Expr FirstRow(const Expr& tile) const {
    return EvenTiles() ? tile * tiling_.rows : tile * (tiling_.rows - 1) + loops::Min(tile, TallTiles());
  }

  // The end of a block that starts at `first`.
  Expr BlockEnd(const Expr& first, int64_t size, const Expr& total) {
    return writer_.Let(total.number() && *total.number() % size == 0 ? first + size : loops::Min(first + size, total),
                       "end");
  }

  void EmitBlock(const Expr& first_tile, const Expr& first_strip) {
    const int64_t stride = tiling_.block_strips * width_;
    const Expr sums = writer_.Array(DType::kF32, tiling_.block_tiles * tiling_.rows * stride, "sums");
    const Expr end_tile = BlockEnd(first_tile, tiling_.block_tiles, tiles_);
    const Expr end_strip = BlockEnd(first_strip, tiling_.block_strips, strips_);
    const Expr first_row = writer_.Let(FirstRow(first_tile), "row");
    const auto each = [&](const Expr& first, const Expr& end, int64_t size, absl::FunctionRef<void(const Expr&)> body) {
      size == 1 ? body(first) : writer_.For(first, end, 1, body);
    };
    each(first_tile, end_tile, tiling_.block_tiles, [&](const Expr& tile) {
      const Expr row = writer_.Let(FirstRow(tile), "row");
      const std::vector<Expr> pointers = RowPointers(row);
      each(first_strip, end_strip, tiling_.block_strips, [&](const Expr& strip) {
        TileCall call = StripCall(strip, tile - first_tile);
        call.rows = pointers;
        call.out = loops::Address(sums, (row - first_row) * stride + (strip - first_strip) * width_);
        call.out_stride = stride;
        CallVariant(call, tile, strip);
      });
    });

    InnerLoop columns{0, extents_.back(), indexer_.Variable(extents_.back())};
    const Expr first_column = writer_.Let(first_strip * width_, "column");
    const Expr end_column = writer_.Let(loops::Min(end_strip * width_, elements_.Number(columns.extent)), "end");
    writer_.For(first_row, loops::Min(FirstRow(end_tile), elements_.Number(rows_)), 1, [&](const Expr& row) {
      const Index index = At(elements_.Bound(rows_, row), columns.variable);
      columns.vectorised =
          nest_.CanVectorise(finder_.OfElement(stage_.root, finder_.RootIndex(index)), columns.variable);
      nest_.ForInnerRange(columns, first_column, end_column, [&](int) {
        const Expr place =
            loops::Address(sums, (row - first_row) * stride + (elements_.Number(columns.variable) - first_column));
        elements_.SetAnchor(writer_.Let(columns.vectorised ? loops::LoadVector(place, lanes_) : loops::Load(place)));
        StoreRoot(elements_, stage_, index);
      });
    });
  }

  ValueId StorageOf(int operand) const { return module_.Viewed(op_.operands[operand]); }

  Polynomial OffsetOf(int operand, const Index& index, const Index& summed) {
    return indexer_.ViewedOffset(op_.operands[operand], finder_.OperandIndex(operand, index, summed));
  }

  std::vector<Expr> RowPointers(const Expr& first_row) {
    std::vector<Expr> pointers;
    for (int64_t i = 0; i < tiling_.rows; ++i) {
      const Expr row = rows_.constant() ? first_row + i : loops::Min(first_row + i, elements_.Number(rows_ - 1));
      const Polynomial offset =
          OffsetOf(0, At(elements_.Bound(rows_, writer_.Let(row, "row")), 0), Index(finder_.Summed().size()));
      pointers.push_back(writer_.Let(elements_.Address(StorageOf(0), offset), "lhs"));
    }
    return pointers;
  }

  // The loops of the sum, with neighbours merged where both operands run straight through them.
  std::vector<SumLevel> Levels(bool packed) {
    const Index extents = finder_.Summed();
    const Index terms = indexer_.Variables(extents);
    const Index anywhere = At(indexer_.Variable(rows_), 0);
    const Polynomial lhs = OffsetOf(0, anywhere, terms);
    const Polynomial rhs = packed ? 0 : OffsetOf(1, anywhere, terms);
    struct Level {
      Polynomial count;
      Polynomial lhs_stride;
      Polynomial rhs_stride;
    };
    std::vector<Level> merged;
    Polynomial packed_stride = kPanelWidth;
    const Ints order = packed ? op_.Integers("panels") : roles_.summed;
    for (const int64_t label : order | std::views::reverse) {
      const size_t axis = label - extents_.size();
      if (extents[axis] == 1) continue;
      const Symbol term = SymbolOf(terms[axis]);
      const Level level{extents[axis], indexer_.Stride(lhs, term).value(),
                        packed ? packed_stride : indexer_.Stride(rhs, term).value()};
      packed_stride = packed_stride * level.count;
      Level* inner = merged.empty() ? nullptr : &merged.back();
      if (inner != nullptr && level.lhs_stride == inner->lhs_stride * inner->count &&
          level.rhs_stride == inner->rhs_stride * inner->count) {
        inner->count = inner->count * level.count;
      } else {
        merged.push_back(level);
      }
    }
    if (merged.empty()) merged.push_back({1, 0, 0});
    std::vector<SumLevel> levels;
    for (const Level& level : merged | std::views::reverse) {
      levels.push_back(
          {elements_.Number(level.count), elements_.Number(level.lhs_stride), elements_.Number(level.rhs_stride)});
    }
    return levels;
  }

  // All of a tile's call that depends on its strip. `turn` is the tile's place in its block.
  TileCall StripCall(const Expr& strip, const Expr& turn) {
    const bool packed = op_.attributes.contains("panels");
    TileCall call{.vectors = tiling_.vectors, .panel_stride = kPanelWidth, .levels = Levels(packed)};
    if (!packed) {
      const Index index = At(0, elements_.Bound(extents_.back(), strip * width_));
      call.rhs = elements_.Address(StorageOf(1), OffsetOf(1, index, Index(finder_.Summed().size())));
      return call;
    }
    const ValueId panels = StorageOf(1);
    Index index = batch_;
    index.resize(module_.type(panels).rank());
    const Expr depth = elements_.Number(Product(finder_.Summed()));
    call.panel_stride = depth * kPanelWidth;
    const Expr strip_size = depth * RoundUp(width_, kPanelWidth);
    call.rhs = writer_.Let(
        loops::Address(elements_.Address(panels, indexer_.Offset(panels, index)), strip * strip_size), "rhs");
    // The tiles of a block take turns to fetch the next strip. A lone tile has no arithmetic to hide that behind.
    if (tiling_.streams && tiling_.block_tiles > 1) {
      call.pace = fgc::CeilDivide(kUnrolledSteps * width_, tiling_.block_tiles);
      call.upcoming = loops::Address(call.rhs, strip_size + turn * (depth / kUnrolledSteps * call.pace));
    }
    return call;
  }

  // Picks the micro-kernel for the tile's height and its strip's width.
  void CallVariant(const TileCall& call, const Expr& tile, const Expr& strip) {
    const auto with_height = [&](TileCall variant) {
      const auto emit = [&] { EmitTileCall(variant, lanes_, library_, writer_); };
      writer_.If(EvenTiles() ? loops::True() : loops::Less(tile, TallTiles()), emit, [&] {
        variant.rows.pop_back();
        emit();
      });
    };
    const std::optional<int64_t> columns = extents_.back().constant();
    const int64_t spare = columns ? fgc::CeilDivide(*columns, lanes_) % tiling_.vectors : 0;
    TileCall narrow = call;
    narrow.vectors = spare;
    writer_.If(
        spare == 0 ? loops::True() : loops::Less(strip, strips_ - 1), [&] { with_height(call); },
        [&] { with_height(narrow); });
  }

  LoopNest& nest_;
  Elements& elements_;
  Indexer& indexer_;
  loops::Writer& writer_;
  Library& library_;
  const Module& module_;
  const Stage& stage_;
  const Row& row_;
  AccessFinder finder_;
  const Op& op_;
  Index extents_;
  LabelRoles roles_;
  Polynomial rows_;
  int lanes_;
  Tiling tiling_;
  int64_t width_ = 0;  // Of a strip.
  Expr tiles_;
  Expr strips_;
  Index batch_;
};

}  // namespace

void EmitContraction(LoopNest& nest, const Stage& stage, const Row& row, Library& library) {
  Contraction(nest, stage, row, library).Emit();
}

}  // namespace fgc::host
