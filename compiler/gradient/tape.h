// The layout of the tape: what the forward pass keeps for the backward pass.
//
// A region is cut into segments, each of which runs from start to end if it runs at all. Leaving a segment makes one
// record of all that it computed, with the handles of the records of the segments inside it. So the tape is a tree with
// the shape of the run. It is made of ordinary ops, which can be differentiated again, and Simplify drops the fields
// that nothing reads.
//
// A control op is a block, a loop or a switch.
#pragma once

#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "compiler/gradient/activity.h"

namespace fgc {

struct Segment {
  // The region's parameters, or the results of the control op that this segment follows.
  std::span<const ValueId> inputs;
  std::span<const OpId> ops;
  OpId last;                   // A terminator, or a control op from which a jump may go further out.
  std::span<const OpId> rest;  // What runs if that control op ends in the ordinary way.
};

// A record's last three fields are the handles of other records: that of the segment inside `last`, that of the next
// segment, and that of the loop's previous iteration. Each is 0 if there is no such segment.
enum Link : uint8_t { kInsideLast, kRest, kEarlierIteration, kLinks };

class Tape {
 public:
  Tape(const Module& module, const Activity& activity);

  const Module& module() const { return module_; }
  const Activity& activity() const { return activity_; }

  Segment FirstSegment(RegionId region) const {
    return Cut(module_.regions[region].parameters, module_.regions[region].ops);
  }
  std::optional<Segment> NextSegment(const Segment& segment) const;

  // Whether a call or a control op gives a record as its last result.
  bool IsRecorded(OpId id) const;
  // Whether the value is still in scope in the backward pass.
  bool IsAvailable(ValueId value) const { return available_[value.index] || module_.values[value].is_global(); }

  // A record's fields are these values, then the records of these ops, then its links.
  std::vector<ValueId> SavedValues(const Segment& segment) const;
  std::vector<OpId> RecordedOps(const Segment& segment) const;
  std::string Layout(const Segment& segment) const;
  // No record of the module has a layout that starts with this.
  const std::string& prefix() const { return prefix_; }

  // The active values from outside that these ops use, or that a control op's regions use.
  std::vector<ValueId> ActiveUses(std::span<const OpId> ops) const;
  std::vector<ValueId> ActiveUses(const Op& control_op) const;
  // The parameters, then the weights, whose gradients a function's backward pass gives.
  std::vector<ValueId> ActiveUses(FuncId function) const;

 private:
  Segment Cut(std::span<const ValueId> inputs, std::span<const OpId> ops) const;
  void FindEscapes(RegionId region, std::vector<OpId>& open);
  std::vector<ValueId> Defined(const Segment& segment) const;
  bool IsRecomputed(ValueId value) const;

  const Module& module_;
  const Activity& activity_;
  std::vector<std::set<ValueId>> weights_used_;
  std::vector<bool> escapes_;
  std::vector<bool> exited_;
  std::vector<bool> available_;
  std::string prefix_ = "tape";
};

}  // namespace fgc
