#include "compiler/schedule/bufferize.h"

#include <algorithm>
#include <map>
#include <optional>
#include <ranges>
#include <set>
#include <utility>

#include "compiler/schedule/liveness.h"

namespace fgc {
namespace {

constexpr int64_t kAlignment = kCacheLineBytes;  // So that threads never share a line between two buffers.
// Reusing the memory of a buffer this small would save nothing, and cost a barrier.
constexpr int64_t kLargestUnshared = 4 * kCacheLineBytes;
// A larger buffer gets its memory only if its branch is taken.
constexpr int64_t kLargestInArena = int64_t{1} << 28;

// First fit in a growing range of addresses.
class Arena {
 public:
  int64_t Take(int64_t bytes) {
    const auto gap = std::ranges::find_if(gaps_, [&](const auto& free) { return free.second - free.first >= bytes; });
    const auto [offset, end] = std::pair(*gap);
    gaps_.erase(gap);
    if (offset + bytes < end) gaps_[offset + bytes] = end;
    size_ = std::max(size_, offset + bytes);
    return offset;
  }

  void Release(int64_t offset, int64_t bytes) {
    const auto next = gaps_.extract(offset + bytes);
    const int64_t end = next ? next.mapped() : offset + bytes;
    const auto after = gaps_.lower_bound(offset);
    const bool joins = after != gaps_.begin() && std::prev(after)->second == offset;
    gaps_[joins ? std::prev(after)->first : offset] = end;
  }
  int64_t size() const { return size_; }

 private:
  std::map<int64_t, int64_t> gaps_{{0, INT64_MAX}};  // There are far fewer of these than of buffers.
  int64_t size_ = 0;
};

class Bufferizer {
 public:
  Bufferizer(const Stages& stages, FunctionPlan& function) : stages_(stages), function_(function) {}

  // Each value starts in a group of its own. Groups are merged wherever that saves a copy, and then get their memory.
  void Run() {
    for (auto& [value, range] : FindLiveRanges(function_)) {
      function_.buffer_of[value] = static_cast<int>(groups_.size());
      groups_.push_back({{value}, std::move(range), FixedBytes(value)});
    }
    for (const ValueId parameter : function_.state) groups_[GroupOf(parameter)].state = parameter;
    for (int s = 0; s < std::ssize(function_.steps); ++s) {
      for (const auto& [root, storage] : function_.steps[s].kernel.overwritable) {
        if (GroupOf(storage) >= 0) groups_[GroupOf(storage)].successors.emplace_back(WriteTime(s), root);
      }
    }
    // Later moves first: the back edge of a loop matters more than its entry.
    for (const PlanStep& step : function_.steps | std::views::reverse) {
      for (const Move& move : step.moves) Coalesce(GroupOf(move.from), GroupOf(move.to));
    }
    for (PlanStep& step : function_.steps) OverwriteLargeOperands(step.kernel);
    for (PlanStep& step : function_.steps) {
      std::erase_if(step.kernel.overwritable, [&](const auto& pair) {
        return GroupOf(pair.first) < 0 || GroupOf(pair.first) != GroupOf(pair.second);
      });
    }
    for (int s = 0; s < std::ssize(function_.steps); ++s) MarkCopies(s);
    Allocate();
  }

 private:
  // Values that share a buffer.
  struct Group {
    std::vector<ValueId> members;
    LiveRange range;
    std::optional<int64_t> bytes;
    ValueId state;
    std::vector<std::pair<int, ValueId>> successors;  // Values that may overwrite a member, each with the time.

    int first_step() const { return StepAt(range.front().first); }
    int last_step() const { return StepAt(range.back().second); }
  };

  std::optional<int64_t> FixedBytes(ValueId value) const {
    const Type& type = stages_.module().type(value);
    const std::optional<int64_t> size = StaticSize(type.shape);
    if (!size) return std::nullopt;
    return RoundUp(std::max<int64_t>(*size, 1) * ByteSize(type.dtype), kAlignment);
  }

  // -1 for a scalar, and for storage that is not the function's own.
  int GroupOf(ValueId value) const {
    const auto found = function_.buffer_of.find(stages_.Storage(value));
    return stages_.module().type(value).rank() > 0 && found != function_.buffer_of.end() ? found->second : -1;
  }

  // When the group is needed, less the moments at which a member of `other` could take over from it.
  LiveRange RangeBeside(int group, int other) const {
    LiveRange range = groups_[group].range;
    for (const auto& [time, successor] : groups_[group].successors) {
      const auto ending = std::ranges::lower_bound(range, time, {}, &std::pair<int, int>::second);
      if (GroupOf(successor) == other && ending != range.end() && ending->second == time) --ending->second;
    }
    return range;
  }

