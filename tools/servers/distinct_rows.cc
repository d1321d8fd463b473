#include "tools/servers/distinct_rows.h"

#include <algorithm>
#include <bit>

#include "tools/servers/copy_rows.h"

namespace fgc::servers {
namespace {

template <typename T>
void AddRows(const Tensor& gradients, const Ints& places, Tensor& sums) {
  const int64_t width = gradients.size() / std::max<int64_t>(1, std::ssize(places));
  const auto* next = reinterpret_cast<const T*>(gradients.data());
  for (const int64_t place : places) {
    T* sum = reinterpret_cast<T*>(sums.mutable_data()) + place * width;
    std::transform(sum, sum + width, next, sum, std::plus<>());
    next += width;
  }
}

}  // namespace

// The hash table is open, at most half full, and holds only positions, so it stays in the processor's cache.
DistinctRows::DistinctRows(Ints given, int64_t table_rows) : ids(std::move(given)), places(ids.size()) {
  constexpr uint64_t kGoldenRatio = 0x9E3779B97F4A7C15;
  std::vector<int32_t> buckets(std::bit_ceil(2 * ids.size() + 2), -1);
  const int shift = std::countl_zero(buckets.size()) + 1;
  rows.reserve(ids.size());
  lookups.resize(ids.size());
  for (size_t i = 0; i < ids.size(); ++i) {
    const int64_t row = std::clamp<int64_t>(ids[i], 0, table_rows - 1);
    size_t bucket = (row * kGoldenRatio) >> shift;
    while (buckets[bucket] >= 0 && rows[buckets[bucket]] != row) bucket = (bucket + 1) & (buckets.size() - 1);
    if (buckets[bucket] < 0) {
      buckets[bucket] = static_cast<int32_t>(rows.size());
      rows.push_back(row);
    }
    places[i] = buckets[bucket];
    lookups[places[i]] += row == ids[i] ? 1 : 0;
  }
  lookups.resize(rows.size());
}

DistinctRows DistinctRows::All(int64_t table_rows) {
  DistinctRows all;
  all.ids = all.rows = all.places = Axes(table_rows);
  all.lookups.assign(table_rows, 1);
  return all;
}

void DistinctRows::Expand(const std::byte* of_rows, int64_t row_bytes, std::byte* of_ids) const {
  CopyRows(
      places.size(), row_bytes, [&](size_t i) { return of_ids + i * row_bytes; },
      [&](size_t i) { return of_rows + places[i] * row_bytes; });
}

Tensor DistinctRows::Sum(const Tensor& gradients) const {
  Ints shape = gradients.shape();
  shape[0] = std::ssize(rows);
  Tensor sums = Tensor::Zeros(gradients.dtype(), std::move(shape));
  (gradients.dtype() == DType::kF32 ? AddRows<float> : AddRows<double>)(gradients, places, sums);
  return sums;
}

Ints IdsIn(const Tensor& vector) {
  Ints ids(vector.size());
  std::copy_n(vector.data(), vector.byte_size(), reinterpret_cast<std::byte*>(ids.data()));
  return ids;
}

}  // namespace fgc::servers
