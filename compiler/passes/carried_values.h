// The values that control flow carries: the parameters of loops, the results of ops with regions, and their extents.
#pragma once

#include <vector>

#include "compiler/ir/module.h"

namespace fgc {

class CarriedValues {
 public:
  explicit CarriedValues(const Module& module);

  // What a value always equals, following carried values that only ever receive one thing.
  Dim Resolve(Dim value) const;
  bool IsRedundant(ValueId value) const { return same_as_[value.index] != Dim(); }
  // Whether a result, a check or a branch depends on the value.
  bool IsLive(ValueId value) const { return live_[value.index]; }
  int ExitCount(OpId op) const { return exits_[op.index]; }

 private:
  void Record(OpId id);
  void Receive(const std::vector<ValueId>& places, const std::vector<ValueId>& values);
  bool FindRedundant(ValueId place);
  void MarkLive();

  const Module& module_;
  std::vector<ValueId> places_;
  std::vector<std::vector<Dim>> incoming_;
  std::vector<std::vector<ValueId>> fillers_;  // They arrive too, but anything may stand in for them.
  std::vector<Dim> same_as_;
  std::vector<int> defined_at_;  // In the order of a walk.
  std::vector<bool> live_;
  std::vector<int> exits_;
  std::vector<ValueId> needed_;
  int clock_ = 0;
};

}  // namespace fgc