  // Writing where it has just read saves a kernel fetching other lines. For small tensors that is not worth a barrier.
  void OverwriteLargeOperands(const Kernel& kernel) {
    constexpr int64_t kLarge = 1 << 16;
    for (const auto& [root, storage] : kernel.overwritable) {
      if (FixedBytes(root).value_or(kLarge) >= kLarge && !MapsShortRows(root)) {
        Coalesce(GroupOf(storage), GroupOf(root));
      }
    }
  }

  // Whether the stage stores rows that are shorter than the widest vector. In place, the load of each row would overlap
  // the store of the row before, and wait for it. Rows are merged into whole vectors only if all the operands are as
  // large as the result.
  bool MapsShortRows(ValueId root) const {
    const Stage& stage = *stages_.Find(root);
    const Shape& shape = stages_.module().type(root).shape;
    if (stage.kind != Stage::Kind::kMap || shape.empty() || !shape.back().is_static()) return false;
    constexpr int64_t kMostLanes = 16;
    const auto is_broadcast = [&](ValueId read) {
      const Shape& other = stages_.module().type(read).shape;
      return !other.empty() && StaticSize(other) != StaticSize(shape);
    };
    return shape.back().size < kMostLanes && std::ranges::any_of(stage.reads, is_broadcast);
  }

  // Gives two groups one buffer, if they have the same size and are never needed together.
  void Coalesce(int a, int b) {
    if (a < 0 || b < 0 || a == b || groups_[a].bytes != groups_[b].bytes ||
        Overlap(RangeBeside(a, b), RangeBeside(b, a))) {
      return;
    }
    if (groups_[a].state.valid() && groups_[b].state.valid()) return;
    if (groups_[a].members.size() < groups_[b].members.size()) std::swap(a, b);
    const Group gone = std::exchange(groups_[b], {});
    if (gone.state.valid()) groups_[a].state = gone.state;
    std::ranges::copy(gone.successors, std::back_inserter(groups_[a].successors));
    for (const ValueId member : gone.members) function_.buffer_of[groups_[a].members.emplace_back(member)] = a;
    groups_[a].range = Unite(std::move(groups_[a].range), gone.range);
  }

  void MarkCopies(int step) {
    std::vector<Move>& moves = function_.steps[step].moves;
    std::set<int> overwritten;
    for (Move& move : moves) {
      move.copies = GroupOf(move.from) != GroupOf(move.to);
      if (move.copies) overwritten.insert(GroupOf(move.to));
    }
    for (Move& move : moves) {
      if (!move.copies || !overwritten.contains(GroupOf(move.from))) continue;
      move.through = static_cast<int>(groups_.size());
      groups_.push_back({{}, {{ReadTime(step), WriteTime(step)}}, FixedBytes(move.from)});
    }
  }

  int LastBeside(int step) const {
    while (step + 1 < std::ssize(function_.steps) && function_.steps[step + 1].is_beside_previous) ++step;
    return step;
  }

  // Buffers that are never alive in the same step share memory, which keeps the working set in cache.
  void Allocate() {
    std::multimap<int, int> by_start;
    for (const Group& group : groups_) {
      if (!group.range.empty() && !group.state.valid()) by_start.emplace(group.first_step(), function_.buffers.size());
      function_.buffers.push_back({.state = group.state});
    }
    Arena arena;
    Arena slots;
    std::multimap<int, int> by_end;
    for (const auto& [start, g] : by_start) {
      for (; !by_end.empty() && by_end.begin()->first < start; by_end.erase(by_end.begin())) {
        const Buffer& dead = function_.buffers[by_end.begin()->second];
        if (dead.slot == 0) {
          arena.Release(dead.offset, dead.bytes);
        } else {
          slots.Release(dead.slot - 1, 1);
        }
      }
      const std::optional<int64_t> bytes = groups_[g].bytes;
      function_.buffers[g] = bytes && *bytes <= kLargestInArena ? Buffer{0, arena.Take(*bytes), *bytes}
                                                                : Buffer{1 + static_cast<int>(slots.Take(1))};
      if (bytes.value_or(INT64_MAX) > kLargestUnshared) by_end.emplace(LastBeside(groups_[g].last_step()), g);
    }
    function_.arena_bytes = arena.size();
    function_.slot_count = 1 + static_cast<int>(slots.size());
  }

  const Stages& stages_;
  FunctionPlan& function_;
  std::vector<Group> groups_;
};

}  // namespace

void Bufferize(const Stages& stages, FunctionPlan& function) { Bufferizer(stages, function).Run(); }

}  // namespace fgc
