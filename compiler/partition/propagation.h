// Gives every value a layout, going forwards from the `layout` ops. Any outcome is correct; it only decides the cost.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <vector>

#include "compiler/partition/sharding.h"

namespace fgc {

// What a `layout` op asks for. Its attributes have the same names.
struct Request {
  Sharding to;
  bool stores = false;  // Its operand is a weight, which is kept in this layout.
  bool reads = false;   // Its operand is an input, of which each rank is taken to have read only this part.
};

// A weight that the model writes, which enters and leaves flat.
struct Written {
  ValueId parameter;
  ValueId shaped;  // The same in its own shape, if nothing uses it in any other.
};

struct Propagated {
  std::vector<Sharding> of_value;
  std::vector<std::vector<Sharding>> wanted;  // By op, of each operand.
  std::vector<Written> state;

  // Whether a `layout` op made the value from one that lies as `layout` says, which can then be had for nothing.
  bool CameFrom(const Module& module, ValueId value, const Sharding& layout) const;
};

// It is told the layouts so far.
using Asker = std::function<Request(OpId, const std::vector<Sharding>&)>;

// Without an asker, it reads the requests from the ops. Functions take and give whole tensors.
Propagated Propagate(const Module& module, const Mesh& mesh, const Asker& ask = nullptr);

std::vector<Written> WrittenWeights(const Module& module);

}  // namespace fgc
