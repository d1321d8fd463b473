#include "backends/package/checksum.h"

#define XXH_STATIC_LINKING_ONLY  // For the definition of the state.
#include <xxhash.h>

#include "absl/strings/str_cat.h"

namespace fgc::package {

std::string Checksum(std::span<const std::string_view> parts) {
  XXH64_state_t state;
  XXH64_reset(&state, 0);
  for (const std::string_view part : parts) XXH64_update(&state, part.data(), part.size());
  return absl::StrCat(absl::Hex(XXH64_digest(&state), absl::kZeroPad16));
}

}  // namespace fgc::package
