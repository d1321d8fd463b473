#include "tools/servers/embedding_cache.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "compiler/training/optimizer.h"

namespace fgc::servers {

Checked<std::unique_ptr<EmbeddingCache>> EmbeddingCache::Create(const Setup& setup, size_t weight, bool is_trained,
                                                                const NamedTensors& state, Client& client) {
  const ServedWeight& table = setup.weights[weight];
  const train::OptimizerOptions* optimizer = is_trained ? &setup.optimizer : nullptr;
  const int64_t capacity = std::min(setup.options.cached_rows, table.rows());
  constexpr int64_t kBytesOfAnEntry = 100;  // In the directory.
  if (const int64_t most = MemoryLimit() / 2 / (RowStore::BytesOfRow(table, optimizer) + kBytesOfAnEntry);
      capacity > most) {
    return Diagnostic{Code::kLimitExceeded, absl::StrCat("a cache of ", capacity, " rows of `", table.name,
                                                         "` would take over half of the memory")}
        .Help(absl::StrCat("give --embedding-cache less than ", most));
  }
  RowStore store = FGC_TRY(RowStore::Create(table, capacity, optimizer, "", setup.model));
  store.RestoreCounters(state);
  return std::make_unique<EmbeddingCache>(table, weight, std::move(store),
                                          !is_trained || train::ChangesOnlyRows(setup.optimizer, table.name), client);
}

EmbeddingCache::EmbeddingCache(const ServedWeight& weight, size_t index, RowStore store, bool fetches_early,
                               Client& client)
    : weight_(weight),
      index_(index),
      store_(std::move(store)),
      fetches_early_(fetches_early),
      client_(client),
      directory_(store_.rows()) {}

Checked<> EmbeddingCache::Prefetch(std::span<const DistinctRows> coming) {
  // Asking for several batches at once makes fewer messages.
  if (admitted_.size() > (fetches_early_ ? coming.size() / 2 : 0)) return {};
  for (const DistinctRows& batch : coming.subspan(admitted_.size())) {
    std::optional<CacheDirectory::Admission> admission = directory_.Admit(batch.rows);
    if (!admission) break;
    auto& [slots, evicted, missed] = *admission;
    misses_ += std::ssize(missed.rows);
    hits_ += std::ssize(slots) - std::ssize(missed.rows);
    SendBack(evicted.rows, evicted.slots);
    admitted_.push_back(
        {std::move(slots), std::move(missed.slots), client_.Read(index_, missed.rows, store_.row_bytes(true))});
  }
  if (!admitted_.empty()) return {};
  const int64_t enough = std::min(std::ssize(coming[0].ids), weight_.rows());
  return Diagnostic{Code::kWrongUsage, absl::StrCat("--embedding-cache is too small for one batch, which looks up ",
                                                    coming[0].rows.size(), " rows of `", weight_.name, "`")}
      .Help(absl::StrCat("--embedding-cache ", enough,
                         " holds any batch, and several times that lets rows be fetched ahead"));
}

Checked<> EmbeddingCache::Install(Admitted& batch) {
  if (batch.fetch == nullptr) return {};
  FGC_TRY(client_.Await(*batch.fetch));
  store_.Write(batch.missed, std::exchange(batch.fetch, nullptr)->rows.data());
  return {};
}

Checked<> EmbeddingCache::Read(const DistinctRows& batch, std::byte* to) {
  for (size_t i = 0; i < (fetches_early_ ? 1 : admitted_.size()); ++i) FGC_TRY(Install(admitted_[i]));
  store_.Read(Pick(admitted_.front().slots, batch.places), /*with_state=*/false, to);
  return {};
}

// The step may have looked up fewer rows than it read, and in another order.
Checked<> EmbeddingCache::Update(const DistinctRows& batch, const RowUpdate& update) {
  Ints slots = admitted_.front().slots;
  if (!std::ranges::equal(update.rows, batch.rows)) slots = directory_.SlotsOf(update.rows);
  is_ahead_of_servers_ = true;
  if (!fetches_early_) client_.Update(index_, {.rate = update.rate});
  return store_.Apply({slots, update.lookups, update.gradients, update.rate});
}

void EmbeddingCache::EndStep() {
  admitted_.pop_front();
  directory_.Release();
}

Checked<> EmbeddingCache::Settle() {
  for (; !admitted_.empty(); EndStep()) FGC_TRY(Install(admitted_.front()));
  return {};
}

bool EmbeddingCache::Peek(std::span<const int64_t> rows, std::byte* to) const {
  if (!std::ranges::all_of(rows, [&](int64_t row) { return directory_.Has(row); })) return false;
  store_.Read(directory_.SlotsOf(rows), /*with_state=*/true, to);
  return true;
}

void EmbeddingCache::Forget() { directory_ = CacheDirectory(store_.rows()); }

void EmbeddingCache::SendBack(std::span<const int64_t> rows, std::span<const int64_t> slots) {
  if (rows.empty() || !store_.is_trained() || !client_.is_first_worker()) return;
  std::vector<std::byte> values(rows.size() * store_.row_bytes(true));
  store_.Read(slots, /*with_state=*/true, values.data());
  client_.Write(index_, rows, store_.row_bytes(true), values.data());
}

Checked<> EmbeddingCache::WriteBack() {
  constexpr size_t kBytesAtOnce = 1 << 24;
  if (!std::exchange(is_ahead_of_servers_, false)) return {};
  const auto [rows, slots] = directory_.Contents();
  const size_t most = std::max<size_t>(1, kBytesAtOnce / store_.row_bytes(true));
  for (size_t done = 0; done < rows.size(); done += most) {
    const size_t count = std::min(most, rows.size() - done);
    SendBack(std::span(rows).subspan(done, count), std::span(slots).subspan(done, count));
    FGC_TRY(client_.Send());
  }
  return {};
}

}  // namespace fgc::servers
