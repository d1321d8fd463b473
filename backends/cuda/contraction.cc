#include "backends/cuda/contraction.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/substitute.h"
#include "backends/cuda/slices.h"
#include "backends/cuda/tiles.h"

namespace fgc::cuda {
namespace {

// The class of support/*_tiles.cuh that multiplies the slices.
std::string TileClass(const gpu::ContractionSchedule& schedule) {
  const gpu::Tile& tile = schedule.tile;
  if (tile.by_warpgroups) {
    return absl::Substitute("FgcWarpgroupTile<$0, $1, $2, $3, $4, $5>", schedule.unit.spelling, tile.rows, tile.columns,
                            tile.depth, tile.own_rows, tile.own_columns);
  }
  const bool by_warps = schedule.unit.is_tensor_core();
  return absl::Substitute("$0$1, $2, $3, $4, $5, $6, $7>",
                          by_warps ? absl::StrCat("FgcWarpTile<", schedule.unit.spelling, ", ") : "FgcThreadTile<",
                          tile.rows, tile.columns, tile.depth, tile.own_rows, tile.own_columns,
                          schedule.loads[0].along_depth, schedule.loads[1].along_depth);
}

std::string Multiplier(const gpu::ContractionSchedule& schedule) {
  if (!schedule.is_block_scaled()) return TileClass(schedule) + "::multiply";
  return absl::Substitute("$0::multiply_blocks<$1, $2>", TileClass(schedule), schedule.loads[2].terms,
                          schedule.loads[1].terms > 1);
}

void AddUpParts(const Grid& grid, const TiledMatrices& tiles) {
  tiles.FinishParts([&](const Expr& sums, const Expr& /*row*/, TiledMatrices::PartReader read) {
    grid.ForParts([&](const Expr& part) { tiles.AddLanes(sums, read(part)); });
  });
}

}  // namespace

void EmitContraction(const Grid& grid, const Box& box, const gpu::ContractionSchedule& schedule) {
  const TiledMatrices tiles(grid, box, schedule);
  if (tiles.is_empty()) return;
  if (grid.is_finishing()) return AddUpParts(grid, tiles);
  const gpu::Tile& tile = schedule.tile;
  const DType dtype = tiles.sum_type();
  tiles.ForTiles([&](const TilePlace& place) {
    const std::vector<SliceLoader> loaders = MakeLoaders(grid, tiles.matrices(), schedule);
    const Expr sums = grid.Zeros(dtype, schedule.groups() * tile.rows * tile.columns / kBlockThreads, "sums");
    const auto fetch = [&](const Expr& slice, const Expr& stage) {
      for (size_t i = 0; i < loaders.size(); ++i) {
        loaders[i].Fetch(place.batch, schedule.loads[i].of_rows ? place.down : place.across, slice, stage);
      }
    };
    const auto on_slices = [&](const std::string& function) {
      return [&, function](const Expr& /*slice*/, const Expr& stage) {
        std::vector<Expr> arguments{sums};
        for (const SliceLoader& loader : loaders) arguments.push_back(loader.Slice(stage));
        grid.writer().Do(function, arguments);
      };
    };
    SliceSteps steps{.fetch = fetch, .use = on_slices(Multiplier(schedule))};
    if (tile.by_warpgroups) {
      steps.release = [&] { grid.writer().Do(TileClass(schedule) + "::release", {}); };
      steps.start = on_slices(TileClass(schedule) + "::start");
    }
    ForSlices(grid, loaders, tile.stages, place.first_slice, place.end_slice, steps);
    const Expr shared = Grid(grid).Shared(dtype, schedule.partial_tiles() * tile.rows * tile.columns);
    grid.writer().Do(TileClass(schedule) + "::share", {sums, shared});
    tiles.Finish(place, shared);
  });
}

}  // namespace fgc::cuda
