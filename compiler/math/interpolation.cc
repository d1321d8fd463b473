#include "compiler/math/interpolation.h"

#include <utility>

#include "compiler/math/mathematics.h"

namespace fgc {
namespace {

Value Pixels(Value images) { return MergeAxes(images, 0, images.rank() - 1); }

}  // namespace

// Each axis in turn doubles the neighbours, into the one below the point and the one above.
Interpolation::Interpolation(Shape images, Value image, const Values& coordinates, bool is_nearest)
    : images_(std::move(images)) {
  Builder& b = image.builder();
  const Value ones = b.Full(coordinates[0].dtype(), image.shape(), 1);
  neighbours_ = {{Cast(image, DType::kI64), b.Full(DType::kBool, image.shape(), 1), ones}};
  for (size_t axis = 0; axis < coordinates.size(); ++axis) {
    const Value at = coordinates[axis];
    const Value length = b.Extent(images_[1 + axis]);
    const Value below = is_nearest ? Round(at) : Floor(at);
    std::vector<Neighbour> next;
    for (const Neighbour& earlier : neighbours_) {
      for (int above = 0; above < (is_nearest ? 1 : 2); ++above) {
        const Value index = Cast(below + above, DType::kI64);
        Value share = above == 1 ? at - below : 1 - (at - below);
        if (is_nearest) share = ones;
        Values slopes;
        for (const Value slope : earlier.slopes) slopes.push_back(slope * share);
        slopes.push_back((is_nearest ? 0 : 2 * above - 1) * earlier.weight);
        next.push_back({earlier.pixel * length + index, earlier.is_inside & LessEqual(0, index) & Less(index, length),
                        earlier.weight * share, slopes});
      }
    }
    neighbours_ = std::move(next);
  }
}

// A neighbour that lies outside adds nothing, whatever the pixel that its index was clamped to holds.
Value Interpolation::Weighted(const Neighbour& neighbour, Value channels) const {
  const auto spread = [&](Value v) { return Spread(v, channels.shape(), {v.rank()}); };
  return Where(spread(neighbour.is_inside), channels * spread(neighbour.weight), 0);
}

Value Interpolation::Read(Value images) const {
  Value sum;
  for (const Neighbour& neighbour : neighbours_) {
    const Value term = Weighted(neighbour, images.builder().Gather(Pixels(images), neighbour.pixel, 0));
    sum = sum.valid() ? sum + term : term;
  }
  return sum;
}

Value Interpolation::ImagesGradient(Value dy) const {
  Value sums = Pixels(dy.builder().Full(dy.dtype(), images_, 0));
  for (const Neighbour& neighbour : neighbours_) {
    sums = ScatterAxis(sums, neighbour.pixel, Weighted(neighbour, dy), 0, OpKind::kAdd);
  }
  return Reshape(sums, images_);
}

Values Interpolation::CoordinateGradients(Value images, Value dy) const {
  Builder& b = dy.builder();
  Values sums(images_.size() - 2, b.Zeros(neighbours_[0].weight.type()));
  for (const Neighbour& neighbour : neighbours_) {
    const Value pull = Sum(dy * b.Gather(Pixels(images), neighbour.pixel, 0), {dy.rank() - 1});
    for (size_t axis = 0; axis < sums.size(); ++axis) {
      sums[axis] = sums[axis] + Where(neighbour.is_inside, pull * neighbour.slopes[axis], 0);
    }
  }
  return sums;
}

}  // namespace fgc
