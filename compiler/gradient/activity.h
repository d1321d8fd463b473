// Activity analysis: which values need a gradient. A value is active if it lies on a path of floats from a source to
// the objective. So is the handle of a record that holds an active value. No other integer or bool is.
#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "compiler/base/graph_algorithms.h"
#include "compiler/ir/module.h"

namespace fgc {

class Activity {
 public:
  // The objective is the entry's first result.
  Activity(const Module& module, std::span<const ValueId> sources);

  bool IsActive(ValueId value) const { return active_[value.index]; }
  bool AnyResultIsActive(const Op& op) const;
  // The positions of a function's active results, and of a record's active fields.
  Ints ActiveResults(FuncId function) const;
  Ints ActiveFields(const std::string& layout) const;

 private:
  // Nodes are values, then each function's results, then each layout's fields.
  struct Nodes {
    int first = 0;
    int count = 0;
  };

  Nodes AddNodes(size_t count);
  void LinkCarried(const Op& op, FuncId function);
  void LinkComputed(const Op& op, const std::vector<bool>& handles);
  Ints ActiveAmong(Nodes nodes) const;

  const Module& module_;
  Digraph edges_;
  std::vector<Nodes> results_;
  std::map<std::string, Nodes> fields_;
  std::vector<bool> active_;
};

}  // namespace fgc
