#include "backends/host/contraction.h"

#include <vector>

#include "backends/host/micro_kernel.h"
#include "compiler/base/limits.h"
#include "compiler/ir/core_ops.h"

namespace fgc::host {
namespace {

// ContractionSchedule draws the loops that this writes.
class ContractionWriter {
 public:
  ContractionWriter(const LoopNest& nest, const Row& row, const ContractionSchedule& schedule, FunctionPool& functions)
      : nest_(nest),
        elements_(nest.elements()),
        indexer_(elements_.indexer()),
        writer_(elements_.writer()),
        functions_(functions),
        schedule_(schedule),
        finder_(elements_.finder()),
        stage_(finder_.stage()),
        gemm_(finder_, row, schedule.unit),
        height_(schedule.tile.rows),
        width_(schedule.tile_columns()) {}

  void Write() {
    if (gemm_.is_empty()) return;
    for (const SumLoop& loop : gemm_.SumLoops()) {
      levels_.push_back(
          {elements_.Number(loop.count), elements_.Number(loop.lhs_stride), elements_.Number(loop.rhs_stride)});
    }
    for (size_t level = 0; level < schedule_.chunk_steps.size(); ++level) chunks_ *= PartsOf(level);
    row_run_ = gemm_.FindRowRun();
    tiles_ = writer_.Let(CeilDivide(elements_.Number(gemm_.rows), height_), "tiles");
    const Expr tall = elements_.Number(gemm_.rows) - tiles_ * (height_ - 1);
    tall_tiles_ = writer_.Let(tall.number() ? tall : loops::Apply(OpKind::kMax, {tall, 0}), "tall");
    strips_ = writer_.Let(CeilDivide(elements_.Number(gemm_.columns()), width_), "strips");

    Index blocks = Pick(gemm_.extents, gemm_.batch_axes);
    blocks.push_back(Counted(CeilDivide(tiles_, schedule_.block_tiles)));
    blocks.push_back(Counted(CeilDivide(strips_, schedule_.block_strips)));
    const auto emit_block = [&](const Index& number) {
      const Index block = indexer_.Delinearize(number[0], blocks);
      for (size_t i = 0; i < gemm_.batch_axes.size(); ++i) gemm_.outer[gemm_.batch_axes[i]] = block[i];
      EmitBlock(writer_.Let(elements_.Number(block.end()[-2]) * schedule_.block_tiles, "tile"),
                writer_.Let(elements_.Number(block.back()) * schedule_.block_strips, "strip"));
    };
    nest_.ForOuter(Index{Product(blocks)}, 1, emit_block, schedule_.alternates);
  }

 private:
  // An extent that is worked out at run time.
  Polynomial Counted(const Expr& count) {
    return count.number() ? Polynomial(*count.number())
                          : elements_.Bound(limits::kElements, writer_.Let(count, "count"));
  }

  // The first few tiles have the full height and the rest one row less, so that none is wasted. If dynamic rows turn
  // out too few even for that, the last tile repeats the last row.
  bool EvenTiles() const { return gemm_.rows.Split(height_).second == 0; }
  Expr FirstRow(const Expr& tile) const {
    return EvenTiles() ? tile * height_ : tile * (height_ - 1) + loops::Min(tile, tall_tiles_);
  }

  // Some consecutive tiles, strips or rows. There are `most` of them, except perhaps at the end.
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
    if (span.most == 1) return body(span.first);
    writer_.For(span.first, span.end, 1, body);
  }

