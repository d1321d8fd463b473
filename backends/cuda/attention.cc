#include "backends/cuda/attention.h"

#include <cfloat>
#include <cmath>

#include "absl/strings/str_cat.h"
#include "absl/strings/substitute.h"
#include "backends/cuda/slices.h"
#include "backends/cuda/tiles.h"
#include "compiler/schedule/attention_geometry.h"

namespace fgc::cuda {
namespace {

using enum OpKind;

using loops::Real;

class AttentionWriter {
 public:
  AttentionWriter(const Grid& grid, const Box& box, const gpu::ContractionSchedule& schedule)
      : grid_(grid),
        elements_(grid.elements()),
        writer_(grid.writer()),
        schedule_(schedule),
        tile_(schedule.tile),
        tiles_(grid, box, schedule),
        matrices_(tiles_.matrices()) {}

  void Write() const {
    if (tiles_.is_empty()) return;
    if (grid_.is_finishing()) return JoinParts();
    tiles_.ForTiles([&](const TilePlace& place) { WriteTile(place); });
  }

 private:
  // Of the class in support/attention.cuh.
  std::string Member(std::string_view name) const {
    return absl::Substitute("FgcAttention<$0, $1, $2, $3, $4, $5, $6, $7>::$8", schedule_.unit.spelling, tile_.rows,
                            tile_.depth, schedule_.key_width, tile_.columns, schedule_.loads[0].along_depth,
                            schedule_.loads[1].along_depth, schedule_.loads[2].along_depth, name);
  }
  Expr QueryOf(const TilePlace& place, const Expr& score) const {
    return writer_.Let(place.down * tile_.rows + loops::Call(Member("query"), {}, {score}), "query");
  }
  int64_t own_scores() const { return tile_.rows * tile_.depth / kBlockThreads; }
  // With no keys at all, the sum is empty and so is zero.
  Expr HasKeys() const { return loops::Less(0, elements_.Number(matrices_.depth)); }

  // The base and the total of a row of the workspace. They follow the outputs of all the parts.
  Expr StatisticsOf(const Expr& row) const {
    return loops::Address(grid_.Workspace(DType::kF32),
                          elements_.Number(matrices_.results()) * grid_.parts() + row * 2);
  }

  void WriteTile(const TilePlace& place) const {
    const std::vector<SliceLoader> loaders = MakeLoaders(grid_, matrices_, schedule_);
    const SliceLoader& queries = loaders[0];
    const SliceLoader& keys = loaders[1];
    const SliceLoader& values = loaders[2];
    const int64_t all_outputs = schedule_.groups() * tile_.rows * tile_.columns;
    const Expr outputs = grid_.Zeros(DType::kF32, all_outputs / kBlockThreads, "outputs");
    const Expr totals = grid_.Zeros(DType::kF32, 2, "totals");
    const Expr bases = writer_.Array(DType::kF32, 2, "bases");
    grid_.Unrolled(2, [&](const Expr& row) { writer_.Assign(At(bases, row), Real(-FLT_MAX)); });
    queries.Fetch(place.batch, place.down, 0, 0);
    queries.Deposit(0);
    const auto fetch = [&](const Expr& slice, const Expr& stage) {
      keys.Fetch(place.batch, slice, 0, stage);
      values.Fetch(place.batch, place.across, slice, stage);
    };
    const auto attend = [&](const Expr& slice, const Expr& stage) {
      const Expr scores = grid_.Zeros(DType::kF32, own_scores(), "scores");
      writer_.Do(Member("multiply"), {scores, queries.Slice(0), keys.Slice(stage)});
      Score(place, slice, scores);
      writer_.Do(Member("mix"), {scores, values.Slice(stage), bases, totals, outputs});
    };
    ForSlices(grid_, std::span(loaders).subspan(1), tile_.stages, place.first_slice, place.end_slice,
              {.fetch = fetch, .use = attend});

    Grid afterwards = grid_;
    const Expr shared = afterwards.Shared(DType::kF32, all_outputs);
    const Expr meeting = afterwards.Shared(DType::kF32, 2 * schedule_.groups() * tile_.rows);
    writer_.Do(Member("share"),
               {outputs, bases, totals, grid_.parts() > 1 ? loops::False() : HasKeys(), meeting, shared});
    if (grid_.parts() > 1) StoreStatistics(place, bases, totals);
    tiles_.Finish(place, shared);
  }

