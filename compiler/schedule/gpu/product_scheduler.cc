#include "compiler/schedule/gpu/product_scheduler.h"

#include <algorithm>

#include "absl/log/check.h"
#include "compiler/ir/core_ops.h"
#include "compiler/schedule/contraction.h"
#include "compiler/schedule/gpu/library.h"

namespace fgc::gpu {
namespace {

class ProductScheduler {
 public:
  ProductScheduler(const AccessFinder& finder, const Kernel& kernel, const Box& box, const Conditions& conditions)
      : finder_(finder),
        module_(finder.module()),
        indexer_(finder.indexer()),
        kernel_(kernel),
        conditions_(conditions),
        op_(*module_.definition(finder.stage().anchor)),
        matrices_(FindMatrices(finder, box)),
        sizes_{SizeAt(conditions.size), SizeAt(conditions.size.Small())} {}

  KernelSchedule Run() const {
    constexpr double kNearly = 1.1;
    ContractionSchedule schedule = finder_.stage().kind == Stage::Kind::kAttention ? ForAttention() : ForContraction();
    schedule.store_lanes = LanesFor(matrices_.columns, true);
    const std::vector<TileChoice> tiles = RankTiles(schedule, sizes_, conditions_.resources);
    CHECK(!tiles.empty()) << "some tile must fit a block";
    const std::optional<LibrarySchedule> library = FindLibrary();
    const double library_cycles =
        library ? LibraryCycles(*library, sizes_, conditions_.resources.multiprocessors) : HUGE_VAL;
    const double least = std::min(library_cycles, tiles[0].cycles);
    if (const KernelSchedule* smaller = conditions_.smaller) {
      if ((smaller->library ? library_cycles : CyclesOf(*smaller, tiles)) <= kNearly * least) return *smaller;
    }
    // The library is the first candidate or the second, and the best tile stands in for it where it is missing.
    const int library_rank = library_cycles < tiles[0].cycles ? 0 : 1;
    const bool by_library = library && conditions_.rank == library_rank;
    const int64_t tile_rank = conditions_.rank - (library && conditions_.rank >= library_rank ? 1 : 0);
    const TileChoice& choice = tiles[std::clamp<int64_t>(tile_rank, 0, std::ssize(tiles) - 1)];
    schedule.tile = choice.tile;
    return {.parts = choice.parts, .library = by_library ? library : std::nullopt, .stages = {schedule}};
  }

 private:
  // Only the count of results decides how well tiles fill the chip, so the sum keeps its typical length.
  GemmSize SizeAt(const TrialSize& trial) const {
    return {trial.Typical(indexer_, matrices_.batches), trial.Typical(indexer_, matrices_.rows),
            trial.Typical(indexer_, matrices_.columns), conditions_.size.Typical(indexer_, matrices_.depth)};
  }

  static double CyclesOf(const KernelSchedule& schedule, const std::vector<TileChoice>& tiles) {
    const Tile& tile = std::get<ContractionSchedule>(schedule.stages[0]).tile;
    const auto alike = std::ranges::find_if(tiles, [&](const TileChoice& choice) {
      return choice.tile.rows == tile.rows && choice.tile.columns == tile.columns && choice.parts == schedule.parts;
    });
    return alike != tiles.end() ? alike->cycles : HUGE_VAL;
  }

  // Whether neighbouring terms are neighbours in memory, or else nothing is to be gained from going along the lines.
  bool LiesAlongDepth(const Operand& operand) const {
    const Index lines = indexer_.Variables(operand.lines);
    const Index levels = indexer_.Variables(operand.levels);
    const Index index = operand.index(indexer_.Variable(matrices_.batches), indexer_.Linearize(lines, operand.lines),
                                      indexer_.Linearize(levels, operand.levels));
    const std::vector<Access> reads = finder_.OfElement(operand.value, index).memory;
    return StridesAlong(indexer_, reads, Innermost(levels)).adjacent > 0 || Innermost(lines) == 0;
  }

