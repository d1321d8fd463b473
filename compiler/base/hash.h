// Hashes that stay the same from run to run, for naming cache entries.
#pragma once

#include <initializer_list>
#include <string>
#include <string_view>

namespace fgc {

// 128 bits in hexadecimal. The boundaries between parts count.
std::string ContentHash(std::initializer_list<std::string_view> parts);

}  // namespace fgc
