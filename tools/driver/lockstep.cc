#include "tools/driver/lockstep.h"

#include <algorithm>
#include <array>

#include "absl/strings/str_cat.h"
#include "backends/ranks/exchanger.h"

namespace fgc {

// What a process is about to do. Processes exchange it as bytes.
struct Lockstep::Intent {
  using Hash = std::array<char, 32>;

  bool leaves = false;
  Hash program{};
  Hash inputs{};
};

Checked<std::vector<Lockstep::Intent>> Lockstep::Compare(const Intent& own) {
  std::vector<Intent> all(job_->size());
  FGC_TRY(job_->AllGather(Axes(job_->size()), reinterpret_cast<const std::byte*>(&own),
                          reinterpret_cast<std::byte*>(all.data()), sizeof own));
  return all;
}

Checked<> Lockstep::RequireSameCall(std::string_view program, std::string_view inputs) {
  Intent own;
  program.copy(own.program.data(), own.program.size());
  inputs.copy(own.inputs.data(), own.inputs.size());
  const std::vector<Intent> all = FGC_TRY(Compare(own));
  const auto fail = [&](auto other, std::string_view cause, std::string help) -> Diagnostic {
    return Diagnostic{Code::kRankFailed, absl::StrCat("rank ", other - all.begin(), " ", cause)}.Help(std::move(help));
  };
  if (const auto other = std::ranges::find(all, true, &Intent::leaves); other != all.end()) {
    return fail(other, "has ended, and this call needs every rank",
                "see whether that rank has printed an error; all ranks must make the same calls, on as many batches");
  }
  const auto differing = [&](Intent::Hash Intent::* hash) {
    return std::ranges::find_if(all, [&](const Intent& intent) { return intent.*hash != all.front().*hash; });
  };
  if (const auto other = differing(&Intent::program); other != all.end()) {
    return fail(other, "calls another program than rank 0",
                "give all ranks the same network and batches of the same shape, and seed NumPy alike if the network "
                "holds constants that it drew");
  }
  if (const auto other = differing(&Intent::inputs); other != all.end()) {
    return fail(other, "has other arguments than rank 0, where they must be equal",
                "give all ranks the same scalars; with full_batch, give them the same batches too, and seed any "
                "shuffling alike");
  }
  return {};
}

Checked<> Lockstep::Unite(std::vector<uint8_t>& flags) {
  std::vector<uint8_t> all(flags.size() * job_->size());
  FGC_TRY(job_->AllGather(Axes(job_->size()), reinterpret_cast<const std::byte*>(flags.data()),
                          reinterpret_cast<std::byte*>(all.data()), std::ssize(flags)));
  for (size_t i = 0; i < all.size(); ++i) flags[i % flags.size()] |= all[i];
  return {};
}

// A sum of bytes to which the others add zeros. An all-gather would take the memory of a copy for each process.
Checked<Tensor> Lockstep::Broadcast(const Tensor& own) {
  const auto bytes_of = [](const Tensor& tensor) {
    return Tensor::View(DType::kU8, {tensor.byte_size()}, tensor.data(), nullptr);
  };
  const Tensor term = job_->rank() == 0 ? own : Tensor::Zeros(own.dtype(), own.shape());
  Tensor first = Tensor::Zeros(own.dtype(), own.shape());
  std::array sum{bytes_of(first)};
  FGC_TRY(ranks::Exchanger(job_, job_->size())({.group = {job_->size(), 1}}, std::array{bytes_of(term)}, sum));
  return first;
}

Checked<Tensor> Lockstep::GatherRows(const Tensor& own) {
  Ints shape = own.shape();
  shape[0] *= job_->size();
  Tensor all = Tensor::Zeros(own.dtype(), std::move(shape));
  FGC_TRY(job_->AllGather(Axes(job_->size()), own.data(), all.mutable_data(), own.byte_size()));
  return all;
}

void Lockstep::Leave(const std::function<void()>& last) {
  for (;;) {
    Checked<std::vector<Intent>> all = Compare({.leaves = true});
    if (!all.ok()) return;
    if (!std::ranges::all_of(*all, &Intent::leaves)) continue;
    last();
    return job_->Finish();
  }
}

}  // namespace fgc
