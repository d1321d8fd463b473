// Joins the sums of gradients into a few large collectives, which go on while the backward pass does.
#pragma once

#include "compiler/ir/module.h"

namespace fgc {

struct BucketOptions {
  double bytes = 64 << 20;
  Ints cuts;  // If there are any, a bucket ends after each of these counts of sums, and nowhere else.
  bool overlaps = true;
};

// Takes each sum at the top of the entry that no product waits for.
Module BucketAllReduces(const Module& module, const BucketOptions& options);

}  // namespace fgc
