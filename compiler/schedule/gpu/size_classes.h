// A launch with dynamic shapes is scheduled for several sizes, and the host picks one of those each time. Its size is
// two numbers: the product of the dynamic extents that count its results, and that of the others that count its terms.
#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <vector>

#include "compiler/schedule/kernel.h"

namespace fgc::gpu {

struct SizeScalars {
  std::set<ValueId> of_results;
  std::set<ValueId> of_terms;

  bool empty() const { return of_results.empty() && of_terms.empty(); }
  // Whether two kernels can share their classes, and so a launch.
  bool Suits(const SizeScalars& other) const { return empty() || other.empty() || *this == other; }
  bool operator==(const SizeScalars&) const = default;
};

// None, if the kernel's schedule would not gain from knowing them.
SizeScalars FindSizeScalars(const Stages& stages, const Kernel& kernel);

// A launch uses the last of its classes whose two bounds it reaches.
struct SizeClass {
  int64_t least_results = 0;
  int64_t least_terms = 0;
};

// A size to schedule for.
struct TrialSize {
  SizeClass bounds;
  std::map<ValueId, double> scalars;
  double other_extents = 0;

  // What a count is at this size.
  int64_t Typical(const Indexer& indexer, const Polynomial& count) const;
  // A size near the lower bounds of the class.
  TrialSize Small() const;
};

// A list for each size of the results, with an item for each size of the terms. Both go up.
std::vector<std::vector<TrialSize>> TrialSizes(const SizeScalars& scalars, int64_t other_extents);

}  // namespace fgc::gpu
