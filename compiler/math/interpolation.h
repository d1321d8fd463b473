// Reading images between their pixels, with the transposes that gradients need.
#pragma once

#include <vector>

#include "compiler/math/arrays.h"

namespace fgc {

// Points in a batch of images that is [batch, positions..., channels]. A pixel outside its image counts as zero.
class Interpolation {
 public:
  // `image` says which image each point is in, and `coordinates` where it lies along each axis, in pixels. All have one
  // shape. A point is a blend of the pixels round it, or with `is_nearest` just the one.
  Interpolation(Shape images, Value image, const Values& coordinates, bool is_nearest = false);

  // Each point's channels, along a new last axis.
  Value Read(Value images) const;
  // These take the gradient of what was read.
  Value ImagesGradient(Value dy) const;
  Values CoordinateGradients(Value images, Value dy) const;

 private:
  struct Neighbour {
    Value pixel;  // Counted through the whole batch.
    Value is_inside;
    Value weight;
    Values slopes;  // Of the weight, by each coordinate.
  };

  Value Weighted(const Neighbour& neighbour, Value channels) const;

  Shape images_;
  std::vector<Neighbour> neighbours_;
};

}  // namespace fgc
