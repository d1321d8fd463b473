#include "backends/host/attention.h"

#include <cfloat>
#include <cmath>

#include "backends/host/micro_kernel.h"
#include "compiler/base/limits.h"
#include "compiler/schedule/attention_geometry.h"

namespace fgc::host {
namespace {

using enum OpKind;
using loops::Address;

using loops::Real;

class AttentionWriter {
 public:
  AttentionWriter(const LoopNest& nest, const AttentionSchedule& schedule, FunctionPool& functions)
      : nest_(nest),
        elements_(nest.elements()),
        writer_(elements_.writer()),
        functions_(functions),
        schedule_(schedule),
        finder_(elements_.finder()),
        attention_(finder_),
        lanes_(nest.lanes()),
        height_(schedule.tiles.tile.rows),
        key_stride_(RoundUp(attention_.key_width, lanes_)),
        value_stride_(RoundUp(attention_.value_width, lanes_)) {}

  void Write() {
    if (attention_.batches * attention_.queries == 0) return;
    const Expr queries = elements_.Number(attention_.queries);
    const Expr blocks = writer_.Let(CeilDivide(queries, schedule_.block_queries), "blocks");
    const Index extents{attention_.batches,
                        blocks.number() ? Polynomial(*blocks.number()) : elements_.Bound(limits::kElements, blocks)};
    nest_.ForOuter(extents, extents.size(), [&](const Index& block) {
      attention_.batch = block[0];
      first_query_ = writer_.Let(elements_.Number(block[1]) * schedule_.block_queries, "query");
      query_count_ = writer_.Let(loops::Min(queries - first_query_, schedule_.block_queries), "count");
      StartQueries();
      const Expr keys = elements_.Number(attention_.extents.back());
      writer_.For(0, keys, schedule_.block_keys, [&](const Expr& first_key) {
        first_key_ = first_key;
        key_count_ = writer_.Let(loops::Min(keys - first_key, schedule_.block_keys), "count");
        AddKeys();
      });
      FinishQueries();
    });
  }

 private:
  Polynomial Query(const Expr& within) {
    return elements_.Bound(attention_.queries, writer_.Let(first_query_ + within));
  }
  Polynomial Key(const Expr& within) {
    return elements_.Bound(attention_.extents.back(), writer_.Let(first_key_ + within));
  }
  Expr Vector(const Expr& array, const Expr& offset) const { return loops::LoadVector(Address(array, offset), lanes_); }
  Expr Scratch(int64_t count, std::string_view hint) { return writer_.Array(DType::kF32, count, hint); }

  // Runs `body` with the lanes, or else each of them in turn, on `count` values of the variable from `first` on.
  // `indices` are where it reads the value. The body is told its lane.
  void OnLanes(const Polynomial& variable, const Expr& first, const Expr& count, ValueId value, const Index& index,
               absl::FunctionRef<void(const Expr& lane)> body) {
    if (!CanVectorise(finder_, finder_.OfElement(value, index), variable)) {
      return writer_.For(0, count, 1, [&](const Expr& lane) {
        elements_.Bind(variable, first + lane);
        body(lane);
      });
    }
    elements_.Bind(variable, first);
    elements_.set_lanes({{SymbolOf(variable), count}});
    body(0);
    elements_.set_lanes(std::nullopt);
  }

  // Of what OnLanes is on: a vector, or a scalar.
  Expr Part(const Expr& pointer) const { return elements_.lanes() ? Vector(pointer, 0) : loops::Load(pointer); }

  // Copies part of a query, a key or a value into a whole vector.
  void CopyVector(ValueId value, int64_t width, absl::FunctionRef<Index(const Polynomial&)> index_at, const Expr& first,
                  const Expr& count, const Expr& to) {
    const Polynomial along = elements_.indexer().Variable(width);
    const Index index = index_at(along);
    if (count.number() != lanes_) writer_.Assign(Vector(to, 0), Real(0));
    OnLanes(along, first, count, value, index,
            [&](const Expr& lane) { writer_.Assign(Part(Address(to, lane)), elements_.Get(value, index)); });
  }

  // Calls `body` with the start and the count of each vector of so many elements.
  void ForVectors(const Expr& count, absl::FunctionRef<void(const Expr&, const Expr&)> body) {
    const Expr whole = writer_.Let(count / lanes_ * lanes_, "end");
    writer_.For(0, whole, lanes_, [&](const Expr& at) { body(at, lanes_); });
    writer_.If(loops::Less(whole, count), [&] { body(whole, writer_.Let(count - whole, "count")); });
  }