  // Turns a lane's products into scores. Past the edges it reads those of the last query or key, so that no branch
  // keeps the reads of a mask apart.
  void Score(const TilePlace& place, const Expr& slice, const Expr& scores) const {
    Attention attention(elements_.finder());
    attention.batch = place.batch;
    const auto clamped = [&](const Expr& position, const Polynomial& extent, int64_t step) {
      return extent.Split(step).second == 0 ? elements_.Bound(extent, position) : grid_.Clamped(position, extent);
    };
    grid_.Unrolled(own_scores(), [&](const Expr& score) {
      const Polynomial query = clamped(QueryOf(place, score), matrices_.rows, tile_.rows);
      const Expr key = writer_.Let(slice * tile_.depth + loops::Call(Member("key"), {}, {score}), "key");
      elements_.SetProduct(At(scores, score));
      const Expr value =
          elements_.Get(attention.mixture.lhs, attention.ScoreAt(query, clamped(key, matrices_.depth, tile_.depth)));
      writer_.Assign(At(scores, score), loops::Apply(kSelect, {grid_.IsInside(key, {}, matrices_.depth, tile_.depth),
                                                               value, Real(-HUGE_VAL)}));
    });
  }

  // All the lanes that see a query have the same numbers, so the first lane of the first group stores them.
  void StoreStatistics(const TilePlace& place, const Expr& bases, const Expr& totals) const {
    const Expr is_first = loops::Equal(loops::Call(Member("key"), {}, {0}), 0) & loops::Equal(place.across, 0);
    grid_.Unrolled(2, [&](const Expr& row) {
      const Expr query = QueryOf(place, row * 2);
      writer_.If(is_first & grid_.IsInside(query, {}, matrices_.rows, tile_.rows), [&] {
        const Expr statistics = writer_.Let(StatisticsOf(tiles_.RowInWorkspace(place.part, place.batch, query)));
        writer_.Assign(At(statistics, 0), At(bases, row));
        writer_.Assign(At(statistics, 1), At(totals, row));
      });
    });
  }

  void JoinParts() const {
    tiles_.FinishParts([&](const Expr& sums, const Expr& row, TiledMatrices::PartReader read) {
      const auto statistics = [&](const Expr& part) { return StatisticsOf(tiles_.RowInWorkspace(part, 0, row)); };
      const Expr base = writer_.Variable(Real(-FLT_MAX), "base");
      grid_.ForParts(
          [&](const Expr& part) { writer_.Assign(base, loops::Apply(kMax, {base, At(statistics(part), 0)})); });
      const Expr total = writer_.Variable(Real(0), "total");
      grid_.ForParts([&](const Expr& part) {
        const Expr weight =
            writer_.Let(loops::Call("fgc_quick_exp", base.type(), {At(statistics(part), 0) - base}), "weight");
        writer_.Assign(total, loops::MultiplyAdd(At(statistics(part), 1), weight, total));
        const Expr outputs = read(part);
        grid_.Unrolled(schedule_.store_lanes, [&](const Expr& lane) {
          writer_.Assign(At(sums, lane), loops::MultiplyAdd(At(outputs, lane), weight, At(sums, lane)));
        });
      });
      const Expr scale = writer_.Let(loops::Apply(kSelect, {HasKeys(), Real(1) / total, Real(0)}), "scale");
      grid_.Unrolled(schedule_.store_lanes,
                     [&](const Expr& lane) { writer_.Assign(At(sums, lane), At(sums, lane) * scale); });
    });
  }

  const Grid& grid_;
  Elements& elements_;
  loops::Writer& writer_;
  const gpu::ContractionSchedule& schedule_;
  const gpu::Tile& tile_;
  TiledMatrices tiles_;
  const gpu::Matrices& matrices_;
};

}  // namespace

void EmitAttention(const Grid& grid, const Box& box, const gpu::ContractionSchedule& schedule) {
  AttentionWriter(grid, box, schedule).Write();
}

}  // namespace fgc::cuda
