// Writes the loops that every kind of stage is made of, and divides them between threads and lanes as a schedule says.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <utility>

#include "backends/loops/elements.h"
#include "compiler/schedule/host/geometry.h"
#include "compiler/schedule/host/kernel_schedule.h"

namespace fgc::host {

using loops::Elements;
using loops::Expr;

struct ScheduledLoop : InnerLoop {
  InnerLoopSchedule schedule;
};

// The one of a nest's inner loops that the schedule names.
ScheduledLoop SelectInnerLoop(const InnerLoops& loops, const InnerLoopSchedule& schedule);

class LoopNest {
 public:
  using Body = absl::FunctionRef<void(const Index&)>;

  // One thread runs all its loops, whichever of them a schedule says are shared.
  LoopNest(Elements& elements, int64_t lanes) : elements_(elements), lanes_(lanes) {}
  // The same, but with its shared loop divided between the kernel's threads.
  LoopNest SharedBy(Expr thread, const KernelSchedule& schedule) const;

  Elements& elements() const { return elements_; }
  int64_t lanes() const { return lanes_; }

  // One loop for each axis. Only a static one can be unrolled.
  void ForEach(std::span<const Polynomial> extents, Body body, bool unroll = false) const;
  // The same, after LoopSchedule::shared_axes. For `alternates`, see ContractionSchedule.
  void ForOuter(std::span<const Polynomial> extents, std::optional<size_t> shared_axes, Body body,
                bool alternates = false) const;

  // Binds the loop's variable for each vector, or each scalar, in turn.
  void ForInner(const ScheduledLoop& inner, absl::FunctionRef<void()> body) const;
  // The same for part of the loop. `begin` is a whole number of vectors, and so is `end` unless it is the extent.
  void ForInnerRange(const ScheduledLoop& inner, Expr begin, Expr end, absl::FunctionRef<void()> body) const;
  // Takes up to `group_size` vectors at a time, for work that has a long latency. The body is told how many it has, and
  // binds the variable to each as it likes.
  using GroupBody = absl::FunctionRef<void(int count, absl::FunctionRef<void(int member)> bind)>;
  void ForInnerGroups(const ScheduledLoop& inner, int group_size, GroupBody body) const;

 private:
  // This thread's part of [0, count). With work stealing, that is as many ranges as it claims.
  void ForShare(const Expr& count, absl::FunctionRef<void(const Expr& begin, const Expr& end)> body) const;
  // One iteration of a loop over the first `merged` axes, with loops over the others inside it.
  void Iterate(std::span<const Polynomial> extents, size_t merged, const Expr& at, Body body, bool unroll) const;
  void ForGroupsIn(const ScheduledLoop& inner, Expr begin, Expr end, int group_size, GroupBody body) const;

  Elements& elements_;
  int64_t lanes_;
  Expr thread_;                             // Valid if the nest is shared.
  const KernelSchedule* kernel_ = nullptr;  // Likewise.
};

}  // namespace fgc::host
