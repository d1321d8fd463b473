// The checksum of a package's files. It is XXH64, which is simple enough for support/checksum.h to have too.
#pragma once

#include <span>
#include <string>
#include <string_view>

namespace fgc::package {

// Of the parts end to end, in 16 hexadecimal digits.
std::string Checksum(std::span<const std::string_view> parts);
inline std::string Checksum(std::string_view bytes) { return Checksum({&bytes, 1}); }

}  // namespace fgc::package
