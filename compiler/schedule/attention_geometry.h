// The loops of an attention stage, on any target.
#pragma once

#include "compiler/ir/core_ops.h"
#include "compiler/schedule/accesses.h"

namespace fgc {

// Queries that read the same keys and values make one batch, so the heads of a group may share one.
struct Attention {
  explicit Attention(const AccessFinder& finder);

  // Indices for a query and a key of a batch. `along` is a position in the vector of one of them.
  Index ScoreAt(const Polynomial& query, const Polynomial& key) const;
  Index QueryAt(const Polynomial& query, const Polynomial& along) const;
  Index KeyAt(const Polynomial& key, const Polynomial& along) const;
  Index ValueAt(const Polynomial& key, const Polynomial& along) const;
  Index ResultAt(const Polynomial& query, const Polynomial& along) const;

  // Whether there may be a mask, and each score only rises or only falls with its product.
  bool CanSkipHidden() const;

  AccessFinder finder;
  ContractOp product;  // Of the queries and the keys.
  ContractOp mixture;  // Of the scores and the values.
  Index extents;       // Of the scores. The keys are the last.
  Ints batch_axes;
  Ints query_axes;
  Polynomial batches;
  Polynomial queries;
  int64_t key_width;
  int64_t value_width;
  Polynomial batch;  // Its user sets this to the present one.

 private:
  Index ByMixtureLabel(const Index& score, const Polynomial& along) const;
};

}  // namespace fgc
