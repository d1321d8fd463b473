// Follows the examples of a batch through a model, to learn where they lie and whether they meet.
//
// A static export holds its batch size, so a short batch must be filled up or the graph must be changed. The first is
// right only if no example sees another, and the second needs to know which extents are the batch's.
#pragma once

#include <map>
#include <optional>
#include <set>

#include "compiler/base/diagnostic.h"
#include "compiler/ir/typed_graph.h"

namespace fgc::train {

// Position i along `axis` belongs to example `i / stride % batch`.
struct BatchAxis {
  enum class Kind : uint8_t { kAbsent, kKnown, kLost };

  Kind kind = Kind::kAbsent;
  int64_t axis = 0;
  int64_t stride = 1;

  friend bool operator==(const BatchAxis&, const BatchAxis&) = default;
};

struct BatchFlow {
  // By op of the graph: in its first operand, and in its first result.
  std::map<OpId, BatchAxis> taken;
  std::map<OpId, BatchAxis> given;
  // The ops whose first result is as long on the batch's axis as their first operand, wherever they are used.
  std::set<OpId> keep_all;
  // A primitive through which one example reaches another's result, or a weight that the model writes. Batch norms do
  // not count, since they can leave examples out.
  std::optional<Origin> mixer;
  // One at which that could not be told.
  std::optional<Origin> doubt;
  // How many terms each sum across the examples has.
  std::set<int64_t> counts;
};

// Each input of the graph that has a first axis holds `batch` examples along it.
Checked<BatchFlow> TraceBatch(const TypedGraph& graph, int64_t batch);

}  // namespace fgc::train
