#include "backends/cuda/kernels.h"

#include <algorithm>
#include <bit>

#include "backends/cuda/contraction.h"
#include "backends/cuda/maps.h"
#include "backends/cuda/placing.h"
#include "backends/cuda/reductions.h"

namespace fgc::cuda {
namespace {

void EmitStage(const Team& team, const Stage& stage, const Box& box) {
  team.elements().BeginStage(stage);
  switch (stage.kind) {
    case Stage::Kind::kContract:
      return EmitContraction(team, stage, box);
    case Stage::Kind::kReduce:
      return EmitReduction(team, stage, box);
    case Stage::Kind::kConcat:
      return EmitConcat(team, stage);
    case Stage::Kind::kScan:
      return EmitScan(team, stage);
    case Stage::Kind::kSort:
      return EmitSort(team, stage);
    case Stage::Kind::kWrite:
      return team.module().definition(stage.root)->kind == OpKind::kScatter ? EmitScatter(team, stage)
                                                                            : EmitUpdate(team, stage);
    case Stage::Kind::kScalar:
    case Stage::Kind::kMap:
      return EmitMap(team, stage, box);
  }
}

// A block takes a band of neighbouring rows through all the stages, and passes them on in shared memory. If the kernel
// multiplies, a band stays within one matrix, so that its rows share their second operand.
class BandWriter {
 public:
  BandWriter(const Team& team, const Kernel& kernel) : team_(team), indexer_(team.indexer()), kernel_(kernel) {
    run_ = Product(RowExtents(kernel.parts[0]));
    for (const Kernel::Part& part : kernel.parts) {
      if (part.stage->kind != Stage::Kind::kContract) continue;
      const Index extents = RowExtents(part);
      in_step_ &= !multiplies_ || run_ == extents.back();
      multiplies_ = true;
      run_ = extents.back();
      runs_ = Product(std::span(extents).first(extents.size() - 1));
    }
    height_ = in_step_ ? ChooseHeight() : 1;
  }

  void Write() {
    Elements& elements = team_.elements();
    loops::Writer& writer = team_.writer();
    std::vector<Expr> locals;
    for (const auto& [value, size] : kernel_.locals) {
      locals.push_back(team_.Shared(team_.module().type(value).dtype, height_ * size));
    }
    const Expr bands = CeilDivide(elements.Number(run_), height_);
    team_.ForPieces(elements.Number(runs_) * bands, [&](const Expr& piece) {
      const auto [whole_bands, left_over] = run_.Split(height_);
      const Polynomial run = elements.Bound(runs_, writer.Let(piece / bands, "run"));
      const Polynomial top =
          elements.Bound(left_over == 0 ? whole_bands : run_, writer.Let(piece % bands, "band")) * height_;
      const Polynomial height =
          left_over == 0
              ? height_
              : elements.Bound(height_ + 1, writer.Let(loops::Min(height_, elements.Number(run_ - top)), "height"));
      for (auto local = locals.begin(); const auto& [value, size] : kernel_.locals) {
        elements.SetLocal(value, *local++, (run * run_ + top) * size);
      }
      for (const Kernel::Part& part : kernel_.parts) {
        EmitStage(team_.OneBlock(), *part.stage, BoxOf(part, run, top, height));
        team_.Barrier();
      }
    });
  }

 private:
  Index RowExtents(const Kernel::Part& part) const {
    return Pick(indexer_.Extents(part.stage->domain()), part.row_axes);
  }

  // Enough rows to give each thread some work, unless that leaves multiprocessors idle or shared memory short.
  int64_t ChooseHeight() const {
    constexpr int64_t kPointsOfABlock = 16 * kBlockThreads;
    constexpr int64_t kUsualBytes = 32 << 10;
    int64_t bytes = 0;
    int64_t points = 1;
    for (const auto& [value, size] : kernel_.locals) bytes += size * ByteSize(team_.module().type(value).dtype);
    for (const Kernel::Part& part : kernel_.parts) {
      const Index extents = indexer_.Extents(part.stage->domain());
      const Polynomial terms = Product(AccessFinder(team_.elements().stages(), *part.stage, indexer_).Summed());
      points = std::max(points,
                        team_.Typical(Product(Pick(extents, OtherAxes(std::ssize(extents), part.row_axes))) * terms));
    }
    const int64_t run = team_.Typical(run_);
    const int64_t room = multiplies_ ? team_.device().shared_bytes * 2 / 3 : kUsualBytes;
    const int64_t least = multiplies_ ? 8 : std::max<int64_t>(1, kBlockThreads / points);
    auto height = static_cast<int64_t>(
        std::bit_floor<uint64_t>(multiplies_ ? 64 : std::max<int64_t>(1, kPointsOfABlock / points)));
    const auto leaves_some_idle = [&] {
      return team_.Typical(runs_) * CeilDivide(run, height) < team_.multiprocessors();
    };
    while (height > 1 && (height * bytes > room || height >= 2 * run || (height > least && leaves_some_idle()))) {
      height /= 2;
    }
    return height;
  }

  Box BoxOf(const Kernel::Part& part, const Polynomial& run, const Polynomial& top, const Polynomial& height) const {
    const Index rows = RowExtents(part);
    const Ints axes = part.row_axes;
    Box box{indexer_.Extents(part.stage->domain())};
    for (const int64_t axis : axes) box.extents[axis] = axis == axes.back() ? height : 1;
    box.place = [=, this](Index index) {
      const Polynomial in_run = top + index[axes.back()];
      const bool ends_in_run = rows.back() == run_;
      Index row = indexer_.Delinearize(ends_in_run ? run : run * run_ + in_run,
                                       std::span(rows).first(rows.size() - (ends_in_run ? 1 : 0)));
      if (ends_in_run) row.push_back(in_run);
      for (size_t i = 0; i < axes.size(); ++i) index[axes[i]] = row[i];
      return index;
    };
    return box;
  }

  Team team_;
  Indexer& indexer_;
  const Kernel& kernel_;
  Polynomial runs_ = 1;
  Polynomial run_;  // Rows in a run, which no band crosses.
  bool multiplies_ = false;
  bool in_step_ = true;  // The products' matrices have equally many rows.
  int64_t height_ = 1;
};

}  // namespace

KernelFunction EmitKernel(const Stages& stages, const Kernel& kernel, const Device& device, bool for_one_block,
                          Library& library) {
  loops::KernelWriter frame(stages, kernel);
  frame.elements().set_for_device();
  Needs needs;
  Team team(frame.elements(), device, needs);
  if (!for_one_block) {
    const Expr block = frame.writer().Parameter({}, "block");
    team.Spread(block, frame.writer().Parameter({}, "blocks"));
  }
  const Stage& first = *kernel.parts[0].stage;
  const loops::Function function = frame.Write([&] {
    kernel.parts.size() == 1 ? EmitStage(team, first, {team.indexer().Extents(first.domain())})
                             : BandWriter(team, kernel).Write();
  });
  const std::vector<Expr> parameters(function.parameters.end() - std::ssize(frame.arguments()),
                                     function.parameters.end());
  return {library.AddDeviceFunction(function), frame.arguments(), parameters, needs};
}

}  // namespace fgc::cuda
