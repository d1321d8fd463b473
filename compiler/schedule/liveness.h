// When each piece of storage holds something that may still be read.
#pragma once

#include <map>
#include <utility>
#include <vector>

#include "compiler/schedule/plan.h"

namespace fgc {

// Step s reads at time 2s and writes at 2s + 1. A range is a sorted list of disjoint, closed intervals.
using LiveRange = std::vector<std::pair<int, int>>;

bool Overlap(const LiveRange& a, const LiveRange& b);
LiveRange Unite(LiveRange a, const LiveRange& b);

// For all the storage that the function writes. Only a move is done with its source before it writes.
std::map<ValueId, LiveRange> FindLiveRanges(const FunctionPlan& function);

}  // namespace fgc
