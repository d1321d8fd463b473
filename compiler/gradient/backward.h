// The backward pass through control flow. It is nested as the forward pass is, and takes the arms that the tape says
// were taken. So each jump finds the gradient of its target in scope, however far out that is.
#pragma once

#include <map>
#include <vector>

#include "compiler/gradient/adjoints.h"

namespace fgc {

class Backward {
 public:
  Backward(const Tape& tape, Builder& builder, std::function<Value(ValueId)> lookup);

  // Adds the function that runs `function` backwards. It takes the record and the gradients of the active results.
  void Declare(FuncId function);
  // Builds the entry's backward pass, and gives the sources' gradients. `records` are those of its calls and control
  // ops.
  Values Entry(std::map<OpId, Value> records, Value seed, std::span<const ValueId> sources);
  void AddFunctions();

 private:
  // Runs one segment backwards, from its record. Gives that record's link to the previous iteration.
  Value ReverseSegment(const Segment& segment, Value record);
  void ReverseRest(const Segment& segment, Value record);
  void ReverseOps(std::span<const OpId> ops);
  void ReverseControlOp(OpId id, const Values& seeds);
  void ReverseSwitch(OpId id);
  void ReverseLoop(OpId id);
  void ReverseCall(OpId id);
  void ReverseRecord(const Op& op);
  Values Sums(std::span<const ValueId> values) const;

  const Tape& tape_;
  const Module& source_;
  Builder& b_;
  RecordGradients record_gradients_;
  Adjoints adjoints_;
  std::map<FuncId, FuncId> functions_;
  std::map<OpId, Value> records_;
  // By the kind of a terminator and its target: the gradient of each operand.
  std::map<std::pair<OpKind, OpId>, Values> seeds_;
};

}  // namespace fgc
