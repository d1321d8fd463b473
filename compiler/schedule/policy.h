// Everything that scheduling decides differently for one kind of target. The passes and the planner ask the policy, and
// never test what the target is. host/ and gpu/ each hold one policy, with its cost models and tuning constants, and
// policies.h picks between them.
#pragma once

#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "compiler/schedule/stages.h"
#include "compiler/schedule/target.h"

namespace fgc {

class Indexer;
class Value;
struct Contraction;
struct Convolution;
struct FunctionPlan;
struct Plan;

// What the cost models assume where a shape is dynamic. The code is right for any shape, and fastest near these.
struct DynamicShapeGuesses {
  int64_t extent = 0;       // Of one axis, when a tile is chosen.
  int64_t batch = 0;        // Of an axis that is likely to count examples, when work is divided between threads.
  double stage_points = 0;  // Of all the loops of a stage, when its time is estimated.
};

// The limits within which stages are fused into one kernel; see kernel.h.
struct FusionLimits {
  int64_t scratch_bytes = 0;              // For the values that one row passes from stage to stage.
  int64_t contraction_scratch_bytes = 0;  // The same, in a kernel that has a contraction.
  int64_t reread_bytes = 0;               // Of the operands that every row reads whole.
  // Shorter rows are taken several at a time where the stages allow, since each waits on its own sums.
  int64_t short_row = 0;
};

struct AttentionSize {
  std::optional<int64_t> queries;  // For each set of keys.
  std::optional<int64_t> keys;
  int64_t key_width = 0;
};

class Policy {
 public:
  explicit Policy(Target target) : target_(std::move(target)) {}
  Policy(const Policy&) = delete;
  Policy& operator=(const Policy&) = delete;
  virtual ~Policy() = default;

  const Target& target() const { return target_; }
  virtual DynamicShapeGuesses guesses() const = 0;

  // For SplitK: the most parts worth cutting a `reduce` or a `contract` into, if it has this many results.
  virtual int64_t MostSplitKParts(OpKind sum, int64_t results) const = 0;

  // The module, without any op that the target cannot run as the core defines it.
  virtual Module Legalize(const Module& module) const { return module; }

  virtual bool StreamsAttention(const AttentionSize& size) const = 0;

  // For LowerContractions. Each builds the op in a form that the target has a fast kernel for, and gives its result.
  virtual Value LowerContraction(Contraction contraction) const = 0;
  virtual Value LowerConvolution(const Convolution& convolution) const = 0;
  // The policy of the processor that does the work on the weights alone, ahead of time.
  virtual const Policy& ForPrecomputing() const = 0;

  // For fusion.
  virtual InliningRules inlining_rules() const = 0;
  virtual FusionLimits fusion_limits() const = 0;
  // Each set of axes of a map's, a reduction's or a contraction's domain that would do as the rows of a fused kernel.
  // The one with the most rows comes last.
  virtual std::vector<Ints> RowAxesCandidates(const Stages& stages, const Stage& stage, Indexer& indexer) const = 0;

  // May reorder the steps of a function that has no buffers yet.
  virtual void OrderKernels(const Stages& /*stages*/, FunctionPlan& /*function*/) const {}
  // Completes a plan that has its kernels and buffers, with barriers and with a schedule for each kernel.
  virtual void ScheduleKernels(Plan& plan) const = 0;

 private:
  Target target_;
};

}  // namespace fgc
