#include "compiler/ir/writes.h"

namespace fgc {

bool Writes::Reach(ValueId value, const Ints& path) const {
  int at = classes.empty() ? -1 : class_of[value.index];
  for (size_t i = 0; at >= 0 && i < path.size(); ++i) {
    const auto item = classes[at].items.find(path[i]);
    at = item != classes[at].items.end() ? item->second : -1;
  }
  return at >= 0 && classes[at].written;
}

}  // namespace fgc
