#include "compiler/base/hash.h"

#include <xxhash.h>

#include <vector>

#include "absl/strings/str_cat.h"

namespace fgc {

std::string ContentHash(std::initializer_list<std::string_view> parts) {
  std::vector<XXH128_hash_t> hashes;
  for (const std::string_view part : parts) hashes.push_back(XXH3_128bits(part.data(), part.size()));
  const XXH128_hash_t whole = XXH3_128bits(hashes.data(), hashes.size() * sizeof(XXH128_hash_t));
  return absl::StrCat(absl::Hex(whole.high64, absl::kZeroPad16), absl::Hex(whole.low64, absl::kZeroPad16));
}

}  // namespace fgc
