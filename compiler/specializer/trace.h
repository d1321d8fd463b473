// What the specializer learns about a block beyond its types, from which its diagnostics are made.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "compiler/base/diagnostic.h"
#include "compiler/ir/typed_graph.h"

namespace fgc {

struct Trace {
  BlockId creator;  // The block that first asked for this one.
  OpId call;        // The call with which it did.
  Abstract returned;
  // By the op's position in the block. Evaluating an op again replaces its entries.
  std::map<int, Diagnostic> errors;
  std::map<int, std::vector<std::string>> conditions;
};

using Traces = Store<BlockId, Trace>;

}  // namespace fgc