  // Each query starts with no output and no total. Tiles are whole, so the last query is repeated.
  void StartQueries() {
    const int64_t most = schedule_.block_queries;
    queries_ = Scratch(most * key_stride_, "queries");
    outputs_ = Scratch(most * value_stride_, "outputs");
    totals_ = Scratch(most * lanes_, "totals");
    bases_ = Scratch(most, "bases");
    if (schedule_.skips_hidden) norms_ = Scratch(most, "norms");
    writer_.For(0, CeilDivide(query_count_, height_) * height_, 1, [&](const Expr& row) {
      const Polynomial query = Query(loops::Min(row, query_count_ - 1));
      const Expr norm = writer_.Variable(loops::Splat(Real(0)), "norm");
      ForVectors(attention_.key_width, [&](const Expr& at, const Expr& count) {
        const Expr to = writer_.Let(Address(queries_, row * key_stride_ + at));
        const auto index_at = [&](const Polynomial& along) { return attention_.QueryAt(query, along); };
        CopyVector(attention_.product.lhs, attention_.key_width, index_at, at, count, to);
        writer_.Assign(norm, norm + loops::Apply(kAbs, {Vector(to, 0)}));
      });
      if (norms_.valid()) writer_.Assign(loops::Load(Address(norms_, row)), SumOfLanes(norm));
      writer_.For(0, value_stride_, lanes_,
                  [&](const Expr& at) { writer_.Assign(Vector(outputs_, row * value_stride_ + at), Real(0)); });
      writer_.Assign(Vector(totals_, row * lanes_), Real(0));
      writer_.Assign(loops::Load(Address(bases_, row)), Real(-FLT_MAX));
    });
  }

  void Prefetch(ValueId value, const Index& index) {
    for (const Access& access : finder_.OfElement(value, index).memory) {
      if (elements_.CanNumber(access.offset)) {
        writer_.Do("fgc_prefetch", {elements_.AddressOf(access.storage, access.offset)});
      }
    }
  }

  static Expr SumOfLanes(const Expr& vector) { return loops::Call("fgc_sum_of_lanes", {DType::kF32}, {vector}); }

  // Copies the keys transposed into a panel for each tile, a square at a time, and repeats the last to fill a tile.
  // Gives a bound on their elements.
  Expr CopyKeys(const Expr& keys) {
    constexpr int64_t kKeysAhead = 32;  // A cache's rows are too far apart for the processor to fetch by itself.
    const int64_t width = schedule_.tiles.tile_columns();
    const Expr largest = writer_.Variable(loops::Splat(Real(0)), "largest");
    writer_.For(0, CeilDivide(key_count_, width) * width, lanes_, [&](const Expr& first) {
      ForVectors(attention_.key_width, [&](const Expr& at, const Expr& count) {
        const Expr square = Scratch(lanes_ * lanes_, "square");
        writer_.For(0, lanes_, 1, [&](const Expr& i) {
          const Polynomial key = Key(loops::Min(first + i, key_count_ - 1));
          const auto index_at = [&](const Polynomial& along) { return attention_.KeyAt(key, along); };
          CopyVector(attention_.product.rhs, attention_.key_width, index_at, at, count, Address(square, i * lanes_));
          Prefetch(attention_.product.rhs,
                   attention_.KeyAt(Key(first + i + kKeysAhead), elements_.Bound(attention_.key_width, at)));
          Prefetch(attention_.mixture.rhs, attention_.ValueAt(key, elements_.Bound(attention_.value_width, at)));
          if (norms_.valid()) {
            writer_.Assign(largest, loops::Call("fgc_larger", largest.type(),
                                                {largest, loops::Apply(kAbs, {Vector(square, i * lanes_)})}));
          }
        });
        writer_.Do("fgc_transpose", {square});
        const auto store = [&](const Expr& i) {
          writer_.Assign(Vector(keys, first / width * (width * key_stride_) + first % width + (at + i) * width),
                         Vector(square, i * lanes_));
        };
        writer_.For(0, lanes_, 1, store, static_cast<int>(lanes_));
      });
    });
    return writer_.Let(loops::Lane(loops::Call("fgc_greatest_lane", largest.type(), {largest}), 0), "largest");
  }

