#include "analysis/sharding/options.h"

#include <cmath>

namespace fgc::sharding {

double Machine::SecondsToSend(double bytes, double peers) const {
  return peers > 1 ? latency * std::ceil(std::log2(peers)) + bytes / bandwidth : 0;
}

BucketOptions Options::Buckets() const {
  BucketOptions sized = buckets;
  if (buckets_by_cost) sized.sized_for = {machine.SecondsToSend(0, static_cast<double>(devices)), machine.bandwidth};
  return sized;
}

}  // namespace fgc::sharding
