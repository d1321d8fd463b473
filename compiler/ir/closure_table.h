// Keeps the types of closures finite. MindSpore's gradient of a loop is a chain of closures, one for each iteration,
// whose type would never stop growing. So if a graph's closure can hold another of its own, its closures are boxed:
// their arguments are kept in records, and one summary type describes them all.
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

  ClosureTable();
  // `writers` are the graphs that may write a tensor in place.
  explicit ClosureTable(std::set<FuncId> writers);

  bool Writes(FuncId graph) const;
  // A boxed closure may outlive the memory locations of its arguments, so it must be given their contents.
  bool Boxes(FuncId graph) const;
  // Gives nothing if the arguments cannot be joined with their summary.
  std::optional<Abstract> Make(FuncId graph, Abstracts bound);
  // Both give a tuple of the closure's leading arguments. Open also notes that the summary was read.
  Abstract Open(const Abstract& closure);
  Abstract Contents(const Abstract& closure) const;
  // The closure that Make gave, once the analysis has ended.
  Abstract Made(FuncId graph, Abstracts bound) const;

  Events TakeEvents();
  void ForgetSummaries();

 private:
  bool BoxPathTo(FuncId graph, const Abstract& value);

  std::set<FuncId> writers_;
  std::set<FuncId> boxed_;
  std::map<std::string, Abstract> summaries_;
  Events events_;
};

}  // namespace fgc
