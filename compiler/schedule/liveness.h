// Liveness analysis: when each piece of storage holds something that may still be read.
#pragma once

#include <map>
#include <utility>
#include <vector>

#include "compiler/schedule/plan.h"

namespace fgc {

// Each step has two times: it reads at the first, and writes at the second.
inline int ReadTime(int step) { return 2 * step; }
inline int WriteTime(int step) { return 2 * step + 1; }
inline int StepAt(int time) { return time / 2; }

// A sorted list of disjoint, closed intervals of time.
using LiveRange = std::vector<std::pair<int, int>>;

bool Overlap(const LiveRange& a, const LiveRange& b);
LiveRange Unite(LiveRange a, const LiveRange& b);

// For all the storage that the function writes. Only a move is done with its source before it writes.
std::map<ValueId, LiveRange> FindLiveRanges(const FunctionPlan& function);

}  // namespace fgc
