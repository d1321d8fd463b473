// Liveness and copy propagation for the values that control flow carries: the parameters of loops, the results of ops
// with regions, their extents, and the fields of records. Simplify drops those that are dead or redundant.
#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "compiler/ir/core_ops.h"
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
  bool IsFieldLive(const Op& pack_or_unpack, size_t field) const {
    return records_.at(RecordLayout(pack_or_unpack)).live.contains(field);
  }
  int ExitCount(OpId op) const { return exits_[op.index]; }
  // Whether the op starts after the first exit from `control_op`, in the order of the text.
  bool FollowsExit(OpId op, OpId control_op) const { return reached_at_[op.index] > first_exit_at_[control_op.index]; }

 private:
  struct RecordUses {
    std::vector<const Op*> packs;
    std::set<size_t> live;
  };

  void Record(OpId id);
  void Receive(std::span<const ValueId> destinations, std::span<const ValueId> values);
  bool FindRedundant(ValueId destination);
  void MarkLive();
  void NeedFields(const Op& op, ValueId result);

  const Module& module_;
  std::vector<ValueId> destinations_;
  std::vector<std::vector<Dim>> incoming_;
  std::vector<std::vector<ValueId>> fillers_;  // Placeholders that arrive too. Any value may stand in for one.
  std::vector<Dim> same_as_;
  std::vector<int> defined_at_;  // A position in the order of the text.
  std::vector<bool> live_;
  std::vector<int> exits_;
  std::vector<int> reached_at_;
  std::vector<int> first_exit_at_;
  std::map<std::string, RecordUses> records_;
  std::vector<ValueId> needed_;
  int clock_ = 0;
};

}  // namespace fgc
