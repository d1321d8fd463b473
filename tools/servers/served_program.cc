#include "tools/servers/served_program.h"

#include <algorithm>

#include "compiler/training/step.h"

namespace fgc::servers {
namespace {

class ServedProgram : public Executable {
 public:
  ServedProgram(ServedProgramParts parts, const Setup& setup, Client& client, const Caches& caches)
      : parts_(std::move(parts)),
        setup_(setup),
        client_(client),
        caches_(caches),
        batches_(parts_.reads.size()),
        rows_(parts_.reads.size()) {}

  Checked<> Call(std::span<const Tensor> inputs, std::span<NamedTensor> state) override {
    const std::vector<Tensor> call(inputs.begin(), inputs.end());
    const int never = 0;
    return Run({&call, 1}, state, never, nullptr);
  }

  Checked<> CallEach(std::span<const std::vector<Tensor>> calls, std::span<NamedTensor> state, const volatile int& stop,
                     std::vector<double>& results) override {
    return Run(calls, state, stop, &results);
  }

  void KeepState() override { parts_.main->KeepState(); }
  Checked<> RecallState(std::span<NamedTensor> state) override { return parts_.main->RecallState(state); }
  std::vector<KernelTime> TakeProfile() override { return parts_.main->TakeProfile(); }

  std::vector<Tensor> Results() const override {
    std::vector<Tensor> results = parts_.main->Results();
    if (parts_.is_step) results.resize(train::kStepResults);
    return results;
  }

 private:
  EmbeddingCache* CacheOf(size_t weight) const { return parts_.is_step ? caches_[weight].get() : nullptr; }

  // The caches are settled after a failure too, so that the weights can still be saved or searched.
  Checked<> Run(std::span<const std::vector<Tensor>> calls, std::span<NamedTensor> state, const volatile int& stop,
                std::vector<double>* results) {
    Checked<> called = RunInTurn(calls, state, stop, results);
    for (const std::unique_ptr<EmbeddingCache>& cache : caches_) {
      if (cache != nullptr) FGC_TRY(cache->Settle());
    }
    return called;
  }

  Checked<> RunInTurn(std::span<const std::vector<Tensor>> calls, std::span<NamedTensor> state,
                      const volatile int& stop, std::vector<double>* results) {
    // Batches are looked at this far ahead, which covers a network's delay even if steps are short.
    constexpr size_t kLookAhead = 8;
    const bool has_caches =
        std::ranges::any_of(parts_.reads, [&](const auto& read) { return CacheOf(read.weight) != nullptr; });
    for (const std::unique_ptr<EmbeddingCache>& cache : caches_) {
      if (cache != nullptr && !parts_.is_step) FGC_TRY(cache->WriteBack());
    }
    for (std::vector<DistinctRows>& batches : batches_) batches.clear();
    for (size_t call = 0, seen = 0; call < calls.size() && stop == 0; ++call) {
      for (; seen < std::min(calls.size(), call + (has_caches ? kLookAhead : 1)); ++seen) {
        FGC_TRY(FindRows(calls[seen]));
      }
      std::vector<Tensor> inputs = calls[call];
      FGC_TRY(ReadRows(inputs));
      FGC_TRY(parts_.main->Call(inputs, state));
      if (parts_.is_step) FGC_TRY(PushGradients());
      for (size_t i = 0; i < parts_.reads.size(); ++i) {
        if (EmbeddingCache* cache = CacheOf(parts_.reads[i].weight)) cache->EndStep();
        batches_[i].erase(batches_[i].begin());
      }
      for (const Tensor& result : results != nullptr ? Results() : std::vector<Tensor>()) {
        results->push_back(result.Real(0));
      }
    }
    return client_.Send();
  }

