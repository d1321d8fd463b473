#include "compiler/schedule/gpu/size_classes.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <span>

#include "compiler/base/limits.h"
#include "compiler/schedule/gpu/geometry.h"

namespace fgc::gpu {
namespace {

struct Step {
  int64_t least;
  double typical;
};

// The steps are far apart, since each may add a kernel to compile. One class ends at 16, a tensor core's rows.
constexpr auto kResultSteps =
    std::to_array<Step>({{0, 1}, {3, 8}, {17, 64}, {182, 512}, {1449, 4096}, {32768, 1 << 18}});
constexpr auto kTermSteps = std::to_array<Step>({{0, 128}, {512, 2048}, {32768, 1 << 22}});

void AddScalars(const Indexer& indexer, const Polynomial& count, std::set<ValueId>& scalars) {
  for (const Polynomial::Term& term : count.terms()) {
    for (const Symbol symbol : term.factors) scalars.insert(indexer.atom(symbol).value);
  }
}

std::span<const Step> StepsFor(const std::set<ValueId>& scalars, std::span<const Step> steps) {
  return scalars.empty() ? steps.first(1) : steps;
}

}  // namespace

SizeScalars FindSizeScalars(const Stages& stages, const Kernel& kernel) {
  Indexer indexer(stages.module());
  const Stage& stage = *kernel.parts[0].stage;
  Index results;
  Index terms;
  if (kernel.is_fused()) {
    const RowRuns runs = FindRowRuns(stages, kernel, indexer);
    results = {runs.count, runs.length};
    terms = runs.row_points;
  } else if (stage.anchor.valid()) {
    results = indexer.Extents(stage.anchor);
    terms = AccessFinder(stages, stage, indexer).Summed();
  } else if (stage.kind == Stage::Kind::kScan) {
    terms = {indexer.Extents(stage.root).back()};
  }
  SizeScalars scalars;
  for (const Polynomial& count : results) AddScalars(indexer, count, scalars.of_results);
  for (const Polynomial& count : terms) AddScalars(indexer, count, scalars.of_terms);
  std::erase_if(scalars.of_terms, [&](ValueId scalar) { return scalars.of_results.contains(scalar); });
  return scalars;
}

int64_t TrialSize::Typical(const Indexer& indexer, const Polynomial& count) const {
  double total = 0;
  for (const Polynomial highest = indexer.Highest(count); const Polynomial::Term& term : highest.terms()) {
    auto product = static_cast<double>(term.coefficient);
    for (const Symbol symbol : term.factors) {
      const auto known = scalars.find(indexer.atom(symbol).value);
      product *= known != scalars.end() ? known->second : other_extents;
    }
    total += product;
  }
  return std::llround(std::clamp<double>(total, 1, limits::kElements));
}

TrialSize TrialSize::Small() const {
  constexpr double kShare = 0.4;  // No power of two, which tiles would divide better than they do most sizes.
  TrialSize small = *this;
  for (auto& [scalar, value] : small.scalars) value = std::max(1.0, value * kShare);
  return small;
}

// Scalars that count together are taken to be equal.
std::vector<std::vector<TrialSize>> TrialSizes(const SizeScalars& scalars, int64_t other_extents) {
  std::vector<std::vector<TrialSize>> sizes;
  for (const Step& results : StepsFor(scalars.of_results, kResultSteps)) {
    sizes.emplace_back();
    for (const Step& terms : StepsFor(scalars.of_terms, kTermSteps)) {
      TrialSize& size = sizes.back().emplace_back(
          TrialSize{.bounds = {results.least, terms.least}, .other_extents = static_cast<double>(other_extents)});
      for (const auto& [group, step] : {std::pair(&scalars.of_results, results), std::pair(&scalars.of_terms, terms)}) {
        for (const ValueId scalar : *group) {
          size.scalars[scalar] = std::pow(step.typical, 1 / static_cast<double>(group->size()));
        }
      }
    }
  }
  return sizes;
}

}  // namespace fgc::gpu
