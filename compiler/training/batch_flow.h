// Follows the examples of a batch through a model, to learn where they lie and whether they meet.
//
// A static export holds its batch size, so a short batch must be filled up or the graph must be changed. The first is
// right only if no example sees another, and the second needs to know which extents are the batch's.
#pragma once

#include <map>
#include <optional>
#include <set>

#include "compiler/base/diagnostic.h"
#include "compiler/lower/lower.h"

namespace fgc::train {

// Where the examples lie in a tensor. If that is known, position i along `axis` belongs to example `i / stride %
// batch`.
struct BatchAxis {
  enum class Kind : uint8_t {
    kAbsent,  // The tensor does not depend on any one example.
    kKnown,
    kLost,  // It does, but in no way that an axis and a stride describe.
  };

  Kind kind = Kind::kAbsent;
  int64_t axis = 0;
  int64_t stride = 1;

  friend bool operator==(const BatchAxis&, const BatchAxis&) = default;
};

struct BatchFlow {
  // By op of the graph: where the examples lie in its first operand, and in its first result.
  std::map<OpId, BatchAxis> taken;
  std::map<OpId, BatchAxis> given;
  // The ops whose first result is as long on the batch's axis as their first operand, wherever they are used.
  std::set<OpId> keep_all;
  // A primitive through which one example reaches another's result, or a weight that the model writes. Batch norms do
  // not count, since they can leave examples out.
  std::optional<Origin> mixes_at;
  // A primitive at which the analysis could not tell whether that happens.
  std::optional<Origin> unclear_at;
  // How many terms each sum across the examples has.
  std::set<int64_t> counts;
};

// `marked` and `uses` are what LowerWithMarks gave. Each input that has a first axis holds `batch` examples along it.
BatchFlow TraceBatch(const Module& marked, const PrimitiveUses& uses, int64_t batch);

}  // namespace fgc::train