  Checked<> FindRows(std::span<const Tensor> inputs) {
    FGC_TRY(parts_.ids->Call(inputs));
    const std::vector<Tensor> ids = parts_.ids->Results();
    for (size_t i = 0, next = 0; i < parts_.reads.size(); ++i) {
      const int64_t rows = setup_.weights[parts_.reads[i].weight].rows();
      if (parts_.reads[i].is_whole) {
        batches_[i].push_back(DistinctRows::All(rows));
        continue;
      }
      // A wide and a deep table are usually looked up by the same ids.
      Ints own = IdsIn(ids[next++]);
      const bool is_as_before =
          i > 0 && setup_.weights[parts_.reads[i - 1].weight].rows() == rows && batches_[i - 1].back().ids == own;
      batches_[i].push_back(is_as_before ? batches_[i - 1].back() : DistinctRows(std::move(own), rows));
    }
    return {};
  }

  // All that the step asks for goes in one message, along with the gradients of the step before.
  Checked<> ReadRows(std::vector<Tensor>& inputs) {
    std::vector<std::shared_ptr<Fetch>> fetches(parts_.reads.size());
    for (size_t i = 0; i < parts_.reads.size(); ++i) {
      const size_t weight = parts_.reads[i].weight;
      if (EmbeddingCache* cache = CacheOf(weight)) {
        FGC_TRY(cache->Prefetch(batches_[i]));
      } else {
        fetches[i] = client_.Read(weight, batches_[i][0].rows, setup_.weights[weight].row_bytes());
      }
    }
    FGC_TRY(client_.Send());
    for (size_t i = 0; i < parts_.reads.size(); ++i) {
      const ServedWeight& weight = setup_.weights[parts_.reads[i].weight];
      const DistinctRows& batch = batches_[i][0];
      if (rows_[i].elided()) rows_[i] = Tensor::Zeros(weight.dtype, weight.ShapeOf(std::ssize(batch.ids)));
      if (EmbeddingCache* cache = CacheOf(parts_.reads[i].weight)) {
        FGC_TRY(cache->Read(batch, rows_[i].mutable_data()));
      } else {
        FGC_TRY(client_.Await(*fetches[i]));
        batch.Expand(fetches[i]->rows.data(), weight.row_bytes(), rows_[i].mutable_data());
      }
      inputs.push_back(rows_[i]);
    }
    return {};
  }

  Checked<> PushGradients() {
    const std::vector<Tensor> results = parts_.main->Results();
    if (results[train::kOverflow].Real(0) != 0) return {};
    for (size_t next = train::kStepResults; const size_t weight : parts_.pushes) {
      Ints ids = IdsIn(results[next++]);
      const size_t read =
          std::ranges::find(parts_.reads, weight, &ServedProgramParts::Read::weight) - parts_.reads.begin();
      const bool is_as_read = read < batches_.size() && ids == batches_[read][0].ids;
      const DistinctRows other =
          is_as_read ? DistinctRows() : DistinctRows(std::move(ids), setup_.weights[weight].rows());
      const DistinctRows& touched = is_as_read ? batches_[read][0] : other;
      if (setup_.on_gradients) setup_.on_gradients(weight, touched.rows);
      const Tensor sums = touched.Sum(results[next++]);
      const RowUpdate update{touched.rows, touched.lookups, sums.data(),
                             static_cast<float>(results[train::kRate].Real(0))};
      if (EmbeddingCache* cache = CacheOf(weight)) {
        FGC_TRY(cache->Update(batches_[read][0], update));
      } else {
        client_.Update(weight, update);
      }
    }
    return {};
  }

  ServedProgramParts parts_;
  const Setup& setup_;
  Client& client_;
  const Caches& caches_;
  // For each read:
  std::vector<std::vector<DistinctRows>> batches_;  // Of the present call, and of some that follow.
  std::vector<Tensor> rows_;                        // The program's input.
};

}  // namespace

std::unique_ptr<Executable> MakeServedProgram(ServedProgramParts parts, const Setup& setup, Client& client,
                                              const Caches& caches) {
  return std::make_unique<ServedProgram>(std::move(parts), setup, client, caches);
}

}  // namespace fgc::servers
