#include "backends/host/loop_nest.h"

#include <algorithm>

#include "absl/log/check.h"

namespace fgc::host {

ScheduledLoop SelectInnerLoop(const InnerLoops& loops, const InnerLoopSchedule& schedule) {
  const size_t rank = loops[0].first_axis;
  const auto found = std::ranges::find(loops, rank - schedule.axes, &InnerLoop::first_axis);
  CHECK(found != loops.end()) << "the schedule merges axes that the accesses do not run straight through";
  return {*found, schedule};
}

LoopNest LoopNest::SharedBy(Expr thread, const KernelSchedule& schedule) const {
  LoopNest shared = *this;
  shared.thread_ = std::move(thread);
  shared.kernel_ = &schedule;
  return shared;
}

void LoopNest::ForShare(const Expr& count, absl::FunctionRef<void(const Expr&, const Expr&)> body) const {
  loops::Writer& writer = elements_.writer();
  if (kernel_->threading == Threading::kEqualShares) {
    const Expr total = writer.Let(count, "count");
    const Expr part = writer.Let(loops::Call("fgc_part", {}, {thread_}), "part");
    const Expr parts = writer.Let(loops::Call("fgc_parts", {}, {thread_}), "parts");
    const Expr begin = writer.Let(total * part / parts, "begin");
    return body(begin, writer.Let(total * (part + 1) / parts, "end"));
  }
  const Expr most = loops::Call("fgc_parts", {}, {thread_}) * kernel_->pieces_per_thread;
  const Expr claims = writer.Let(loops::Apply(OpKind::kMax, {loops::Min(count, most), 1}), "claims");
  const Expr claim = writer.Variable(loops::Call("fgc_claim", {}, {thread_, claims}), "claim");
  writer.While(loops::Less(-1, claim), [&] {
    const Expr begin = writer.Let(count * claim / claims, "begin");
    body(begin, writer.Let(count * (claim + 1) / claims, "end"));
    writer.Assign(claim, loops::Call("fgc_claim", {}, {thread_, 0}));
  });
}

void LoopNest::Iterate(std::span<const Polynomial> extents, size_t merged, const Expr& at, Body body,
                       bool unroll) const {
  const Polynomial position =
      at.number() ? Polynomial(*at.number()) : elements_.Bound(Product(extents.first(merged)), at);
  const Index head = elements_.indexer().Delinearize(position, extents.first(merged));
  const auto join = [&](const Index& tail) { body(Interleave(Axes(std::ssize(head)), head, tail)); };
  ForEach(extents.subspan(merged), join, unroll);
}

void LoopNest::ForEach(std::span<const Polynomial> extents, Body body, bool unroll) const {
  if (extents.empty()) return body({});
  if (Product(extents) == 0) return;
  const auto iterate = [&](const Expr& at) { Iterate(extents, 1, at, body, unroll); };
  const int64_t unrolled = unroll ? extents[0].constant().value_or(0) : 0;
  elements_.writer().For(0, elements_.Number(extents[0]), 1, iterate, static_cast<int>(unrolled));
}

void LoopNest::ForOuter(std::span<const Polynomial> extents, std::optional<size_t> shared_axes, Body body,
                        bool alternates) const {
  if (!shared_axes || kernel_ == nullptr) return ForEach(extents, body);
  if (Product(extents) == 0) return;
  CHECK(*shared_axes <= extents.size()) << "the schedule shares axes that the stage does not have";
  loops::Writer& writer = elements_.writer();
  ForShare(elements_.Number(Product(extents.first(*shared_axes))), [&](const Expr& begin, const Expr& end) {
    writer.For(begin, end, 1, [&](Expr at) {
      if (alternates) {
        const Expr backwards = loops::Call("fgc_is_odd_iteration", {DType::kBool}, {thread_});
        at = writer.Let(loops::Apply(OpKind::kSelect, {backwards, begin + end - 1 - at, at}), "at");
      }
      Iterate(extents, *shared_axes, at, body, false);
    });
  });
}

void LoopNest::ForInner(const ScheduledLoop& inner, absl::FunctionRef<void()> body) const {
  ForInnerGroups(inner, 1, [&](int, absl::FunctionRef<void(int)>) { body(); });
}

void LoopNest::ForInnerRange(const ScheduledLoop& inner, Expr begin, Expr end, absl::FunctionRef<void()> body) const {
  ForGroupsIn(inner, std::move(begin), std::move(end), 1, [&](int, absl::FunctionRef<void(int)>) { body(); });
}

void LoopNest::ForInnerGroups(const ScheduledLoop& inner, int group_size, GroupBody body) const {
  const Expr extent = elements_.Number(inner.extent);
  if (!inner.schedule.shared || kernel_ == nullptr) return ForGroupsIn(inner, 0, extent, group_size, body);
  const int64_t width = (inner.schedule.vectorised ? lanes_ : 1) * group_size;
  ForShare((extent + (width - 1)) / width, [&](const Expr& begin, const Expr& end) {
    ForGroupsIn(inner, begin * width, loops::Min(end * width, extent), group_size, body);
  });
}

// Writes up to three parts: whole groups, then whole vectors, then one vector that is only partly used.
void LoopNest::ForGroupsIn(const ScheduledLoop& inner, Expr begin, Expr end, int group_size, GroupBody body) const {
  const bool vectorised = inner.schedule.vectorised;
  CHECK(!vectorised || inner.can_vectorise) << "the schedule vectorises a loop that cannot be";
  loops::Writer& writer = elements_.writer();
  const int64_t width = vectorised ? lanes_ : 1;
  const int64_t group_width = group_size * width;
  const auto step = [&](const Expr& at, const Expr& lanes, int count) {
    const auto bind = [&](int member) {
      elements_.Bind(inner.variable, at + member * width);
      if (vectorised) elements_.set_lanes({{SymbolOf(inner.variable), lanes}});
    };
    bind(0);
    body(count, bind);
    elements_.set_lanes(std::nullopt);
  };
  begin = writer.Let(std::move(begin), "begin");
  end = writer.Let(std::move(end), "end");
  const Expr spare = inner.extent.Split(width).second == 0 ? 0 : elements_.Number(inner.extent) % width;
  const Expr whole = spare.number() == 0 ? end : writer.Let(end / width * width, "end");
  const bool has_only_groups =
      group_size == 1 || (inner.extent.constant() && *inner.extent.constant() / width % group_size == 0);
  const Expr grouped = has_only_groups ? whole : writer.Let(begin + (whole - begin) / group_width * group_width, "end");
  const int64_t unrolled = inner.schedule.unrolled ? (grouped - begin).number().value_or(0) / group_width : 0;
  writer.For(
      begin, grouped, group_width, [&](const Expr& at) { step(at, width, group_size); }, static_cast<int>(unrolled));
  if (!has_only_groups) writer.For(grouped, whole, width, [&](const Expr& at) { step(at, width, 1); });
  if (spare.number() != 0) writer.If(loops::Less(whole, end) & loops::Less(begin, end), [&] { step(whole, spare, 1); });
}

}  // namespace fgc::host
