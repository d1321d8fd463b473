// When a tensor is kept in a memory location, and when it is a plain value again. The specializer and lowering apply
// the same rules.
//
// A tensor that a write may reach gets a location where it first appears, and is then a reference to that location. A
// callee borrows the locations of its arguments, and hands them back. The other local locations of a block are its own,
// and end with it: their contents go on as plain values, unless two references share one.
#pragma once

#include <functional>
#include <map>

#include "compiler/ir/abstract.h"
#include "compiler/ir/writes.h"

namespace fgc {

// Each with the type of its contents.
using MemoryLocations = std::map<MemoryLocation, Abstract>;
void CollectLocations(const Abstract& value, MemoryLocations& locations);
// The weights that are written, and the random generator if it is used.
MemoryLocations PersistentLocations(const Module& module, const Writes& writes);

// Where a tensor or a reference lies inside a value.
struct LeafPosition {
  Ints path;           // Through tuples.
  int option = 0;      // Of a choice.
  bool bound = false;  // Inside a closure or an environment.

  LeafPosition Inside(const Abstract& value, int item) const;
};

// Maps one tensor or reference to another, as the functions below do. Convert applies it to each one inside a value.
using Conversion = std::function<Abstract(const Abstract& leaf, const LeafPosition& position)>;
Abstract Convert(const Abstract& value, const Conversion& conversion, const LeafPosition& position = {});
// One step of Convert: the value that holds these items in place of its own.
Abstract Rebuild(const Abstract& value, Abstracts items);

// Replaces a reference with its contents, unless it is inside a closure or an environment, where no operator can see
// it.
Abstract ReadReference(const Abstract& leaf, const LeafPosition& position);
// Reads the local references that are not borrowed, for a value that outlives them.
Conversion ReadOwn(const MemoryLocations& borrowed);
// Whether ReadOwn would lose no later write: no two of those references share a location, and no closure that writes
// holds one.
bool CanReadOwn(const Abstract& value, const MemoryLocations& borrowed, const Writes& writes);
// Like ReadOwn, but only for a location that has a single reference. A loop's iterations then have equal types, and
// share one block.
Conversion ReadUnshared(const Abstract& arguments, const MemoryLocations& borrowed);
// Gives a new location, which is not in `in_use`, to each tensor of the site that a write may reach.
Conversion AssignLocations(ValueId site, const Writes& writes, const MemoryLocations& in_use);

}  // namespace fgc
