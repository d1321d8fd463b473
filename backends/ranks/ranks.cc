#include "backends/ranks/ranks.h"

#include <algorithm>
#include <map>
#include <thread>

namespace fgc::ranks {
namespace {

class Ranks : public Executable {
 public:
  Ranks(std::vector<Rank> ranks, Mesh mesh, std::vector<Partitioned::Part> state)
      : ranks_(std::move(ranks)), mesh_(std::move(mesh)), parts_(std::move(state)), whole_shapes_(parts_.size()) {
    for (Rank& rank : ranks_) {
      rank.executable->KeepState();
      if (!parts_.empty()) rank.state.resize(parts_.size());
    }
  }

  Checked<> Call(std::span<const Tensor> inputs, std::span<NamedTensor> state) override {
    for (size_t i = 0; i < parts_.size(); ++i) Scatter(i, state[i]);
    Checked<> called = OnEachRank([&](Rank& rank) -> Checked<> {
      FGC_TRY(rank.transport->Enter());
      return rank.executable->Call(inputs, rank.state);
    });
    for (size_t i = 0; i < parts_.size(); ++i) state[i].tensor = ranks_[0].state[i].tensor;
    if (!called.ok() || keeps_state_) return called;
    return RecallState(state);
  }

  void KeepState() override { keeps_state_ = true; }

  Checked<> RecallState(std::span<NamedTensor> state) override {
    for (NamedTensor& item : state) {
      const auto scattered = scattered_.extract(item.name);
      if (scattered) FGC_TRY(Gather(scattered.mapped(), item.tensor));
    }
    return {};
  }

  std::vector<Tensor> Results() const override { return ranks_[0].executable->Results(); }
  std::vector<KernelTime> TakeProfile() override { return ranks_[0].executable->TakeProfile(); }

 private:
  // A rank that fails for a reason of its own strands the others, so theirs is not the error to report.
  Checked<> OnEachRank(absl::FunctionRef<Checked<>(Rank&)> work) {
    std::vector<Checked<>> results(ranks_.size());
    const auto run = [&](size_t which) {
      results[which] = work(ranks_[which]);
      ranks_[which].transport->Leave(!results[which].ok());
    };
    {
      std::vector<std::jthread> others;
      for (size_t which = 1; which < ranks_.size(); ++which) others.emplace_back(run, which);
      run(0);
    }
    const auto blame = [](const Checked<>& result) {
      if (result.ok()) return 0;
      return result.failure().code == Code::kRankFailed ? 1 : 2;
    };
    return *std::ranges::max_element(results, {}, blame);
  }

  // Gives each rank its shard of one tensor of the state, or its own copy, unless they already have it.
  void Scatter(size_t which, const NamedTensor& item) {
    if (!scattered_.try_emplace(item.name, which).second) return;
    const auto& [like, sharding] = parts_[which];
    whole_shapes_[which] = item.tensor.shape();
    for (Rank& rank : ranks_) {
      NamedTensor& own = rank.state[which] = item;
      if (sharding.is_split()) {
        own.tensor = SliceFor(item.tensor.Reshaped(like.shape()), sharding, mesh_, rank.transport->rank());
      } else if (&rank != &ranks_.front()) {
        own.tensor = item.tensor.Clone();
      }
    }
  }

  // Puts one tensor of the state together again. That takes an all-gather if some ranks are other processes.
  Checked<> Gather(size_t which, Tensor& whole) {
    const auto& [like, sharding] = parts_[which];
    for (Rank& rank : ranks_) FGC_TRY(rank.executable->RecallState({&rank.state[which], 1}));
    if (!sharding.is_split()) return {};
    whole = Tensor::Zeros(like.dtype(), like.shape());
    if (std::ssize(ranks_) == mesh_.devices()) {
      for (const Rank& rank : ranks_) {
        PutSlice(rank.state[which].tensor.data(), sharding, mesh_, rank.transport->rank(), whole);
      }
    } else {
      Ints mesh_axes;
      for (const Ints& axis : sharding.axes) std::ranges::copy(axis, std::back_inserter(mesh_axes));
      const Ints peers = Collective{.group = mesh_.Group(mesh_axes)}.PeersOf(ranks_[0].transport->rank());
      const Tensor& own = ranks_[0].state[which].tensor;
      Tensor all = Tensor::Zeros(like.dtype(), like.shape());
      FGC_TRY(ranks_[0].transport->AllGather(peers, own.data(), all.mutable_data(), own.byte_size()));
      for (int64_t i = 0; i < std::ssize(peers); ++i) {
        PutSlice(all.data() + i * own.byte_size(), sharding, mesh_, peers[i], whole);
      }
    }
    whole = whole.Reshaped(whole_shapes_[which]);
    return {};
  }

  std::vector<Rank> ranks_;
  Mesh mesh_;
  std::vector<Partitioned::Part> parts_;
  std::vector<Ints> whole_shapes_;
  std::map<std::string, size_t> scattered_;
  bool keeps_state_ = false;
};

}  // namespace

std::unique_ptr<Executable> Together(std::vector<Rank> ranks, const Mesh& mesh, std::vector<Partitioned::Part> state) {
  return std::make_unique<Ranks>(std::move(ranks), mesh, std::move(state));
}

}  // namespace fgc::ranks
