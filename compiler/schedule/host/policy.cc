#include "compiler/schedule/host/policy.h"

#include <algorithm>

#include "compiler/schedule/host/lowering.h"
#include "compiler/schedule/host/scheduler.h"

namespace fgc::host {
namespace {

// Adds each prefix of `eligible` that makes enough rows, and that `suits`.
void AddPrefixes(const Index& extents, const Ints& eligible, absl::FunctionRef<bool(const Ints&)> suits,
                 std::vector<Ints>& candidates) {
  constexpr int64_t kFewestRows = 8;  // Rows are also what threads divide.
  // A dynamic count of rows may turn out to be 1, which matters if a row has more elements than this.
  constexpr int64_t kShortRow = 1 << 13;
  Ints axes;
  for (const int64_t axis : eligible) {
    axes.push_back(axis);
    const Polynomial rows = Product(Pick(extents, axes));
    const bool is_short = Multiple(Product(Pick(extents, OtherAxes(std::ssize(extents), axes)))) <= kShortRow;
    if (extents[axis] != 1 && (Multiple(rows) >= kFewestRows || (!rows.constant() && is_short)) && suits(axes)) {
      candidates.push_back(axes);
    }
  }
}

class HostPolicy : public Policy {
 public:
  using Policy::Policy;

  // A tile is chosen for a long axis, where the choice matters most. Work is divided for a usual batch. A stage is
  // taken to be long, since threads cost a short one far less than they save a long one.
  DynamicShapeGuesses guesses() const override { return {.extent = 256, .batch = 32, .stage_points = 1e9}; }

  // Enough for any usual number of threads, and few enough to add up quickly.
  int64_t MostSplitKParts(OpKind /*sum*/, int64_t /*results*/) const override { return 32; }

  // Short attention is quicker as fused stages, and a few queries have few scores anyway.
  bool StreamsAttention(const AttentionSize& size) const override {
    constexpr int64_t kFewestQueries = 16;
    constexpr int64_t kFewestKeys = 128;
    return size.queries.value_or(kFewestQueries) >= kFewestQueries && size.keys.value_or(kFewestKeys) >= kFewestKeys;
  }

  Value LowerContraction(Contraction contraction) const override {
    return host::LowerContraction(std::move(contraction), target());
  }
  Value LowerConvolution(const Convolution& convolution) const override {
    return host::LowerConvolution(convolution, target());
  }
  const Policy& ForPrecomputing() const override { return *this; }

  InliningRules inlining_rules() const override { return {}; }

  // Scratch is on the thread's stack, and beats a whole tensor even when it outgrows L2. What every row reads again
  // must stay in L2, beside the rows themselves.
  FusionLimits fusion_limits() const override {
    constexpr int64_t kScratchBytes = 1 << 20;
    constexpr int64_t kShortRow = 256;
    return {kScratchBytes, kScratchBytes, target().l2_bytes * 3 / 8, kShortRow};
  }

  // The leading axes of a stage can be rows. So can the batch axes of a contraction, wherever they are.
  std::vector<Ints> RowAxesCandidates(const Stages& stages, const Stage& stage, Indexer& indexer) const override {
    constexpr int64_t kFewestTiledRows = 16;  // What is left of a contraction's rows must fill a few tiles.
    const Index extents = indexer.Extents(stage.domain());
    const auto always = [](const Ints& /*axes*/) { return true; };
    std::vector<Ints> candidates;
    if (stage.kind != Stage::Kind::kContract) {
      // Neighbouring windows share their loads, so a row keeps a whole line of them.
      const auto is_window = [&](OpId id) { return stages.module().ops[id].kind == OpKind::kWindow; };
      const bool slides =
          stage.kind == Stage::Kind::kReduce && extents.size() == 4 && std::ranges::any_of(stage.ops, is_window);
      AddPrefixes(extents, Axes(slides ? 2 : std::ssize(extents)), always, candidates);
      return candidates;
    }
    const LabelRoles roles = Roles(stages.module(), *stages.module().definition(stage.anchor));
    const auto leaves_tiles = [&](const Ints& axes) {
      Ints left = roles.rows;
      std::erase_if(left, [&](int64_t axis) { return axis <= axes.back(); });
      return left.size() < roles.rows.size() && Product(Pick(extents, left)).constant().value_or(0) >= kFewestTiledRows;
    };
    AddPrefixes(extents, Axes(std::ssize(extents) - 1), leaves_tiles, candidates);
    AddPrefixes(extents, roles.batch, always, candidates);
    return candidates;
  }

  void ScheduleKernels(Plan& plan) const override { host::ScheduleKernels(plan, *this); }
};

}  // namespace

std::unique_ptr<const Policy> MakePolicy(const Target& target) { return std::make_unique<HostPolicy>(target); }

}  // namespace fgc::host
