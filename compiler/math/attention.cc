#include "compiler/math/attention.h"

namespace fgc {
namespace {

Value InGroups(Value x, int64_t axis, int64_t groups) {
  return Regroup(x, axis, axis + 1, {groups, x.dim(axis).size / groups});
}

}  // namespace

Value AttentionScores(Value queries, Value keys) {
  // The labels are: batch, group, head of the group, query, key, and an element of a head.
  return MergeAxes(
      keys.builder().Contract(InGroups(queries, 2, keys.dim(2).size), {0, 3, 1, 2, 5}, keys, {0, 4, 1, 5}, 5), 1, 3);
}

Value MixValues(Value weights, Value values) {
  return MergeAxes(
      values.builder().Contract(InGroups(weights, 1, values.dim(2).size), {0, 2, 3, 1, 5}, values, {0, 5, 2, 4}, 5), 2,
      4);
}

Value MixQueries(Value weights, Value queries, int64_t groups) {
  return queries.builder().Contract(InGroups(weights, 1, groups), {0, 2, 4, 5, 1}, InGroups(queries, 2, groups),
                                    {0, 5, 2, 4, 3}, 4);
}

}  // namespace fgc
