#include "backends/host/contraction.h"

#include <algorithm>
#include <ranges>
#include <vector>

#include "backends/host/micro_kernel.h"
#include "backends/host/tiling.h"
#include "compiler/base/limits.h"
#include "compiler/ir/core_ops.h"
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
        roles_(Roles(ContractOp(op_).lhs_labels, ContractOp(op_).rhs_labels, static_cast<int>(extents_.size()))),
        row_axes_(Unfixed(roles_.rows)),
        rows_(Product(Pick(extents_, row_axes_))),
        outer_(extents_.size()),
        lanes_(nest.target().lanes) {}

  void Emit() {
    if (Product(extents_) == 0) return;
    const Polynomial& columns = extents_.back();
    for (size_t i = 0; i < row_.axes.size(); ++i) outer_[row_.axes[i]] = row_.index[i];
    levels_ = Levels();
    tiling_ = ChooseTiling(Measure(), nest_.target());
    width_ = tiling_.vectors * lanes_;
    CutIntoChunks();
    tiles_ = writer_.Let(CeilDivide(elements_.Number(rows_), tiling_.rows), "tiles");
    const Expr tall = elements_.Number(rows_) - tiles_ * (tiling_.rows - 1);
    tall_tiles_ = writer_.Let(tall.number() ? tall : loops::Apply(OpKind::kMax, {tall, 0}), "tall");
    strips_ = writer_.Let(CeilDivide(elements_.Number(columns), width_), "strips");

    const Ints free_batch = Unfixed(roles_.batch);
    Index blocks = Pick(extents_, free_batch);
    blocks.push_back(Counted(CeilDivide(tiles_, tiling_.block_tiles)));
    blocks.push_back(Counted(CeilDivide(strips_, tiling_.block_strips)));
    const Index pieces{Product(blocks)};
    if (tiles_.number() == 1) nest_.Alternate();
    nest_.ForEach(pieces, [&](const Index& piece) {
      const Index block = indexer_.Delinearize(piece[0], blocks);
      for (size_t i = 0; i < free_batch.size(); ++i) outer_[free_batch[i]] = block[i];
      EmitBlock(writer_.Let(elements_.Number(block.end()[-2]) * tiling_.block_tiles, "tile"),
                writer_.Let(elements_.Number(block.back()) * tiling_.block_strips, "strip"));
    });
  }

 private:
  // Without those that the kernel's own loop covers.
  Ints Unfixed(Ints axes) const {
    std::erase_if(axes, [&](int64_t axis) { return std::ranges::count(row_.axes, axis) > 0; });
    return axes;
  }

  ProductSize Measure() {
    ProductSize size{rows_.constant(), extents_.back().constant(), Product(finder_.Summed()).constant()};
    size.row_multiple = Multiple(rows_);
    size.strided = levels_.back().lhs_stride.number().value_or(kPanelWidth) >= kPanelWidth;
    const Index terms(finder_.Summed().size());
    const Polynomial row = indexer_.Variable(rows_);
    if (row == 0 || indexer_.Stride(OffsetOf(0, At(row, 0), terms), SymbolOf(row))) return size;
    Index index = indexer_.Variables(extents_);
    const int64_t inner =
        *std::ranges::find_if(row_axes_ | std::views::reverse, [&](int64_t axis) { return extents_[axis] != 1; });
    const std::optional<Polynomial> stride = indexer_.Stride(OffsetOf(0, index, terms), SymbolOf(index[inner]));
    if (stride && stride->constant() && extents_[inner].constant()) {
      size.row_run = row_run_ = *extents_[inner].constant();
      row_stride_ = *stride->constant();
    }
    return size;
  }

  // An extent that is worked out at run time.
  Polynomial Counted(const Expr& count) {
    return count.number() ? Polynomial(*count.number())
                          : elements_.Bound(limits::kElements, writer_.Let(count, "count"));
  }

  Index At(const Polynomial& row, const Polynomial& column) {
    Index index = outer_;
    const Index parts = indexer_.Delinearize(row, Pick(extents_, row_axes_));
    for (size_t i = 0; i < parts.size(); ++i) index[row_axes_[i]] = parts[i];
    index.back() = column;
    return index;
  }

  // The first few tiles have the full height and the rest one row less, so that none is wasted. If open rows turn out
  // too few even for that, the last tile repeats the last row.
  bool EvenTiles() const { return rows_.Split(tiling_.rows).second == 0; }
  Expr FirstRow(const Expr& tile) const {
    return EvenTiles() ? tile * tiling_.rows : tile * (tiling_.rows - 1) + loops::Min(tile, tall_tiles_);
  }

  struct Span {
    Expr first;
    Expr end;
    int64_t most;
  };

  Span SpanFrom(const Expr& first, int64_t most, const Expr& total) {
    const bool whole = most == 1 || (total.number() && *total.number() % most == 0);
    return {first, writer_.Let(whole ? first + most : loops::Min(first + most, total), "end"), most};
  }

  void Each(const Span& span, absl::FunctionRef<void(const Expr&)> body) {
    span.most == 1 ? body(span.first) : writer_.For(span.first, span.end, 1, body);
  }

  // A chunk is part of one loop of the sum, with all the loops inside it.
  void CutIntoChunks() {
    const std::optional<int64_t> depth = Product(finder_.Summed()).constant();
    if (!depth || tiling_.block_tiles == 1 || tiling_.chunk_depth == *depth) return;
    int64_t inside = *depth;
    for (const SumLevel& level : levels_) {
      const int64_t count = *level.count.number();
      inside /= count;
      int64_t parts = std::min(count, fgc::CeilDivide(count * inside, tiling_.chunk_depth));
      const int64_t step = RoundUp(fgc::CeilDivide(count, parts), inside == 1 ? kUnrolledSteps : 1);
      cuts_.push_back({step, parts = fgc::CeilDivide(count, step)});
      chunks_ *= parts;
      if (inside <= tiling_.chunk_depth) return;
    }
  }

  // The loops of one chunk, and how far into each operand it starts.
  struct Chunk {
    std::vector<SumLevel> levels;
    Expr lhs_offset = 0;
    Expr rhs_offset = 0;
    Expr depth = 1;
  };

  Chunk ChunkAt(Expr number) const {
    Chunk chunk{levels_};
    for (size_t i = cuts_.size(); i-- > 0;) {
      SumLevel& level = chunk.levels[i];
      const auto [step, parts] = cuts_[i];
      const Expr start = (i == 0 ? number : number % parts) * step;
      number = number / parts;
      chunk.lhs_offset = chunk.lhs_offset + start * level.lhs_stride;
      chunk.rhs_offset = chunk.rhs_offset + start * level.rhs_stride;
      level.count = *level.count.number() % step == 0 ? step : loops::Min(level.count - start, step);
    }
    while (chunk.levels.size() > 1 && chunk.levels[0].count.number() == 1) chunk.levels.erase(chunk.levels.begin());
    for (const SumLevel& level : chunk.levels) chunk.depth = chunk.depth * level.count;
    return chunk;
  }

  void EmitBlock(const Expr& first_tile, const Expr& first_strip) {
    const Span tiles = SpanFrom(first_tile, tiling_.block_tiles, tiles_);
    const Span strips = SpanFrom(first_strip, tiling_.block_strips, strips_);
    const int64_t tile_size = tiling_.rows * width_;
    const bool one_run = tiling_.run_strips == strips.most;
    const bool kept = chunks_ > 1;
    const Expr sums =
        writer_.Array(DType::kF32, (kept ? strips.most * tiles.most : tiling_.run_strips) * tile_size, "sums");
    writer_.For(0, chunks_, 1, [&](const Expr& chunk) {
      Each(one_run ? Span{strips.first, {}, 1} : strips, [&](const Expr& strip) {
        const Span run = one_run ? strips : Span{strip, strip + 1, 1};
        const Expr next = tiling_.streams ? writer_.Let(NextRhs(strips, run, chunk), "next") : Expr();
        Each(tiles, [&](const Expr& tile) {
          const Expr place = kept ? ((strip - strips.first) * tiles.most + (tile - tiles.first)) * tile_size : 0;
          EmitTile(tile, run, chunk, writer_.Let(loops::Address(sums, place), "sums"),
                   {next, tile - tiles.first, tiles.end - tiles.first});
        });
      });
    });
  }

  // The tiles of a block take turns to fetch the part of the second operand that comes next.
  struct Lookahead {
    Expr next;
    Expr turn;
    Expr turns;
  };

  Expr NextRhs(const Span& strips, const Span& run, const Expr& chunk) {
    if (chunks_ == 1) return Rhs(run.end);
    const Expr& strip = run.first;
    const Expr wraps = loops::Equal(strip + 1, strips.end) & loops::Less(chunk, chunks_ - 1);
    const Expr following = loops::Apply(OpKind::kSelect, {loops::Less(strip + 1, strips.end), chunk,
                                                          loops::Apply(OpKind::kSelect, {wraps, chunk + 1, 0})});
    return loops::Address(Rhs(loops::Apply(OpKind::kSelect, {wraps, strips.first, strip + 1})),
                          ChunkAt(writer_.Let(following)).rhs_offset);
  }

  // One chunk of one tile's sums over some strips and, after the last chunk, their epilogue.
  void EmitTile(const Expr& tile, const Span& strips, const Expr& number, const Expr& sums, const Lookahead& ahead) {
    const Chunk chunk = ChunkAt(number);
    const Expr first_row = writer_.Let(FirstRow(tile), "row");
    const Span rows{first_row, writer_.Let(loops::Min(FirstRow(tile + 1), elements_.Number(rows_)), "end"),
                    tiling_.rows};
    const Expr is_last = loops::Equal(number, chunks_ - 1);
    TileCall call{.rows = RowPointers(first_row, chunk.lhs_offset),
                  .width = width_,
                  .panel_stride = PanelStride(),
                  .levels = chunk.levels,
                  .out_stride = strips.most * width_};
    if (chunks_ > 1) call.accumulates = loops::Less(0, number);
    // A lone tile has no arithmetic to hide a fetch behind.
    const bool fetches = tiling_.streams && IsPacked() && tiling_.block_tiles > 1;
    if (fetches) {
      constexpr int64_t kConsumed = kUnrolledSteps * kPanelWidth;
      call.lines = fgc::CeilDivide(kUnrolledSteps, tiling_.expected_tiles);
      call.pace = rows_.constant()
                      ? fgc::CeilDivide(kConsumed, tiling_.block_tiles)
                      : writer_.Let(loops::Min((ahead.turns + (kConsumed - 1)) / ahead.turns, call.lines * kPanelWidth),
                                    "pace");
    }
    Each(strips, [&](const Expr& strip) {
      for (int64_t panel = 0, panels = fgc::CeilDivide(width_, kPanelWidth); fetches && panel < panels; ++panel) {
        const Expr start = call.panel_stride * ((strip - strips.first) * panels + panel);
        call.upcoming.push_back(
            loops::Address(ahead.next, start + ahead.turn * (chunk.depth / kUnrolledSteps * call.pace)));
      }
      writer_.If(is_last, [&] { PrefetchForEpilogue(first_row, strip); });
      call.rhs = writer_.Let(loops::Address(Rhs(strip), chunk.rhs_offset), "rhs");
      call.out = loops::Address(sums, (strip - strips.first) * width_);
      CallVariant(call, tile, strip);
    });
    writer_.If(is_last, [&] { EmitEpilogue(rows, strips, sums); });
  }

  // The lines that the epilogue will read and write arrive while the tile is busy with its sums.
  void PrefetchForEpilogue(const Expr& first_row, const Expr& strip) {
    const int64_t bytes = Product(extents_).constant().value_or(limits::kElements) * ByteSize(DType::kF32);
    if (bytes <= nest_.target().l1_bytes) return;
    const auto fetch = [&](const Expr& at) {
      const Polynomial row = elements_.Bound(rows_, first_row + at);
      const Polynomial column = elements_.Bound(extents_.back(), strip * width_);
      const Index index = At(row, column);
      Accesses accesses = finder_.OfElement(stage_.root, finder_.RootIndex(index));
      accesses.memory.push_back({stage_.root, indexer_.Offset(stage_.domain(), index)});
      for (const auto& [storage, offset, guarded] : accesses.memory) {
        if (row == 0 || elements_.IsLocal(storage) || !indexer_.DependsOn(offset, SymbolOf(row)) ||
            indexer_.Stride(offset, SymbolOf(column)) != 1 || !elements_.CanNumber(offset)) {
          continue;
        }
        for (int64_t line = 0; line < width_; line += kPanelWidth) {
          writer_.Do("fgc_prefetch", {elements_.AddressOf(storage, offset + line)});
        }
      }
    };
    writer_.For(0, tiling_.rows, 1, fetch, static_cast<int>(tiling_.rows));
  }

  void EmitEpilogue(const Span& rows, const Span& strips, const Expr& sums) {
    InnerLoop columns{0, extents_.back(), indexer_.Variable(extents_.back())};
    const Expr all = elements_.Number(columns.extent);
    const bool covers_all = strips_.number() == strips.most;
    const Expr first = covers_all ? 0 : writer_.Let(strips.first * width_, "column");
    const Expr end = covers_all ? all : writer_.Let(loops::Min(strips.end * width_, all), "end");
    const bool one_strip = !covers_all && strips.most == 1 && columns.extent.Split(width_).second == 0;
    writer_.For(rows.first, rows.end, 1, [&](const Expr& row) {
      const Index index = At(elements_.Bound(rows_, row), columns.variable);
      columns.vectorised =
          nest_.CanVectorise(finder_.OfElement(stage_.root, finder_.RootIndex(index)), columns.variable);
      nest_.ForInnerRange(columns, first, one_strip ? first + width_ : end, [&] {
        const Expr place = loops::Address(
            sums, (row - rows.first) * (strips.most * width_) + (elements_.Number(columns.variable) - first));
        elements_.SetAnchor(writer_.Let(columns.vectorised ? loops::LoadVector(place, lanes_) : loops::Load(place)));
        StoreRoot(elements_, stage_, index);
      });
    });
  }

  bool IsPacked() const { return ContractOp(op_).panels.has_value(); }
  ValueId StorageOf(int operand) const { return module_.Viewed(op_.operands[operand]); }

  Polynomial OffsetOf(int operand, const Index& index, const Index& summed) {
    return indexer_.ViewedOffset(op_.operands[operand], finder_.OperandIndex(operand, index, summed));
  }

  std::vector<Expr> RowPointers(const Expr& first_row, const Expr& start) {
    std::vector<Expr> pointers;
    const bool in_one_run = EvenTiles() && row_run_ > 1 && row_run_ % tiling_.rows == 0;
    for (int64_t i = 0; i < tiling_.rows; ++i) {
      if (in_one_run && i > 0) {
        pointers.push_back(loops::Address(pointers[0], i * row_stride_));
        continue;
      }
      const Expr row = rows_.constant() ? first_row + i : loops::Min(first_row + i, elements_.Number(rows_ - 1));
      const Polynomial offset =
          OffsetOf(0, At(elements_.Bound(rows_, writer_.Let(row, "row")), 0), Index(finder_.Summed().size()));
      pointers.push_back(writer_.Let(loops::Address(elements_.AddressOf(StorageOf(0), offset), start), "lhs"));
    }
    return pointers;
  }

  // The loops of the sum, with neighbours merged where both operands run straight through them.
  std::vector<SumLevel> Levels() {
    const bool packed = IsPacked();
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
    const Ints order = packed ? *ContractOp(op_).panels : roles_.summed;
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

  Expr PanelStride() { return IsPacked() ? elements_.Number(Product(finder_.Summed()) * kPanelWidth) : kPanelWidth; }

  // Where a strip of the second operand starts.
  Expr Rhs(const Expr& strip) {
    const ValueId storage = StorageOf(1);
    if (!IsPacked()) {
      return elements_.AddressOf(storage, OffsetOf(1, At(0, elements_.Bound(extents_.back(), strip * width_)),
                                                   Index(finder_.Summed().size())));
    }
    Index index = Pick(outer_, roles_.batch);
    index.resize(module_.type(storage).rank());
    return loops::Address(elements_.AddressOf(storage, indexer_.Offset(storage, index)),
                          strip * (PanelStride() * fgc::CeilDivide(width_, kPanelWidth)));
  }

  // Picks the micro-kernel for the tile's height and its strip's width.
  void CallVariant(const TileCall& call, const Expr& tile, const Expr& strip) {
    const auto with_height = [&](TileCall variant) {
      const auto emit = [&] { EmitTileCall(variant, lanes_, library_, writer_); };
      writer_.If(EvenTiles() ? loops::True() : loops::Less(tile, tall_tiles_), emit, [&] {
        variant.rows.pop_back();
        emit();
      });
    };
    // Panels are padded to whole vectors.
    const int64_t spare = RoundUp(extents_.back().constant().value_or(0), IsPacked() ? lanes_ : 1) % width_;
    TileCall narrow = call;
    narrow.width = spare;
    if (spare != 0 && strips_.number() == 1) return with_height(narrow);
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
  Ints row_axes_;
  Polynomial rows_;
  Index outer_;  // Into the result, on the axes that are the same throughout a block.
  int lanes_;
  Tiling tiling_;
  int64_t width_ = 0;  // Of a strip.
  struct Cut {
    int64_t step;
    int64_t parts;
  };
  std::vector<SumLevel> levels_;
  std::vector<Cut> cuts_;  // Of the outer levels.
  int64_t chunks_ = 1;
  int64_t row_run_ = 1;
  int64_t row_stride_ = 0;  // Within a run.
  Expr tiles_;
  Expr tall_tiles_;
  Expr strips_;
};

}  // namespace

void EmitContraction(LoopNest& nest, const Stage& stage, const Row& row, Library& library) {
  Contraction(nest, stage, row, library).Emit();
}

}  // namespace fgc::host