  // How many parts the chunks cut one loop of the sum into.
  int64_t PartsOf(size_t level) const {
    return CeilDivide(*levels_[level].count.number(), schedule_.chunk_steps[level]);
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
    for (size_t i = schedule_.chunk_steps.size(); i-- > 0;) {
      SumLevel& level = chunk.levels[i];
      const int64_t step = schedule_.chunk_steps[i];
      const int64_t parts = PartsOf(i);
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

  // If there are several chunks, the sums of the whole block wait in an array between them.
  void EmitBlock(const Expr& first_tile, const Expr& first_strip) {
    const Span tiles = SpanFrom(first_tile, schedule_.block_tiles, tiles_);
    const Span strips = SpanFrom(first_strip, schedule_.block_strips, strips_);
    const int64_t tile_size = height_ * width_;
    const bool one_run = schedule_.run_strips == strips.most;
    const bool kept = chunks_ > 1;
    const Expr sums = writer_.Array(finder_.module().type(stage_.anchor).dtype,
                                    (kept ? strips.most * tiles.most : schedule_.run_strips) * tile_size, "sums");
    writer_.For(0, chunks_, 1, [&](const Expr& chunk) {
      Each(one_run ? Span{strips.first, {}, 1} : strips, [&](const Expr& strip) {
        const Span run = one_run ? strips : Span{strip, strip + 1, 1};
        const Expr next = schedule_.streams ? writer_.Let(NextRhs(strips, run, chunk), "next") : Expr();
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

  // Where the second operand will be read after this run: at the next strip, or else at the first in the next chunk.
  Expr NextRhs(const Span& strips, const Span& run, const Expr& chunk) {
    if (chunks_ == 1) return Rhs(run.end);
    const Expr& strip = run.first;
    const Expr wraps = loops::Equal(strip + 1, strips.end) & loops::Less(chunk, chunks_ - 1);
    const Expr following = loops::Apply(OpKind::kSelect, {loops::Less(strip + 1, strips.end), chunk,
                                                          loops::Apply(OpKind::kSelect, {wraps, chunk + 1, 0})});
    return loops::Address(Rhs(loops::Apply(OpKind::kSelect, {wraps, strips.first, strip + 1})),
                          ChunkAt(writer_.Let(following)).rhs_offset);
  }

  // Each tile's part of the elements that the unrolled loop consumes from a panel, within what its prefetches cover.
  Expr Pace(const Expr& turns) {
    const int64_t consumed = schedule_.unroll * gemm_.panel_step;
    if (gemm_.rows.constant()) return CeilDivide(consumed, schedule_.block_tiles);
    const int64_t covered = schedule_.prefetched_lines * (kCacheLineBytes / ByteSize(schedule_.unit.rhs));
    return writer_.Let(loops::Min((turns + (consumed - 1)) / turns, covered), "pace");
  }

  // One chunk of one tile's sums over some strips and, after the last chunk, their epilogue.
  void EmitTile(const Expr& tile, const Span& strips, const Expr& number, const Expr& sums, const Lookahead& ahead) {
    const Chunk chunk = ChunkAt(number);
    const Expr first_row = writer_.Let(FirstRow(tile), "row");
    const Span rows{first_row, writer_.Let(loops::Min(FirstRow(tile + 1), elements_.Number(gemm_.rows)), "end"),
                    height_};
    const Expr is_last = loops::Equal(number, chunks_ - 1);
    TileCall call{.rows = RowPointers(first_row, chunk.lhs_offset),
                  .width = width_,
                  .panel_stride = PanelStride(),
                  .levels = chunk.levels,
                  .out_stride = strips.most * width_};
    if (chunks_ > 1) call.accumulates = loops::Less(0, number);
    const bool fetches = schedule_.prefetched_lines > 0;
    if (fetches) call.pace = Pace(ahead.turns);
    if (ContractOp(gemm_.op).is_block_scaled()) call.scales = RowScales(first_row);
    Each(strips, [&](const Expr& strip) {
      for (int64_t panel = 0, panels = CeilDivide(width_, gemm_.panel_columns); fetches && panel < panels; ++panel) {
        const Expr start = call.panel_stride * ((strip - strips.first) * panels + panel);
        call.upcoming.push_back(
            loops::Address(ahead.next, start + ahead.turn * (chunk.depth / schedule_.unroll * call.pace)));
      }
      writer_.If(is_last, [&] { PrefetchForEpilogue(first_row, strip); });
      call.rhs = writer_.Let(loops::Address(Rhs(strip), chunk.rhs_offset), "rhs");
      if (call.scales) call.scales->rhs = ColumnScales(strip, call.scales->panel_stride);
      call.out = loops::Address(sums, (strip - strips.first) * width_);
      CallVariant(call, tile, strip);
    });
    writer_.If(is_last, [&] { EmitEpilogue(rows, strips, sums); });
  }

  // The lines that the epilogue will read and write arrive while the tile is busy with its sums.
  void PrefetchForEpilogue(const Expr& first_row, const Expr& strip) {
    if (!schedule_.prefetches_epilogue) return;
    const int64_t in_a_line = kCacheLineBytes / ByteSize(schedule_.unit.accumulator);
    const auto fetch = [&](const Expr& at) {
      const Polynomial row = elements_.Bound(gemm_.rows, first_row + at);
      const Polynomial column = elements_.Bound(gemm_.columns(), strip * width_);
      const Index index = gemm_.At(row, column);
      Accesses accesses = finder_.OfElement(stage_.root, finder_.RootIndex(index));
      accesses.memory.push_back({stage_.root, indexer_.Offset(stage_.domain(), index)});
      for (const auto& [storage, offset, guarded] : accesses.memory) {
        if (row == 0 || elements_.IsLocal(storage) || !indexer_.DependsOn(offset, SymbolOf(row)) ||
            indexer_.Stride(offset, SymbolOf(column)) != 1 || !elements_.CanNumber(offset)) {
          continue;
        }
        for (int64_t line = 0; line < width_; line += in_a_line) {
          writer_.Do("fgc_prefetch", {elements_.AddressOf(storage, offset + line)});
        }
      }
    };
    writer_.For(0, height_, 1, fetch, static_cast<int>(height_));
  }

  void EmitEpilogue(const Span& rows, const Span& strips, const Expr& sums) {
    ScheduledLoop columns{{0, gemm_.columns(), indexer_.Variable(gemm_.columns())},
                          {.vectorised = schedule_.vectorises_epilogue}};
    const Expr all = elements_.Number(columns.extent);
    const bool covers_all = strips_.number() == strips.most;
    const Expr first = covers_all ? 0 : writer_.Let(strips.first * width_, "column");
    const Expr end = covers_all ? all : writer_.Let(loops::Min(strips.end * width_, all), "end");
    const bool one_strip = !covers_all && strips.most == 1 && columns.extent.Split(width_).second == 0;
    writer_.For(rows.first, rows.end, 1, [&](const Expr& row) {
      const Index index = gemm_.At(elements_.Bound(gemm_.rows, row), columns.variable);
      columns.can_vectorise = gemm_.CanVectoriseEpilogue(index, columns.variable);
      nest_.ForInnerRange(columns, first, one_strip ? first + width_ : end, [&] {
        const Expr place = loops::Address(
            sums, (row - rows.first) * (strips.most * width_) + (elements_.Number(columns.variable) - first));
        const Expr sum = schedule_.vectorises_epilogue ? loops::LoadVector(place, nest_.lanes()) : loops::Load(place);
        elements_.StoreRoot(index, writer_.Let(sum));
      });
    });
  }

  ValueId StorageOf(int operand) const { return finder_.module().Viewed(gemm_.op.operands[operand]); }

  Index RowStart(const Expr& row) {
    const Expr inside = gemm_.rows.constant() ? row : loops::Min(row, elements_.Number(gemm_.rows - 1));
    return gemm_.At(elements_.Bound(gemm_.rows, writer_.Let(inside, "row")), 0);
  }

  ValueId ScalesStorage(ValueId BlockScales<ValueId>::* member) const {
    return finder_.module().Viewed(ContractOp(gemm_.op).scales().*member);
  }

  TileScales RowScales(const Expr& first_row) {
    const Polynomial blocks = finder_.Summed()[0];
    TileScales scales{.panel_stride = *blocks.constant() * gemm_.panel_columns,
                      .has_nibbles = ContractOp(gemm_.op).has_nibbles};
    const Polynomial first = RowStart(first_row)[0] * blocks;
    scales.lhs = elements_.AddressOf(ScalesStorage(&BlockScales<ValueId>::lhs_scales), first);
    scales.offsets = elements_.AddressOf(ScalesStorage(&BlockScales<ValueId>::lhs_offsets), first);
    for (int64_t i = 0; i < height_; ++i) {
      scales.rows.push_back(writer_.Let(elements_.Number(RowStart(first_row + i)[0] * blocks - first)));
    }
    return scales;
  }

  Expr ColumnScales(const Expr& strip, int64_t panel_stride) {
    return loops::Address(elements_.AddressOf(ScalesStorage(&BlockScales<ValueId>::rhs_scales), 0),
                          strip * (panel_stride * CeilDivide(width_, gemm_.panel_columns)));
  }

  // One for each row of the tile, into the first operand.
  std::vector<Expr> RowPointers(const Expr& first_row, const Expr& start) {
    std::vector<Expr> pointers;
    const bool in_one_run = EvenTiles() && row_run_.length > 1 && row_run_.length % height_ == 0;
    for (int64_t i = 0; i < height_; ++i) {
      if (in_one_run && i > 0) {
        pointers.push_back(loops::Address(pointers[0], i * row_run_.stride));
        continue;
      }
      const Polynomial offset = gemm_.StartOf(0, RowStart(first_row + i));
      pointers.push_back(writer_.Let(loops::Address(elements_.AddressOf(StorageOf(0), offset), start), "lhs"));
    }
    return pointers;
  }

  Expr PanelStride() {
    return schedule_.is_packed ? elements_.Number(gemm_.depth() * gemm_.panel_step) : gemm_.panel_columns;
  }

  // Where a strip of the second operand starts.
  Expr Rhs(const Expr& strip) {
    const ValueId storage = StorageOf(1);
    if (!schedule_.is_packed) {
      return elements_.AddressOf(storage,
                                 gemm_.StartOf(1, gemm_.At(0, elements_.Bound(gemm_.columns(), strip * width_))));
    }
    Index index = Pick(gemm_.outer, gemm_.roles.batch);
    index.resize(finder_.module().type(storage).rank());
    return loops::Address(elements_.AddressOf(storage, indexer_.Offset(storage, index)),
                          strip * (PanelStride() * CeilDivide(width_, gemm_.panel_columns)));
  }

  // Picks the micro-kernel for the tile's height and its strip's width.
  void CallVariant(const TileCall& call, const Expr& tile, const Expr& strip) {
    const auto with_height = [&](TileCall variant) {
      const auto emit = [&] { EmitTileCall(variant, schedule_, functions_, writer_); };
      const auto emit_many = [&] {
        writer_.If(EvenTiles() ? loops::True() : loops::Less(tile, tall_tiles_), emit, [&] {
          variant.rows.pop_back();
          emit();
        });
      };
      writer_.If(schedule_.has_single_row ? loops::Less(1, elements_.Number(gemm_.rows)) : loops::True(), emit_many,
                 [&] {
                   variant.rows.resize(1);
                   variant.upcoming.clear();  // It has no arithmetic to hide a prefetch behind.
                   emit();
                 });
    };
    // Panels are padded to whole vectors.
    const int64_t spare =
        RoundUp(gemm_.columns().constant().value_or(0), schedule_.is_packed ? schedule_.unit.n : 1) % width_;
    TileCall narrow = call;
    narrow.width = spare;
    if (spare != 0 && strips_.number() == 1) return with_height(narrow);
    writer_.If(
        spare == 0 ? loops::True() : loops::Less(strip, strips_ - 1), [&] { with_height(call); },
        [&] { with_height(narrow); });
  }

  const LoopNest& nest_;
  Elements& elements_;
  Indexer& indexer_;
  loops::Writer& writer_;
  FunctionPool& functions_;
  const ContractionSchedule& schedule_;
  AccessFinder finder_;
  const Stage& stage_;
  Gemm gemm_;
  int64_t height_;  // Of a tile.
  int64_t width_;
  std::vector<SumLevel> levels_;
  int64_t chunks_ = 1;
  RowRun row_run_;
  Expr tiles_;
  Expr tall_tiles_;
  Expr strips_;
};

}  // namespace

void EmitContraction(const LoopNest& nest, const Row& row, const ContractionSchedule& schedule,
                     FunctionPool& functions) {
  ContractionWriter(nest, row, schedule, functions).Write();
}

}  // namespace fgc::host
