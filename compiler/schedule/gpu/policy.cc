#include "compiler/schedule/gpu/policy.h"

#include <utility>

#include "compiler/schedule/accesses.h"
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

  // Enough to give each multiprocessor a block or two. There is nothing to gain from more.
  int64_t MostSplitKParts(OpKind sum, int64_t results) const override {
    const int64_t results_of_a_block = sum == OpKind::kReduce ? 32 : 4096;
    return 2 * device().multiprocessors / CeilDivide(results, results_of_a_block);
  }

  bool StreamsAttention(std::optional<int64_t> /*queries*/, std::optional<int64_t> /*keys*/) const override {
    return false;
  }

  Value LowerContraction(Contraction contraction) const override {
    return gpu::LowerContraction(std::move(contraction), *this);
  }
  // Always as an implicit GEMM.
  Value LowerConvolution(const Convolution& convolution) const override {
    return convolution.input.builder().Reshape(LowerContraction(convolution.AsContraction()), convolution.result);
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
  // has a second operand of its own, as in attention: one that all rows share is better cut along its columns too.
  std::vector<Ints> RowAxesCandidates(const Stages& stages, const Stage& stage, Indexer& indexer) const override {
    constexpr int64_t kShortRow = 1 << 14;  // Points, which is 64 for each thread of a block.
    const Index extents = indexer.Extents(stage.domain());
    const Polynomial points = Product(extents) * Product(AccessFinder(stages, stage, indexer).Summed());
    std::vector<Ints> candidates;
    if (stage.kind != Stage::Kind::kContract) {
      for (const int64_t last : Axes(std::ssize(extents))) candidates.push_back(Axes(last + 1));
    } else if (const Op& op = *stages.module().definition(stage.anchor); !IsLibraryCall(op)) {
      const LabelRoles roles = Roles(stages.module(), op);
      if (roles.rows.size() == 1 && !roles.batch.empty()) {
        candidates = {AxesOfLabels(Axes(std::ssize(extents)), {roles.batch, roles.rows})};
      }
    }
    std::erase_if(candidates, [&](const Ints& axes) {
      const int64_t rows = Multiple(Product(Pick(extents, axes)));
      const bool is_short = stage.kind == Stage::Kind::kContract || Multiple(points) <= kShortRow * rows;
      return extents[axes.back()] == 1 || (!is_short && rows < device().multiprocessors);
    });
    return candidates;
  }

  void ScheduleKernels(Plan& plan) const override { gpu::ScheduleKernels(plan, *this); }

 private:
  const Device& device() const { return *target().device; }

  std::unique_ptr<const Policy> host_;
};

}  // namespace

std::unique_ptr<const Policy> MakePolicy(const Target& target) { return std::make_unique<GpuPolicy>(target); }

}  // namespace fgc::gpu
