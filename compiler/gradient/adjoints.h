// What the backward pass knows at one point: the forward pass's values, and each one's gradient so far.
#pragma once

#include <functional>
#include <map>
#include <span>
#include <vector>

#include "absl/functional/function_ref.h"
#include "compiler/gradient/records.h"
#include "compiler/gradient/tape.h"

namespace fgc {

class Adjoints {
 public:
  // `lookup` gives the forward values that are still in scope, and so are not on the tape.
  Adjoints(const Tape& tape, Builder& builder, RecordGradients& records, std::function<Value(ValueId)> lookup)
      : tape_(tape), b_(builder), records_(records), lookup_(std::move(lookup)) {}

  const Module& source() const { return tape_.module(); }
  bool IsActive(ValueId value) const { return tape_.activity().IsActive(value); }

  void Restore(ValueId value, Value field) { restored_[value] = field; }
  // The forward pass's value: still in scope, restored from the tape, or else computed again.
  Value Primal(ValueId value);
  Type TypeOf(ValueId value);
  // With `?` for the extents that the value defines itself.
  Type DynamicTypeOf(ValueId value);

  // The value's gradient so far, which is invalid until something has been added.
  Value Sum(ValueId value) const;
  Value SumOrZeros(ValueId value);
  Values SumsOrZeros(std::span<const ValueId> values);
  void Set(ValueId value, Value sum);
  // Does nothing for an invalid term, or a value that is not active.
  void Add(ValueId value, Value term);

  // Runs `build` for a new region, which starts with these sums alone.
  void Inside(std::span<const ValueId> values, const Values& sums, absl::FunctionRef<void()> build);

 private:
  struct Local {
    std::map<ValueId, Value> sums;
    std::map<ValueId, Value> primals;
  };

  const Tape& tape_;
  Builder& b_;
  RecordGradients& records_;
  std::function<Value(ValueId)> lookup_;
  std::map<ValueId, Value> restored_;
  Local local_;
};

}  // namespace fgc
