#include "compiler/schedule/gpu/policy.h"

#include <algorithm>
#include <utility>

#include "compiler/schedule/accesses.h"
#include "compiler/schedule/gpu/kernel_order.h"
#include "compiler/schedule/gpu/legalization.h"
#include "compiler/schedule/gpu/lowering.h"
#include "compiler/schedule/gpu/scheduler.h"
#include "compiler/schedule/host/policy.h"

namespace fgc::gpu {
namespace {

class GpuPolicy : public Policy {
 public:
  explicit GpuPolicy(const Target& target) : Policy(target), host_(host::MakePolicy({})) {}

  // A dynamic extent counts as a usual batch or length. A stage is taken to be long, so that it is never left to one
  // block.
  DynamicShapeGuesses guesses() const override { return {.extent = 64, .batch = 32, .stage_points = 1e9}; }

  // Here the schedule cuts a long sum, since only that knows how many blocks there would otherwise be.
  int64_t MostSplitKParts(OpKind /*sum*/, int64_t /*results*/) const override { return 1; }

  Module Legalize(const Module& module) const override { return gpu::Legalize(module); }

  // Tiny attention is quicker as fused stages. The keys of a wider head would not fit shared memory.
  bool StreamsAttention(const AttentionSize& size) const override {
    constexpr int64_t kFewestKeys = 16;
    constexpr int64_t kFewestScores = 128;
    constexpr int64_t kWidestKeys = 256;
    const int64_t keys = size.keys.value_or(kFewestScores);
    return std::ranges::any_of(target().matrix_units, &MatrixUnit::is_tensor_core) && size.key_width <= kWidestKeys &&
           keys >= kFewestKeys && size.queries.value_or(kFewestScores) >= CeilDivide(kFewestScores, keys);
  }

  Value LowerContraction(Contraction contraction) const override {
    return gpu::LowerContraction(std::move(contraction), *this);
  }
  Value LowerConvolution(const Convolution& convolution) const override {
    return gpu::LowerConvolution(convolution, *this);
  }
  // The forms that the host's policy gives suit every host, so it need not know which one will run them.
  const Policy& ForPrecomputing() const override { return *host_; }

  // A tile loads its operands into shared memory anyway. Testing a pad's margins or widening a half on the way costs
  // less than a launch to store the result.
  InliningRules inlining_rules() const override {
    return {.tiles_compute_operands = true, .repeats_pads = true, .repeats_widening = true};
  }

  // A third of shared memory is left for the stages' own use. A band with a contraction should have room for four rows.
  // Only a contraction with an operand of its own for each matrix is ever fused, so what rows read again needs no
  // limit.
  FusionLimits fusion_limits() const override {
    const int64_t bytes = device().shared_bytes * 2 / 3;
    return {.scratch_bytes = bytes, .contraction_scratch_bytes = bytes / 4, .reread_bytes = INT64_MAX};
  }

  // A block takes a few whole rows, so they must be short or many. A contraction joins only if each matrix of a batch
  // has a small second operand of its own: one that is large, or that all rows share, is better cut along its columns
  // too.
  std::vector<Ints> RowAxesCandidates(const Stages& stages, const Stage& stage, Indexer& indexer) const override {
    constexpr int64_t kShortRow = 1 << 13;  // Points, which is 32 for each thread of a block.
    const Index extents = indexer.Extents(stage.domain());
    const Polynomial points = Product(extents) * Product(AccessFinder(stages, stage, indexer).Summed());
    std::vector<Ints> candidates;
    if (stage.kind != Stage::Kind::kContract) {
      for (const int64_t last : Axes(std::ssize(extents))) candidates.push_back(Axes(last + 1));
    } else {
      const LabelRoles roles = Roles(stages.module(), *stages.module().definition(stage.anchor));
      if (roles.rows.size() == 1 && !roles.batch.empty()) {
        candidates = {AxesOfLabels(Axes(std::ssize(extents)), {roles.batch, roles.rows})};
      }
    }
    std::erase_if(candidates, [&](const Ints& axes) {
      const int64_t rows = Multiple(Product(Pick(extents, axes)));
      const bool is_short = Multiple(points) <= kShortRow * rows;
      const bool are_many = stage.kind != Stage::Kind::kContract && rows >= device().multiprocessors;
      return extents[axes.back()] == 1 || (!is_short && !are_many);
    });
    return candidates;
  }

  void OrderKernels(const Stages& stages, FunctionPlan& function) const override {
    gpu::OrderKernels(stages, function);
  }
  void ScheduleKernels(Plan& plan) const override { gpu::ScheduleKernels(plan, *this); }

 private:
  const Device& device() const { return *target().device; }

  std::unique_ptr<const Policy> host_;
};

}  // namespace

std::unique_ptr<const Policy> MakePolicy(const Target& target) { return std::make_unique<GpuPolicy>(target); }

}  // namespace fgc::gpu
