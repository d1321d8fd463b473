// Gathers or scatters rows, which are short and lie far apart.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <type_traits>

namespace fgc::servers {

// `to(i)` and `from(i)` give the addresses of row i. Rows are asked for ahead, and those of the usual sizes are copied
// without a call.
void CopyRows(size_t count, int64_t row_bytes, auto to, auto from) {
  const auto copy = [&](auto bytes) {
    constexpr size_t kAhead = 16;
    for (size_t i = 0; i < count; ++i) {
      if (i + kAhead < count) {
        __builtin_prefetch(from(i + kAhead));
        __builtin_prefetch(to(i + kAhead));
      }
      std::memcpy(to(i), from(i), bytes);
    }
  };
  if (row_bytes == 4) return copy(std::integral_constant<size_t, 4>());
  if (row_bytes == 32) return copy(std::integral_constant<size_t, 32>());
  if (row_bytes == 64) return copy(std::integral_constant<size_t, 64>());
  copy(row_bytes);
}

}  // namespace fgc::servers
