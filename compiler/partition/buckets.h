// Gradient bucketing: joins many small all-reduces into a few large ones, which overlap with the backward pass.
//
//   %a = collective(%ga) {kind = "AllReduce", ...}
//   %b = collective(%gb) {kind = "AllReduce", ...}
// becomes
//   %a, %b = collective(%ga, %gb) {bucket = true, kind = "AllReduce", ...}
//
// A bucket that fills up early becomes two ops: one starts it there (`phase = 1`), and one waits for it just before its
// results are needed (`phase = 2`).
//
// It takes the sums of static shape at the top level of the entry that no matmul, convolution or check waits for. Each
// collective of the module must have one operand, so the pass runs once, after Partition.
#pragma once

#include <optional>

#include "compiler/ir/module.h"

namespace fgc {

struct BucketOptions {
  struct Network {
    double startup_seconds = 0;  // What one all-reduce costs, however small.
    double bandwidth = 0;        // Bytes a second.
  };

  double bytes = 64 << 20;  // The most that a bucket holds.
  Ints cuts;                // If there are any, a bucket ends after each of these counts of sums, and nowhere else.
  std::optional<Network> sized_for;  // If there is one, the size that suits it takes the place of `bytes`.
  bool overlaps = true;              // If not, no bucket starts early.
};

Module BucketAllReduces(const Module& module, const BucketOptions& options);

}  // namespace fgc
