#include "backends/ranks/exchanger.h"

#include <algorithm>

#include "absl/log/log.h"
#include "absl/strings/str_cat.h"

namespace fgc::ranks {
namespace {

// In the order of the peers, so that all of them get the same bits. A maximum or a minimum keeps NaN.
template <typename T, typename Wrapping = T>
void CombineAs(OpKind combiner, const Tensor& parts, Tensor& total) {
  const int64_t count = total.size();
  const auto* part = reinterpret_cast<const T*>(parts.data());
  auto* result = reinterpret_cast<T*>(total.mutable_data());
  std::copy_n(part, count, result);
  for (int64_t done = count; done < parts.size(); done += count) {
    std::transform(result, result + count, part + done, result, [&](T a, T b) {
      if (combiner == OpKind::kAdd) return static_cast<T>(static_cast<Wrapping>(a) + static_cast<Wrapping>(b));
      if (combiner == OpKind::kMul) return static_cast<T>(static_cast<Wrapping>(a) * static_cast<Wrapping>(b));
      return b != b || (combiner == OpKind::kMax ? a < b : b < a) ? b : a;  // NOLINT(misc-redundant-expression)
    });
  }
}

void Combine(OpKind combiner, const Tensor& parts, Tensor& total) {
  switch (total.dtype()) {
    case DType::kF32:
      return CombineAs<float>(combiner, parts, total);
    case DType::kF64:
      return CombineAs<double>(combiner, parts, total);
    case DType::kI8:
      return CombineAs<int8_t, uint8_t>(combiner, parts, total);
    case DType::kI32:
      return CombineAs<int32_t, uint32_t>(combiner, parts, total);
    case DType::kI64:
      return CombineAs<int64_t, uint64_t>(combiner, parts, total);
    case DType::kU32:
      return CombineAs<uint32_t>(combiner, parts, total);
    case DType::kU64:
      return CombineAs<uint64_t>(combiner, parts, total);
    case DType::kU8:
      return CombineAs<uint8_t>(combiner, parts, total);
    case DType::kC64:
    case DType::kC128:
    case DType::kBool:
    case DType::kI16:
    case DType::kU16:
    case DType::kF16:
    case DType::kBF16:
      LOG(FATAL) << "ApplyCollective should have widened " << Name(total.dtype());
  }
}

}  // namespace

Checked<> Exchanger::ReduceScatter(const Collective& collective, const Ints& peers, const Tensor& parts, Tensor& own) {
  Tensor received = Tensor::Zeros(parts.dtype(), parts.shape());
  FGC_TRY(transport_->AllToAll(peers, parts.data(), received.mutable_data(), own.byte_size()));
  Combine(collective.combiner, received, own);
  return {};
}

// Uses the transport's own sum if it has one, and otherwise a reduce-scatter followed by an all-gather.
Checked<> Exchanger::AllReduce(const Collective& collective, const Ints& peers, Tensor& values) {
  const int64_t ticket = collective.phase == Collective::Phase::kStart ? collective.ticket : -1;
  if (collective.combiner == OpKind::kAdd && FGC_TRY(transport_->StartSum(peers, values, ticket))) return {};
  const int64_t count = std::ssize(peers);
  Tensor own = Tensor::Zeros(values.dtype(), {(values.size() + count - 1) / count});
  Tensor all = Tensor::Zeros(values.dtype(), {count, own.size()});
  std::copy_n(values.data(), values.byte_size(), all.mutable_data());
  FGC_TRY(ReduceScatter(collective, peers, all, own));
  FGC_TRY(transport_->AllGather(peers, own.data(), all.mutable_data(), own.byte_size()));
  std::copy_n(all.data(), values.byte_size(), values.mutable_data());
  return {};
}

// An all-reduce of several tensors goes through one bucket. It may come as two ops with one ticket: the start has the
// operands, and the wait has the results.
Checked<> Exchanger::operator()(const Collective& collective, std::span<const Tensor> operands,
                                std::span<Tensor> results) {
  using enum Collective::Kind;
  const Ints peers = collective.PeersOf(transport_->rank());
  if (std::ranges::max(peers) >= devices_) {
    return Diagnostic{Code::kRankFailed, absl::StrCat("the model names rank ", std::ranges::max(peers),
                                                      ", but the job has ", Count(devices_, "rank"))}
        .Help("give the export of every rank, and their count with --devices");
  }
  if (collective.kind == kAllGather) {
    return transport_->AllGather(peers, operands[0].data(), results[0].mutable_data(), operands[0].byte_size());
  }
  if (collective.kind == kAllToAll) {
    return transport_->AllToAll(peers, operands[0].data(), results[0].mutable_data(),
                                operands[0].byte_size() / std::ssize(peers));
  }
  if (collective.kind == kReduceScatter) return ReduceScatter(collective, peers, operands[0], results[0]);
  if (operands.size() == 1 && results.size() == 1) {
    std::copy_n(operands[0].data(), operands[0].byte_size(), results[0].mutable_data());
    return AllReduce(collective, peers, results[0]);
  }
  Tensor& bucket = buckets_[collective.ticket];
  if (!operands.empty()) {
    int64_t size = 0;
    for (const Tensor& operand : operands) size += operand.size();
    if (bucket.elided()) bucket = Tensor::Zeros(operands[0].dtype(), {size});
    for (std::byte* next = bucket.mutable_data(); const Tensor& operand : operands) {
      next = std::copy_n(operand.data(), operand.byte_size(), next);
    }
    FGC_TRY(AllReduce(collective, peers, bucket));
  }
  if (collective.phase == Collective::Phase::kWait) FGC_TRY(transport_->Wait(collective.ticket));
  for (const std::byte* next = bucket.data(); Tensor& result : results) {
    std::copy_n(next, result.byte_size(), result.mutable_data());
    next += result.byte_size();
  }
  return {};
}

}  // namespace fgc::ranks
