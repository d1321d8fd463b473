#include "tools/train/feeder.h"

namespace fgc::train {

Ints Feeder::ExamplesFor(int64_t epoch, int64_t step) {
  if (order_.shuffles && std::exchange(shuffled_for_, epoch) != epoch) {
    shuffled_ = ShuffledOrder(order_.examples, order_.seed, epoch);
  }
  return epoch_.ExamplesFor(step, shuffled_);
}

void Feeder::Start(int64_t epoch, int64_t first_step, int64_t count) {
  constexpr int64_t kWorthAThread = 1 << 18;  // Bytes.
  const bool copies_much = count * epoch_.data().bytes_gathered(order_.shuffles) >= kWorthAThread;
  const auto gather = [=, this]() -> Checked<std::vector<Batch>> {
    std::vector<Batch> batches;
    for (int64_t step = first_step; step < first_step + count; ++step) {
      batches.push_back(FGC_TRY(epoch_.data().Take(ExamplesFor(epoch, step))));
    }
    return batches;
  };
  pending_ = std::async(copies_much ? std::launch::async | std::launch::deferred : std::launch::deferred, gather);
}

}  // namespace fgc::train
