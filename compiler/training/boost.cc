#include "compiler/training/boost.h"

#include <algorithm>
#include <cmath>
#include <random>

#include "absl/strings/match.h"
#include "compiler/math/mathematics.h"

namespace fgc::train {
namespace {

// The next number of NumPy's `random_sample`, whose generator this is.
double DrawUniform(std::mt19937& generator) {
  const auto high = static_cast<double>(generator() >> 5U);
  const auto low = static_cast<double>(generator() >> 6U);
  return (high * 0x1p26 + low) / 0x1p53;
}

// Variant k has the weight `variants - k`. The rarest comes first, so that NumPy's seed gives MindSpore's list.
int64_t DrawVariant(int64_t variants, std::mt19937& generator) {
  const double drawn = DrawUniform(generator) * static_cast<double>(variants * (variants - 1)) / 2;
  int64_t weight = 1;
  while (weight + 1 < variants && static_cast<double>(weight * (weight + 1)) / 2 <= drawn) ++weight;
  return variants - weight;
}

Ints Schedule(const BoostOptions::Freezing& options, uint64_t seed) {
  const auto length = static_cast<int64_t>(static_cast<double>(options.steps) * 1.01);
  const double share = options.share_unfrozen;
  Ints schedule;
  if (options.order == BoostOptions::Freezing::Order::kInTurn) {
    // This is Python's `//`, which may be one less than the floor of the rounded quotient.
    const double dividend = share * static_cast<double>(options.variants - 1);
    schedule.resize(std::llround((dividend - std::fmod(dividend, 1 - share)) / (1 - share)));
    for (int64_t variant = 1; variant < options.variants; ++variant) schedule.push_back(variant);
    return schedule;
  }
  std::mt19937 generator(seed);
  schedule.push_back(0);
  for (double frozen = 0; std::ssize(schedule) < length;) {
    const bool freezes = frozen / static_cast<double>(schedule.size()) < 1 - share;
    schedule.push_back(freezes ? DrawVariant(options.variants, generator) : 0);
    frozen += freezes ? 1 : 0;
  }
  return schedule;
}

}  // namespace

void PlanFreezing(const BoostOptions::Freezing& options, const std::vector<std::string>& trained, uint64_t seed,
                  BoostPlan& plan) {
  constexpr int64_t kShortestRun = 3;
  if (options.variants == 1) return;
  plan.variants = options.variants;
  plan.schedule = Schedule(options, seed);
  Ints run_of;
  int64_t run = 0;
  for (int64_t length = 0; const std::string& name : trained) {
    if (length >= kShortestRun && !absl::StrContains(name, "bn") && !absl::StrContains(name, "bias")) {
      ++run;
      length = 0;
    }
    ++length;
    run_of.push_back(run);
  }
  const int64_t stride = (run + 1) / options.variants;
  for (size_t i = 0; stride > 0 && i < trained.size(); ++i) {
    if (run_of[i] / stride < options.variants - 1) plan.last_variant[trained[i]] = run_of[i] / stride;
  }
}

// MindSpore halves the weight at each level of the tree, and takes the mean once no axis is left to halve.
Value Adasum(Values changes) {
  constexpr double kTiny = 1e-12;
  Ints part = *StaticExtents(changes[0].shape());
  while (changes.size() > 1) {
    const auto halved = std::ranges::find_if(part, [](int64_t extent) { return extent > 1; });
    Values merged;
    for (size_t i = 0; i < changes.size(); i += 2) {
      const Value a = changes[i];
      const Value b = changes[i + 1];
      const auto keep = [&](Value x) { return x * (1 - (Sum(a * b) + kTiny) / (2 * (Sum(Square(x)) + kTiny))); };
      merged.push_back(halved != part.end() ? keep(a) + keep(b) : (a + b) / 2);
    }
    if (halved != part.end()) *halved /= 2;
    changes = std::move(merged);
  }
  return changes[0];
}

}  // namespace fgc::train
