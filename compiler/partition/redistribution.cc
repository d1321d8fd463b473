#include "compiler/partition/redistribution.h"

#include <algorithm>
#include <optional>
#include <vector>

#include "compiler/math/arrays.h"
#include "compiler/math/collectives.h"

namespace fgc {
namespace {

using enum Collective::Kind;

struct Shift {
  std::optional<Collective::Kind> kind;  // With none, each rank keeps a slice of what it has.
  Ints digits;
  int64_t from_axis = -1;  // That they no longer split.
  int64_t to_axis = -1;    // That they now do.
  Sharding before;
};

bool Has(const Ints& digits, int64_t digit) { return std::ranges::count(digits, digit) > 0; }
int64_t Agreeing(const Ints& a, const Ints& b) { return std::ranges::mismatch(a, b).in1 - a.begin(); }

// The digits that an axis could take next, as far as they pass the test.
Ints NextDigits(const Ints& has, const Ints& wants, absl::FunctionRef<bool(int64_t)> passes) {
  if (Agreeing(has, wants) < std::ssize(has)) return {};
  const auto first = wants.begin() + std::ssize(has);
  return {first, std::find_if_not(first, wants.end(), passes)};
}

// Steps that make the tensor smaller come first, and those that make it larger last.
std::optional<Shift> NextShift(const Sharding& now, const Sharding& to) {
  const auto rank = std::ssize(now.axes);
  const auto is_spare = [&](int64_t digit) { return !now.Splits(digit) && !Has(now.partial, digit); };
  const auto is_partial = [&](int64_t digit) { return Has(now.partial, digit); };
  for (int64_t axis = 0; axis < rank; ++axis) {
    if (Ints digits = NextDigits(now.axes[axis], to.axes[axis], is_spare); !digits.empty()) {
      return Shift{std::nullopt, digits, -1, axis};
    }
  }
  for (int64_t axis = 0; axis < rank; ++axis) {
    if (Ints digits = NextDigits(now.axes[axis], to.axes[axis], is_partial); !digits.empty()) {
      return Shift{kReduceScatter, digits, -1, axis};
    }
  }
  Ints settling = now.partial;
  std::erase_if(settling, [&](int64_t digit) { return Has(to.partial, digit); });
  if (!settling.empty()) return Shift{kAllReduce, settling};
  for (int64_t axis = 0; axis < rank; ++axis) {
    const Ints wanted = NextDigits(now.axes[axis], to.axes[axis], [](int64_t) { return true; });
    for (int64_t source = 0; !wanted.empty() && source < rank; ++source) {
      const Ints tail(std::ranges::find(now.axes[source], wanted[0]), now.axes[source].end());
      if (!tail.empty() && Agreeing(tail, wanted) == std::ssize(tail)) return Shift{kAllToAll, tail, source, axis};
    }
  }
  // A digit that no axis wants is gathered before one that could yet be moved.
  for (const bool even_if_wanted : {false, true}) {
    for (int64_t axis = 0; axis < rank; ++axis) {
      const Ints& has = now.axes[axis];
      if (Agreeing(has, to.axes[axis]) < std::ssize(has) && (even_if_wanted || !to.Splits(has.back()))) {
        return Shift{kAllGather, {has.back()}, axis};
      }
    }
  }
  return std::nullopt;
}

std::vector<Shift> PlanShifts(Sharding from, const Sharding& to) {
  std::vector<Shift> shifts;
  while (std::optional<Shift> shift = NextShift(from, to)) {
    shift->before = from;
    std::erase_if(from.partial, [&](int64_t digit) { return Has(shift->digits, digit); });
    if (shift->from_axis >= 0) {
      from.axes[shift->from_axis].resize(from.axes[shift->from_axis].size() - shift->digits.size());
    }
    if (shift->to_axis >= 0) std::ranges::copy(shift->digits, std::back_inserter(from.axes[shift->to_axis]));
    const bool goes_on = !shifts.empty() && shift->kind == kAllGather && shifts.back().kind == kAllGather &&
                         shifts.back().from_axis == shift->from_axis;
    goes_on ? void(shifts.back().digits = Joined(shift->digits, shifts.back().digits))
            : shifts.push_back(*std::move(shift));
  }
  return shifts;
}

}  // namespace

double BytesToShift(const Type& whole, const Sharding& from, const Sharding& to, const Mesh& mesh) {
  double bytes = 0;
  for (const Shift& shift : PlanShifts(from, to)) {
    if (shift.kind) {
      bytes += Collective{*shift.kind, mesh.Group(shift.digits)}.BytesSent(
          ByteCount({whole.dtype, shift.before.Local(whole.shape, mesh)}));
    }
  }
  return bytes;
}

Value PositionOf(Value rank, const Ints& digits, const Mesh& mesh) {
  Builder& b = rank.builder();
  Value position = b.Index(0);
  const Ints group = mesh.Group(digits);
  for (size_t i = 0; i < group.size(); i += 2) {
    position = position * b.Index(group[i]) + rank / b.Index(group[i + 1]) % b.Index(group[i]);
  }
  return position;
}

Value Redistribute(Value x, const Sharding& from, const Sharding& to, const Mesh& mesh, Value rank,
                   const CollectivePurpose& purpose) {
  Builder& b = x.builder();
  for (const auto& [kind, digits, from_axis, to_axis, before] : PlanShifts(from, to)) {
    const int64_t count = mesh.Count(digits);
    const int64_t length = to_axis >= 0 ? x.dim(to_axis).size / count : 0;
    if (!kind) {
      x = b.SliceAxis(x, to_axis, PositionOf(rank, digits, mesh) * b.Index(length), length);
      continue;
    }
    if (to_axis >= 0) x = MoveAxis(Regroup(x, to_axis, to_axis + 1, {count, length}), to_axis, 0);
    x = ApplyCollective({*kind, mesh.Group(digits), from.combiner}, x, purpose);
    if (from_axis >= 0) x = MergeAxes(MoveAxis(x, 0, from_axis), from_axis, from_axis + 2);
  }
  return x;
}

}  // namespace fgc
