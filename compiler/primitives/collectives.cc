// The communication in MindSpore's export of one rank.
#include "compiler/math/collectives.h"

#include <algorithm>
#include <array>

#include "absl/strings/str_cat.h"
#include "compiler/ops/decomposition.h"
#include "compiler/primitives/annotations.h"
#include "compiler/primitives/families.h"

namespace fgc {
namespace {

using enum Collective::Kind;

// Turns a list of ranks into a count and a stride for each mesh axis. That is possible because MindSpore's groups are
// the ranks that differ along some axes of its device matrix.
Checked<Collective> ReadGroup(const LoweringCall& call, Collective::Kind kind) {
  const Ints ranks = FGC_TRY(call.Integers(annotation::kGroupRankIds));
  const auto fits = [](int64_t rank) { return rank >= 0 && rank < limits::kDevices; };
  if (ranks.empty() || !std::ranges::all_of(ranks, fits)) {
    return call.Unsupported("a group that does not list its ranks");
  }
  Collective collective{kind};
  for (int64_t step = 1; step < std::ssize(ranks); step *= collective.group[0]) {
    const int64_t stride = ranks[step] - ranks[0];
    if (stride <= 0) return call.Unsupported("a group whose ranks are out of order");
    int64_t count = 2;
    while (step * count < std::ssize(ranks) && ranks[step * count] == ranks[0] + count * stride) ++count;
    collective.group.insert(collective.group.begin(), {count, stride});
  }
  if (collective.peers() != std::ssize(ranks) || collective.PeersOf(ranks[0]) != ranks) {
    return call.Unsupported("a group that is not part of a grid of ranks");
  }
  if (!collective.reduces()) return collective;
  constexpr std::array kCombiners{OpKind::kAdd, OpKind::kMul, OpKind::kMax, OpKind::kMin};
  collective.combiner = kCombiners[FGC_TRY(call.Enum("op", {"sum", "prod", "max", "min"}))];
  return collective;
}

// Splits the axis into one part for each peer, and moves the parts to a new first axis.
Checked<Value> SplitByPeer(const LoweringCall& call, int64_t axis, int64_t peers) {
  const Value x = call.value("x");
  if (!x.dim(axis).is_static() || x.dim(axis).size % peers != 0) {
    return call
        .Error(Code::kExtentMismatch,
               absl::StrCat("cannot share axis ", axis, " of ", x.type().Text(), " between ", peers, " ranks"))
        .Help("give it a fixed extent that they divide");
  }
  return MoveAxis(Regroup(x, axis, axis + 1, {peers, x.dim(axis).size / peers}), axis, 0);
}

Decomposed AllReduce(LoweringCall& call) {
  return ApplyCollective(FGC_TRY(ReadGroup(call, kAllReduce)), call.value("x"));
}
Decomposed AllGather(LoweringCall& call) {
  return MergeAxes(ApplyCollective(FGC_TRY(ReadGroup(call, kAllGather)), call.value("x")), 0, 2);
}

Decomposed ReduceScatter(LoweringCall& call) {
  const Collective collective = FGC_TRY(ReadGroup(call, kReduceScatter));
  return ApplyCollective(collective, FGC_TRY(SplitByPeer(call, 0, collective.peers())));
}

Decomposed AllToAll(LoweringCall& call) {
  const Collective collective = FGC_TRY(ReadGroup(call, kAllToAll));
  const int64_t split = FGC_TRY(call.Axis("split_dim", call.value("x").rank()));
  const int64_t joined = FGC_TRY(call.Axis("concat_dim", call.value("x").rank()));
  return MergeAxes(
      MoveAxis(ApplyCollective(collective, FGC_TRY(SplitByPeer(call, split, collective.peers()))), 0, joined), joined,
      joined + 2);
}

}  // namespace

Operators CollectiveOperators() {
  return {
      Decomposition("AllReduce", R"(x: numeric, op="sum", group_rank_ids=())", AllReduce),
      Decomposition("AllGather", "x: tensor[1..], group_rank_ids=()", AllGather),
      Decomposition("ReduceScatter", R"(x: numeric[1..], op="sum", group_rank_ids=())", ReduceScatter),
      Decomposition("AlltoAll", "x: tensor[1..], split_dim=0, concat_dim=0, group_rank_ids=()", AllToAll),
  };
}

}  // namespace fgc
