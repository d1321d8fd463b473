#include "compiler/quantization/channels.h"

#include <algorithm>
#include <numeric>

#include "compiler/math/mathematics.h"

namespace fgc::quantization {
namespace {

using enum DType;
using enum OpKind;

constexpr double kLeastStep = 1e-30;  // Its reciprocal is finite.

Tensor Floats(const std::vector<double>& numbers) {
  Tensor tensor = Tensor::Zeros(kF32, {std::ssize(numbers)});
  for (int64_t i = 0; i < tensor.size(); ++i) tensor.SetReal(i, numbers[i]);
  return tensor;
}

// x without the clamps at its end that saturating to the grid does anyway, such as a ReLU.
Value Unclamped(Value x, const Grid& grid) {
  constexpr double kRounding = 1 + 1e-6;
  double step = 0;
  for (int64_t i = 0; i < grid.steps.size(); ++i) step = std::max(step, grid.steps.Real(i));
  const auto bound = [&](OpKind kind) { return x.MadeBy(kind) != nullptr ? x.operand(1).splat() : std::nullopt; };
  while (bound(kMin).value_or(-HUGE_VAL) * kRounding >= (UINT8_MAX - grid.zero) * step ||
         bound(kMax).value_or(HUGE_VAL) <= -grid.zero * step) {
    x = x.operand(0);
  }
  return x;
}

// A vector over the input's channels, as one number for each element of the filter.
Value OverFilter(Value by_channel, const Shape& filter, int64_t groups) {
  const int64_t outputs = std::ssize(filter) - 1;
  const Shape grouped = Inserted<Dim>(Replaced<Dim>(filter, outputs, filter.back().size / groups), outputs, groups);
  const Value by_group = Reshape(by_channel, {groups, filter[outputs - 1]});
  return Reshape(by_channel.builder().Broadcast(by_group, grouped, {outputs, outputs - 1}), filter);
}

// `stored` is what the codes stand for, which is about the filter times the steps.
Value BiasFor(Value filter, Value stored, int64_t groups, const Grid& grid) {
  Builder& b = filter.builder();
  const Value means = b.Constant(grid.means);
  const Value mean_codes = means / b.Constant(grid.steps) + grid.zero;
  const Shape& shape = filter.shape();
  return Sum(filter * OverFilter(means, shape, groups) - stored * OverFilter(mean_codes, shape, groups),
             Axes(filter.rank() - 1));
}

Value TimesSteps(Value filter, int64_t groups, const Grid& grid) {
  return filter * OverFilter(filter.builder().Constant(grid.steps), filter.shape(), groups);
}

}  // namespace

Grid ChooseGrid(const Ranges& ranges, bool meets_bytes) {
  const double below = std::max(0.0, -std::ranges::min(ranges.least));
  const double above = std::max(0.0, std::ranges::max(ranges.most));
  const double zero =
      below == 0 ? 0 : std::clamp(std::round(UINT8_MAX * below / (below + above)), 1.0, UINT8_MAX - 1.0);
  std::vector<double> steps;
  for (size_t c = 0; c < ranges.most.size(); ++c) {
    steps.push_back(std::max({ranges.most[c] / (UINT8_MAX - zero), zero > 0 ? -ranges.least[c] / zero : 0, 0.0}));
  }
  // A channel that the samples left nearly silent may not stay so, and gets room for a part of the usual range.
  constexpr double kLeastShareOfUsual = 0.25;
  const double widest = std::max(std::ranges::max(steps), kLeastStep);
  const double usual = std::reduce(steps.begin(), steps.end()) / static_cast<double>(steps.size());
  for (double& step : steps) {
    step = std::max({step, usual * kLeastShareOfUsual, kLeastStep});
    step = widest * std::pow(step / widest, meets_bytes ? 0.5 : 0.75);
  }
  return {Floats(steps), Floats(ranges.mean), zero};
}

Grid UnitGrid(int64_t channels, bool is_signed) {
  return {Floats(std::vector(channels, 1.0)), Floats(std::vector(channels, 0.0)), is_signed ? INT8_MAX + 1.0 : 0};
}

// The cast truncates and saturates.
Value Encode(Value x, int64_t channel_axis, const Grid& grid) {
  Builder& b = x.builder();
  const Value scaled = Unclamped(Cast(x, kF32), grid) * Along(1 / b.Constant(grid.steps), x.shape(), channel_axis);
  return b.Materialize(Cast(scaled + (grid.zero + 0.5), kU8));
}

Value Decode(Value codes, int64_t channel_axis, const Grid& grid) {
  const Value steps = grid.zero == 0 ? Cast(codes, kF32) : Cast(codes, kF32) - grid.zero;
  return steps * Along(codes.builder().Constant(grid.steps), codes.shape(), channel_axis);
}

ByteFilter QuantizeFilter(Value filter, int64_t groups, const Grid& grid) {
  const Value scaled = TimesSteps(filter, groups, grid);
  const Value scales = StepFor(Reduce(kMax, Abs(scaled), Axes(filter.rank() - 1)), INT8_MAX);
  const Value spread = Along(scales, filter.shape(), filter.rank() - 1);
  const Value codes = RoundToByte(scaled / spread);
  return {codes, scales, BiasFor(filter, Cast(codes, kF32) * spread, groups, grid)};
}

ByteFilter RescaleFilter(Value filter, int64_t groups, const Grid& grid) {
  const Value scaled = TimesSteps(filter, groups, grid);
  return {scaled, filter.builder().Full(kF32, {filter.dim(-1)}, 1), Sum(scaled, Axes(filter.rank() - 1)) * -grid.zero};
}

Value StepFor(Value largest, double steps) { return Max(largest * (1 / steps), kLeastStep); }

// A sum with this number has no bits left for a fraction.
Value RoundToByte(Value x) {
  constexpr double kRounder = 0x1.8p23;
  return Cast(x + kRounder - kRounder, kI8);
}

}  // namespace fgc::quantization
