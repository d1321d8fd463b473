#include "compiler/ir/closure_table.h"

#include <utility>

namespace fgc {

ClosureTable::ClosureTable() = default;
ClosureTable::ClosureTable(std::set<FuncId> writers) : writers_(std::move(writers)) {}

// If the value holds a closure of `graph`, boxes every graph on the way to it, and returns true.
bool ClosureTable::BoxPathTo(FuncId graph, const Abstract& value) {
  if (!value.has_function()) return false;
  const bool closure = value.is(Abstract::Kind::kClosure);
  bool found = closure && value.graph() == graph && !value.items().empty();
  for (const Abstract& item : value.items()) found = BoxPathTo(graph, item) || found;
  if (found && closure) boxed_.insert(value.graph());
  return found;
}

Abstract ClosureTable::Made(FuncId graph, Abstracts bound) const {
  const bool boxed = boxed_.contains(graph) && !bound.empty();
  Abstract closure = Abstract::Closure(graph, std::move(bound));
  return boxed ? Abstract::BoxedClosure(graph, closure.key()) : closure;
}

std::optional<Abstract> ClosureTable::Make(FuncId graph, Abstracts bound) {
  const Abstract arguments = Abstract::Tuple(bound);
  Abstract closure = Made(graph, std::move(bound));
  if (!closure.boxed()) {
    events_.found_nesting |= BoxPathTo(graph, arguments);
    return closure;
  }
  Abstract& summary = summaries_[closure.key()];
  const std::optional<Abstract> joined = Join(summary, arguments);
  if (!joined) return std::nullopt;
  if (std::exchange(summary, *joined) != *joined) events_.widened.push_back(closure.key());
  return closure;
}

Abstract ClosureTable::Open(const Abstract& closure) {
  if (closure.boxed()) events_.read.push_back(closure.key());
  return Contents(closure);
}

Abstract ClosureTable::Contents(const Abstract& closure) const {
  return closure.boxed() ? summaries_.at(closure.key()) : Abstract::Tuple(closure.items());
}

ClosureTable::Events ClosureTable::TakeEvents() { return std::exchange(events_, {}); }

bool ClosureTable::Writes(FuncId graph) const { return writers_.contains(graph); }

bool ClosureTable::Boxes(FuncId graph) const { return boxed_.contains(graph); }

void ClosureTable::ForgetSummaries() { summaries_.clear(); }

}  // namespace fgc
