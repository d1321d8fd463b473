// The attributes that fgc itself puts on graph ops, to say what an export cannot. All other attributes are MindSpore's.
#pragma once

namespace fgc::annotation {

// On a random primitive. If present, its own seeds take the place of the generator's. `fgc.jit` sets it.
inline constexpr const char* kOwnSeeds = "own_seeds";

// On a batch norm: `(examples, capacity, axis, stride)`. The batch was padded to `capacity` with copies, which the
// statistics must leave out. Position i along `axis` holds example `i / stride % capacity`. Training sets it.
inline constexpr const char* kFilledBatch = "filled_batch";

// On a `Depend`. True if it stands for a `StopGradient`, which MindSpore erases from an export. `fgc.export` sets it,
// in exporting.py.
inline constexpr const char* kStopsGradient = "fgc_stops_gradient";

// On a batch norm. True for `use_batch_statistics=False`. If it is present at all, the momentum is the cell's own.
// `fgc.export` sets it, in exporting.py.
inline constexpr const char* kFixedStatistics = "fgc_fixed_statistics";

// On a collective: the ranks of its group. MindSpore writes it in the export of one rank. A compiled graph only names
// the world group, so `fgc.jit` adds it.
inline constexpr const char* kGroupRankIds = "group_rank_ids";

}  // namespace fgc::annotation
