// Keeps closures finite. MindSpore's gradient of a loop is a chain of closures as long as the trip count, so the
// closures of a graph that can hold one of its own are boxed: one summary stands for the arguments of them all.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "compiler/ir/abstract.h"

namespace fgc {

class ClosureTable {
 public:
  // What the calls since the last TakeEvents did to the table.
  struct Events {
    std::vector<std::string> read;
    std::vector<std::string> widened;
    bool found_nesting = false;  // Values made so far are in the wrong form, so the analysis must start again.
  };

  ClosureTable() = default;
  explicit ClosureTable(std::set<FuncId> writers) : writers_(std::move(writers)) {}

  bool Writes(FuncId graph) const { return writers_.contains(graph); }
  // A boxed closure may outlive the places of its arguments, so it must be given their contents.
  bool Boxes(FuncId graph) const { return boxed_.contains(graph); }
  // Gives nothing if the arguments clash with their summary.
  std::optional<Abstract> Make(FuncId graph, Abstracts bound);
  // A tuple of the closure's leading arguments.
  Abstract Open(const Abstract& closure);
  Abstract Contents(const Abstract& closure) const;
  // The closure that Make gave, once the analysis has ended.
  Abstract Made(FuncId graph, Abstracts bound) const;

  Events TakeEvents();
  void ForgetSummaries() { summaries_.clear(); }

 private:
  bool BoxPathTo(FuncId graph, const Abstract& value);

  std::set<FuncId> writers_;
  std::set<FuncId> boxed_;
  std::map<std::string, Abstract> summaries_;
  Events events_;
};

}  // namespace fgc
