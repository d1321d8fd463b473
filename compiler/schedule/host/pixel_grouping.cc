#include "compiler/schedule/host/pixel_grouping.h"

#include <algorithm>

#include "compiler/math/mathematics.h"

namespace fgc::host {

int64_t ChoosePixelsPerVector(const Ints& filter, int64_t stride, int64_t result_width, int64_t lanes) {
  constexpr double kMostWork = 0.7;  // Of the plain way's, to repay a separate pass for what follows.
  const int64_t taps = filter.end()[-3];
  int64_t pixels = lanes / std::max<int64_t>(filter.back(), 1);
  while (pixels > 1 && result_width % pixels != 0) --pixels;
  const auto wide_taps = static_cast<double>(taps + (pixels - 1) * stride);
  return pixels > 1 && wide_taps <= kMostWork * static_cast<double>(pixels * taps) ? pixels : 1;
}

Value FilterForPixels(Value filter, int64_t stride, int64_t pixels) {
  Builder& b = filter.builder();
  const int along = filter.rank() - 3;
  Shape wide = filter.shape();
  wide[along] = wide[along].size + (pixels - 1) * stride;
  Values copies;
  for (int64_t pixel = 0; pixel < pixels; ++pixel) {
    Values before(filter.rank(), b.Index(0));
    before[along] = b.Index(pixel * stride);
    copies.push_back(b.Pad(filter, b.Scalar(filter.dtype(), 0), before, wide));
  }
  return b.Concat(copies, filter.rank() - 1);
}

Value RecomputeNans(Value grouped, absl::FunctionRef<Value()> direct) {
  Builder& b = grouped.builder();
  // A sum is the quickest search for a NaN. Threads share the rows, where a sum of all would be left to one of them.
  const Value by_row = b.Materialize(Sum(grouped, AxisRange(grouped.rank() - 2, grouped.rank())));
  const Value any = IsNan(Sum(by_row, Axes(by_row.rank())));
  return b.Choose(any, 2, {grouped.type()}, [&](int found) -> Values {
    return {found != 0 ? Where(IsNan(grouped), direct(), grouped) : grouped};
  })[0];
}

}  // namespace fgc::host
