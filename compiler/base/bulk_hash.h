// A hash of contents that may run to gigabytes, such as a model's weights.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

namespace fgc {

// 128 bits in hexadecimal, of the parts end to end: neither their boundaries nor the count of threads changes it.
std::string BulkHash(std::span<const std::string_view> parts, int64_t threads);

}  // namespace fgc
