// The embedding cache of one table. A row comes from its server with the optimizer's state, is updated here for as long
// as it stays, and goes back when it is evicted. The update is the servers' own, so the cache changes no result.
//
// If the optimizer changes only the rows that a step looked up, a row may be fetched any number of steps early. Any
// other moves every row on every step: the servers then take each step too, with no gradient, and rows change hands
// only between steps, for as many batches at once as there is room for.
#pragma once

#include <deque>
#include <memory>
#include <span>

#include "tools/servers/cache_directory.h"
#include "tools/servers/client.h"
#include "tools/servers/distinct_rows.h"

namespace fgc::servers {

class EmbeddingCache {
 public:
  // `state` is the worker's step's, which has the optimizer's counts.
  static Checked<std::unique_ptr<EmbeddingCache>> Create(const Setup& setup, size_t weight, bool is_trained,
                                                         const NamedTensors& state, Client& client);
  EmbeddingCache(const ServedWeight& weight, size_t index, RowStore store, bool fetches_early, Client& client);

  int64_t hits() const { return hits_; }
  int64_t misses() const { return misses_; }

  // Asks for the rows of the coming batches, as far as there is room. The first is that of the present step.
  Checked<> Prefetch(std::span<const DistinctRows> coming);
  // These three are for the present step, in this order. Read gives a row for each id, and Update may be left out.
  Checked<> Read(const DistinctRows& batch, std::byte* to);
  Checked<> Update(const DistinctRows& batch, const RowUpdate& update);
  void EndStep();

  // Takes in all that was asked for, and forgets the batches that it was for.
  Checked<> Settle();
  // Brings the servers up to date. The rows stay here too.
  Checked<> WriteBack();

  // These three are for a settled cache. Peek gives the rows with their state, unless one is not here.
  bool Peek(std::span<const int64_t> rows, std::byte* to) const;
  // Drops all its rows, and sends none back.
  void Forget();
  void RestoreCounters(const NamedTensors& state) { store_.RestoreCounters(state); }

 private:
  struct Admitted {
    Ints slots;  // Of the batch's rows.
    Ints missed;
    std::shared_ptr<Fetch> fetch;  // Null once its rows are in their slots.
  };

  Checked<> Install(Admitted& batch);
  void SendBack(std::span<const int64_t> rows, std::span<const int64_t> slots);

  const ServedWeight& weight_;
  size_t index_;
  RowStore store_;
  bool fetches_early_;
  Client& client_;
  CacheDirectory directory_;
  std::deque<Admitted> admitted_;
  bool is_ahead_of_servers_ = false;
  int64_t hits_ = 0;
  int64_t misses_ = 0;
};

}  // namespace fgc::servers