  void CopyValues(const Expr& values) {
    writer_.For(0, key_count_, 1, [&](const Expr& row) {
      const Polynomial key = Key(row);
      ForVectors(attention_.value_width, [&](const Expr& at, const Expr& count) {
        const auto index_at = [&](const Polynomial& along) { return attention_.ValueAt(key, along); };
        CopyVector(attention_.mixture.rhs, attention_.value_width, index_at, at, count,
                   Address(values, row * value_stride_ + at));
      });
    });
  }

  // Takes the block's queries through one block of keys. The values are copied only once a tile needs them.
  void AddKeys() {
    const Expr keys = Scratch(key_stride_ * schedule_.block_keys, "keys");
    const Expr values = Scratch(schedule_.block_keys * value_stride_, "values");
    const Expr scores = Scratch(height_ * schedule_.block_keys, "scores");
    const Expr largest = CopyKeys(keys);
    const Expr has_values = writer_.Variable(loops::False(), "has_values");
    writer_.For(0, query_count_, height_, [&](const Expr& tile) {
      const Expr rows = writer_.Let(loops::Min(query_count_ - tile, height_), "rows");
      const Expr seen = schedule_.skips_hidden ? CountSeen(tile, rows, largest, scores) : key_count_;
      writer_.If(loops::Less(0, seen), [&] {
        writer_.If(loops::Not(has_values), [&] { CopyValues(values); });
        writer_.Assign(has_values, loops::True());
        const int64_t width = schedule_.tiles.tile_columns();
        writer_.For(0, seen, width, [&](const Expr& at) {
          Multiply({Address(queries_, tile * key_stride_), key_stride_}, {Address(keys, at * key_stride_), width},
                   {Address(scores, at), schedule_.block_keys}, attention_.key_width, width, false);
        });
        Share(tile, rows, scores, seen);
        for (int64_t at = 0; at < value_stride_; at += width) {
          Multiply({scores, schedule_.block_keys}, {Address(values, at), value_stride_},
                   {Address(outputs_, tile * value_stride_ + at), value_stride_}, seen,
                   std::min(width, value_stride_ - at), true);
        }
      });
    });
  }

  struct Matrix {
    Expr start;
    int64_t row_stride;
  };

  void Multiply(const Matrix& lhs, const Matrix& rhs, const Matrix& out, const Expr& depth, int64_t width,
                bool accumulates) {
    TileCall call{.width = width,
                  .rhs = rhs.start,
                  .panel_stride = schedule_.tiles.unit.panel_columns,
                  .levels = {{depth, 1, rhs.row_stride}},
                  .out = out.start,
                  .out_stride = out.row_stride};
    for (int64_t row = 0; row < height_; ++row) call.rows.push_back(Address(lhs.start, row * lhs.row_stride));
    if (accumulates) call.accumulates = loops::True();
    EmitTileCall(call, schedule_.tiles, functions_, writer_);
  }

  // Stores one vector of a query's scores, for `count` keys from `at` on. Its other lanes get minus infinity. `score`
  // is given the place of some lanes, and a way to get them from their products.
  using FromProduct = absl::FunctionRef<Expr(const Expr&)>;
  void StoreScores(const Polynomial& query, const Expr& at, const Expr& count, const Expr& to,
                   absl::FunctionRef<Expr(const Expr&, FromProduct)> score) {
    const Polynomial key = elements_.indexer().Variable(attention_.extents.back());
    const Index index = attention_.ScoreAt(query, key);
    const auto from_product = [&](const Expr& product) {
      elements_.SetProduct(writer_.Let(product));
      return elements_.Get(attention_.mixture.lhs, index);
    };
    OnLanes(key, first_key_ + at, count, attention_.mixture.lhs, index, [&](const Expr& lane) {
      const Expr place = Part(Address(to, lane));
      writer_.Assign(place, score(place, from_product));
    });
    if (count.number() == lanes_) return;
    const Expr used = loops::Less(loops::LaneNumbers(), loops::Cast(count, DType::kI32));
    writer_.Assign(Vector(to, 0), loops::Apply(kSelect, {used, Vector(to, 0), Real(-HUGE_VAL)}));
  }

