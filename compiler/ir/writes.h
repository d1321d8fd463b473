// What a module's writes may reach. The specializer keeps those tensors in places, and treats the rest as values.
#pragma once

#include <map>
#include <set>
#include <vector>

#include "compiler/ir/module.h"

namespace fgc {

struct Writes {
  // Values that may be one another.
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
  bool Reach(ValueId value, const Ints& path = {}) const {
    int at = classes.empty() ? -1 : class_of[value.index];
    for (size_t i = 0; at >= 0 && i < path.size(); ++i) {
      const auto item = classes[at].items.find(path[i]);
      at = item != classes[at].items.end() ? item->second : -1;
    }
    return at >= 0 && classes[at].written;
  }
};

}  // namespace fgc
