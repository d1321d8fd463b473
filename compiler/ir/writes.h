// What a module's in-place writes may reach, as the alias analysis finds it. The specializer keeps those tensors in
// memory locations, and treats the rest as plain values.
#pragma once

#include <map>
#include <set>
#include <vector>

#include "compiler/ir/module.h"

namespace fgc {

struct Writes {
  // An alias class: values that may be the same tensor or tuple.
  struct Class {
    bool written = false;
    std::map<int64_t, int> items;  // The classes of a tuple's items.
  };

  std::vector<Class> classes;  // Empty if nothing writes.
  std::vector<int> class_of;   // By value, or -1.
  std::set<OpId> ops;          // Those that write.
  std::set<FuncId> graphs;     // Those that write, or name one that does.
  bool draws = false;          // Whether there is a random operator.

  // Whether a write may reach the tensor that lies at this path of tuple items inside the value.
  bool Reach(ValueId value, const Ints& path = {}) const;
};

}  // namespace fgc