  // Neighbouring threads load neighbours in memory, as many at once as they can. Bytes cannot be transposed on their
  // way from shared memory, so they are on their way to it.
  OperandLoads ChooseLoads(size_t which, DType dtype, bool of_rows, int64_t terms = 1) const {
    const Operand& operand = matrices_.operands[which];
    const bool is_scale = terms > 2;  // A slice has only a few of those in each line.
    OperandLoads loads{dtype, of_rows, terms, is_scale || ByteSize(dtype) == 1 || LiesAlongDepth(operand)};
    const auto spans_axes = [](const Index& extents) {
      return std::ssize(extents) - std::ranges::count(extents, Polynomial(1)) > 1;
    };
    loads.are_windows = spans_axes(operand.lines) && spans_axes(operand.levels);
    for (int64_t bytes = is_scale ? 4 : 16; bytes >= 4; bytes /= 2) {
      loads.lanes = bytes / ByteSize(dtype);
      loads.is_async = CanLoadAsynchronously(finder_, kernel_, matrices_, operand, loads);
      if (loads.is_async) return loads;
    }
    loads.lanes = LanesFor(Product(loads.along_depth ? operand.levels : operand.lines), !is_scale);
    return loads;
  }

  ContractionSchedule ForContraction() const {
    const MatrixUnit* unit = InstructionFor(module_, op_, conditions_.target);
    CHECK(unit != nullptr) << "LowerContractions must leave only contractions that have a matrix unit";
    const ContractOp contract(op_);
    ContractionSchedule schedule{
        .unit = *unit,
        .loads = {ChooseLoads(0, unit->lhs, true), ChooseLoads(1, unit->rhs, false, contract.has_nibbles ? 2 : 1)}};
    for (size_t scale = 2; scale < op_.operands.size(); ++scale) {
      schedule.loads.push_back(ChooseLoads(scale, module_.type(op_.operands[scale]).dtype,
                                           scale + 1 < op_.operands.size(),
                                           module_.type(contract.lhs).shape.back().size));
    }
    return schedule;
  }

  // The type that an operand of attention had before WidenHalves.
  DType OwnType(const Operand& operand) const {
    const Op* op = module_.definition(module_.Viewed(operand.value));
    const bool was_half = op != nullptr && op->kind == OpKind::kCast && IsHalf(module_.type(op->operands[0]).dtype);
    return was_half ? module_.type(op->operands[0]).dtype : DType::kF32;
  }

  ContractionSchedule ForAttention() const {
    const auto is_alike = [&](const Operand& other) { return OwnType(other) == OwnType(matrices_.operands[0]); };
    const DType dtype =
        std::ranges::all_of(matrices_.operands, is_alike) ? OwnType(matrices_.operands[0]) : DType::kF32;
    const Device& device = *conditions_.target.device;
    const auto unit = std::ranges::find_if(conditions_.target.matrix_units, [&](const MatrixUnit& known) {
      return known.is_tensor_core() && known.lhs == dtype &&
             (device.tf32 || device.tf32_in_attention || !known.rounds_operands);
    });
    return {.unit = *unit,
            .key_width = RoundUp(*Product(matrices_.operands[0].levels).constant(), unit->k),
            .loads = {ChooseLoads(0, dtype, true), ChooseLoads(1, dtype, false), ChooseLoads(2, dtype, false)}};
  }

  std::optional<LibrarySchedule> FindLibrary() const {
    double points = 1;
    const GemmSize& size = sizes_.typical;
    for (const int64_t extent : {size.batch, size.rows, size.columns, size.depth}) {
      points *= static_cast<double>(extent);
    }
    if (conditions_.resources.multiprocessors == 1 ||
        points < static_cast<double>(conditions_.target.device->library_points)) {
      return std::nullopt;
    }
    const ContractOp contract(op_);
    const MatrixUnit* unit =
        FindMatrixUnit(conditions_.target, MatrixUnit::Kind::kLibrary, module_.type(contract.lhs).dtype,
                       module_.type(contract.rhs).dtype, contract.accumulator);
    Indexer indexer(module_);
    const std::optional<LibraryCall> call = FindLibraryCall(finder_.stages(), finder_.stage(), indexer);
    return unit != nullptr && call ? std::optional(LibrarySchedule{*unit, call->root.has_value()}) : std::nullopt;
  }

  const AccessFinder& finder_;
  const Module& module_;
  Indexer& indexer_;
  const Kernel& kernel_;
  const Conditions& conditions_;
  const Op& op_;
  Matrices matrices_;
  GemmSizes sizes_;
};

}  // namespace

KernelSchedule ScheduleProduct(const AccessFinder& finder, const Kernel& kernel, const Box& box,
                               const Conditions& conditions) {
  return ProductScheduler(finder, kernel, box, conditions).Run();
}

}  // namespace fgc::gpu
