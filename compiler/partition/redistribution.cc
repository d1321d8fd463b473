#include "compiler/partition/redistribution.h"

#include <algorithm>
#include <optional>
#include <vector>

#include "compiler/math/arrays.h"
#include "compiler/math/collectives.h"

namespace fgc {
namespace {

using enum Collective::Kind;

// One collective or local slice, which changes the part that some mesh axes play.
struct Transition {
  std::optional<Collective::Kind> kind;  // With none, each rank keeps a slice of what it has.
  MeshAxes mesh_axes;
  int64_t from_axis = -1;  // The axis of the tensor that they stop splitting, if any.
  int64_t to_axis = -1;    // The one that they start to split, if any.
  Sharding before;
};

bool Has(const MeshAxes& mesh_axes, int64_t mesh_axis) { return std::ranges::count(mesh_axes, mesh_axis) > 0; }
int64_t CommonPrefix(const Ints& a, const Ints& b) { return std::ranges::mismatch(a, b).in1 - a.begin(); }

// The mesh axes that an axis of the tensor can take next, as far as they pass the test. There are none while it has one
// that it must first give up.
Ints NextMeshAxes(const Ints& has, const Ints& wants, absl::FunctionRef<bool(int64_t)> passes) {
  if (CommonPrefix(has, wants) < std::ssize(has)) return {};
  const auto first = wants.begin() + std::ssize(has);
  return {first, std::find_if_not(first, wants.end(), passes)};
}

// The next step towards `to`, or nothing if it has been reached. Steps that make the shard smaller come first, and
// those that make it larger last: slice, reduce-scatter, all-reduce, all-to-all, all-gather.
std::optional<Transition> NextTransition(const Sharding& now, const Sharding& to) {
  const auto rank = std::ssize(now.axes);
  const auto is_spare = [&](int64_t mesh_axis) { return !now.Splits(mesh_axis) && !Has(now.partial, mesh_axis); };
  const auto is_partial = [&](int64_t mesh_axis) { return Has(now.partial, mesh_axis); };
  for (int64_t axis = 0; axis < rank; ++axis) {
    if (MeshAxes mesh_axes = NextMeshAxes(now.axes[axis], to.axes[axis], is_spare); !mesh_axes.empty()) {
      return Transition{std::nullopt, mesh_axes, -1, axis};
    }
  }
  for (int64_t axis = 0; axis < rank; ++axis) {
    if (MeshAxes mesh_axes = NextMeshAxes(now.axes[axis], to.axes[axis], is_partial); !mesh_axes.empty()) {
      return Transition{kReduceScatter, mesh_axes, -1, axis};
    }
  }
  Ints to_reduce = now.partial;
  std::erase_if(to_reduce, [&](int64_t mesh_axis) { return Has(to.partial, mesh_axis); });
  if (!to_reduce.empty()) return Transition{kAllReduce, to_reduce};
  for (int64_t axis = 0; axis < rank; ++axis) {
    const Ints wanted = NextMeshAxes(now.axes[axis], to.axes[axis], [](int64_t) { return true; });
    for (int64_t source = 0; !wanted.empty() && source < rank; ++source) {
      const Ints tail(std::ranges::find(now.axes[source], wanted[0]), now.axes[source].end());
      if (!tail.empty() && CommonPrefix(tail, wanted) == std::ssize(tail)) {
        return Transition{kAllToAll, tail, source, axis};
      }
    }
  }
  // A mesh axis that `to` does not use is gathered before one that an all-to-all could yet move.
  for (const bool even_if_wanted : {false, true}) {
    for (int64_t axis = 0; axis < rank; ++axis) {
      const Ints& has = now.axes[axis];
      if (CommonPrefix(has, to.axes[axis]) < std::ssize(has) && (even_if_wanted || !to.Splits(has.back()))) {
        return Transition{kAllGather, {has.back()}, axis};
      }
    }
  }
  return std::nullopt;
}

// Consecutive all-gathers along one axis of the tensor are merged.
std::vector<Transition> PlanTransitions(Sharding from, const Sharding& to) {
  std::vector<Transition> transitions;
  while (std::optional<Transition> transition = NextTransition(from, to)) {
    transition->before = from;
    std::erase_if(from.partial, [&](int64_t mesh_axis) { return Has(transition->mesh_axes, mesh_axis); });
    if (transition->from_axis >= 0) {
      from.axes[transition->from_axis].resize(from.axes[transition->from_axis].size() - transition->mesh_axes.size());
    }
    if (transition->to_axis >= 0) {
      std::ranges::copy(transition->mesh_axes, std::back_inserter(from.axes[transition->to_axis]));
    }
    const bool goes_on = !transitions.empty() && transition->kind == kAllGather &&
                         transitions.back().kind == kAllGather && transitions.back().from_axis == transition->from_axis;
    if (goes_on) {
      transitions.back().mesh_axes = Joined(transition->mesh_axes, transitions.back().mesh_axes);
    } else {
      transitions.push_back(*std::move(transition));
    }
  }
  return transitions;
}

}  // namespace

double BytesToRedistribute(const Type& whole, const Sharding& from, const Sharding& to, const Mesh& mesh) {
  double bytes = 0;
  for (const Transition& transition : PlanTransitions(from, to)) {
    if (transition.kind) {
      bytes += Collective{*transition.kind, mesh.Group(transition.mesh_axes)}.BytesSent(
          ByteCount({whole.dtype, transition.before.Local(whole.shape, mesh)}));
    }
  }
  return bytes;
}

Value PositionOf(Value rank, const MeshAxes& mesh_axes, const Mesh& mesh) {
  Builder& b = rank.builder();
  Value position = b.Index(0);
  const Ints group = mesh.Group(mesh_axes);
  for (size_t i = 0; i < group.size(); i += 2) {
    position = position * b.Index(group[i]) + rank / b.Index(group[i + 1]) % b.Index(group[i]);
  }
  return position;
}

Value Redistribute(Value x, const Sharding& from, const Sharding& to, const Mesh& mesh, Value rank,
                   const CollectivePurpose& purpose) {
  Builder& b = x.builder();
  for (const auto& [kind, mesh_axes, from_axis, to_axis, before] : PlanTransitions(from, to)) {
    const int64_t count = mesh.Count(mesh_axes);
    const int64_t length = to_axis >= 0 ? x.dim(to_axis).size / count : 0;
    if (!kind) {
      x = b.SliceAxis(x, to_axis, PositionOf(rank, mesh_axes, mesh) * b.Index(length), length);
      continue;
    }
    if (to_axis >= 0) x = MoveAxis(Regroup(x, to_axis, to_axis + 1, {count, length}), to_axis, 0);
    x = ApplyCollective({*kind, mesh.Group(mesh_axes), from.combiner}, x, purpose);
    if (from_axis >= 0) x = MergeAxes(MoveAxis(x, 0, from_axis), from_axis, from_axis + 2);
  }
  return x;
}

}  // namespace fgc
