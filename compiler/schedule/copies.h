// The stages that compute each element once and store it (maps, concatenations, updates and the rows of a scatter), in
// the one form that every target schedules and emits.
#pragma once

#include <functional>

#include "absl/functional/function_ref.h"
#include "compiler/schedule/accesses.h"

namespace fgc {

// Every element of `value` is computed, and stored in the stage's root.
struct ElementCopy {
  ValueId value;
  std::function<Polynomial(const Index&)> destination;  // From an index into `value` to an offset in the root.
};

// One for each part of a concatenation, and otherwise one.
size_t CountCopies(const Module& module, const Stage& stage);
// For a map, a concatenation or an update. The visitor also gets each copy's position.
void ForEachCopy(const AccessFinder& finder, absl::FunctionRef<void(const ElementCopy&, size_t)> visit);
// For one row of a scatter, which goes to `place`, an index into the leading axes of the root.
ElementCopy ScatterCopy(const AccessFinder& finder, const Index& place);

// The same copy, in terms of what lies under the reshapes that make its value. Loops over the axes that a reshape has
// merged need no division to find them again, and can see that they are those of a transposition.
ElementCopy PeelReshapes(const AccessFinder& finder, ElementCopy copy);

}  // namespace fgc
