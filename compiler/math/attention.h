// Attention in which groups of query heads share a head of keys and values. Queries, keys and values are [batch,
// sequence, heads, width], and scores are [batch, heads, queries, keys]. StreamAttention finds the products again.
#pragma once

#include "compiler/math/arrays.h"

namespace fgc {

// Each query's product with each key. The counts of heads must be static.
Value AttentionScores(Value queries, Value keys);
// Each query's sum of the values, by its weights.
Value MixValues(Value weights, Value values);
// The transpose of both: each key's sum of the queries of its group's heads, by its weights.
Value MixQueries(Value weights, Value queries, int64_t groups);

}  // namespace fgc