  // Turns a tile's products into its shares of the first `seen` values. All its rows take the first step before any
  // takes the second, which waits for the greatest score.
  void Share(const Expr& tile, const Expr& rows, const Expr& scores, const Expr& seen) {
    const Expr maxima = Scratch(height_ * lanes_, "maxima");
    writer_.For(0, rows, 1, [&](const Expr& row) {
      const Polynomial query = Query(tile + row);
      const Expr greatest = writer_.Variable(loops::Splat(Real(-HUGE_VAL)), "greatest");
      ForVectors(seen, [&](const Expr& at, const Expr& count) {
        const Expr to = writer_.Let(Address(scores, row * schedule_.block_keys + at));
        StoreScores(query, at, count, to,
                    [](const Expr& place, FromProduct from_product) { return from_product(place); });
        writer_.Assign(greatest, loops::Call("fgc_larger", greatest.type(), {greatest, Vector(to, 0)}));
      });
      writer_.Assign(Vector(maxima, row * lanes_), greatest);
    });
    writer_.For(0, rows, 1, [&](const Expr& row) {
      const Expr query = writer_.Let(tile + row);
      writer_.Do("fgc_softmax_block", {Address(scores, row * schedule_.block_keys), seen, Vector(maxima, row * lanes_),
                                       Address(bases_, query), Address(totals_, query * lanes_),
                                       Address(outputs_, query * value_stride_), value_stride_});
    });
  }

  // How many of the block's keys are left, without those at its end to which no query of the tile could give a share.
  // No product is larger than the query's norm times the keys' largest element, so no score exceeds both those at that
  // bound.
  Expr CountSeen(const Expr& tile, const Expr& rows, const Expr& largest, const Expr& spare) {
    constexpr double kRoomForRounding = 1.01;
    const Expr seen = writer_.Variable(0, "seen");
    const Expr row = writer_.Variable(tile + rows, "row");
    writer_.While(loops::Less(seen, key_count_) & loops::Less(tile, row), [&] {
      writer_.Assign(row, row - 1);
      const Polynomial query = Query(row);
      const Expr bound = writer_.Let(loops::Load(Address(norms_, row)) * largest * Real(kRoomForRounding), "bound");
      const auto test = [&](const Expr& at, const Expr& count) {
        StoreScores(query, at, count, spare, [&](const Expr& /*place*/, FromProduct from_product) {
          const Expr above = from_product(bound);
          return loops::Apply(kMax, {above, from_product(loops::Apply(kNeg, {bound}))});
        });
        const Expr has_share =
            loops::Call("fgc_any_has_share", {DType::kBool}, {Vector(spare, 0), loops::Load(Address(bases_, row))});
        writer_.If(has_share, [&] { writer_.Assign(seen, at + count); });
      };
      const Expr end = writer_.Variable(key_count_ / lanes_ * lanes_, "end");
      writer_.If(loops::Less(end, key_count_), [&] { test(end, writer_.Let(key_count_ - end, "count")); });
      writer_.While(loops::Less(seen, end), [&] {
        writer_.Assign(end, end - lanes_);
        test(end, lanes_);
      });
    });
    return seen;
  }

  void FinishQueries() {
    writer_.For(0, query_count_, 1, [&](const Expr& row) {
      // With no keys at all, the sum is empty and so is zero.
      const Expr has_keys = loops::Less(0, elements_.Number(attention_.extents.back()));
      const Expr scale = writer_.Let(
          loops::Apply(kSelect, {has_keys, Real(1) / SumOfLanes(Vector(totals_, row * lanes_)), Real(0)}), "scale");
      const Polynomial along = elements_.indexer().Variable(attention_.value_width);
      const Index index = attention_.ResultAt(Query(row), along);
      ForVectors(attention_.value_width, [&](const Expr& at, const Expr& count) {
        OnLanes(along, at, count, finder_.stage().root, finder_.RootIndex(index), [&](const Expr& lane) {
          elements_.StoreRoot(index, writer_.Let(Part(Address(outputs_, row * value_stride_ + at + lane)) * scale));
        });
      });
    });
  }

  const LoopNest& nest_;
  Elements& elements_;
  loops::Writer& writer_;
  FunctionPool& functions_;
  const AttentionSchedule& schedule_;
  AccessFinder finder_;
  Attention attention_;
  int64_t lanes_;
  int64_t height_;  // Of a tile.
  int64_t key_stride_;
  int64_t value_stride_;

  // The present blocks.
  Expr first_query_;
  Expr query_count_;
  Expr first_key_;
  Expr key_count_;
  // Arrays, with a row for each query of the block.
  Expr queries_;
  Expr outputs_;
  Expr totals_;
  Expr bases_;
  Expr norms_;  // The sums of the magnitudes of their elements, if tiles are skipped.
};

}  // namespace

void EmitAttention(const LoopNest& nest, const AttentionSchedule& schedule, FunctionPool& functions) {
  AttentionWriter(nest, schedule, functions).Write();
}

}  // namespace fgc::host
