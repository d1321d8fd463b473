#include "compiler/base/bulk_hash.h"

#include <xxhash.h>

#include <algorithm>
#include <atomic>
#include <thread>
#include <vector>

#include "compiler/base/hash.h"

namespace fgc {
namespace {

constexpr size_t kBlockBytes = size_t{4} << 20;

using Block = std::vector<std::string_view>;

std::vector<Block> CutIntoBlocks(std::span<const std::string_view> parts) {
  std::vector<Block> blocks;
  size_t room = 0;
  for (std::string_view part : parts) {
    while (!part.empty()) {
      if (room == 0) {
        blocks.emplace_back();
        room = kBlockBytes;
      }
      const size_t taken = blocks.back().emplace_back(part.substr(0, room)).size();
      part.remove_prefix(taken);
      room -= taken;
    }
  }
  return blocks;
}

XXH128_hash_t HashOf(const Block& block) {
  if (block.size() == 1) return XXH3_128bits(block[0].data(), block[0].size());
  std::string joined;
  for (const std::string_view piece : block) joined += piece;
  return XXH3_128bits(joined.data(), joined.size());
}

}  // namespace

std::string BulkHash(std::span<const std::string_view> parts, int64_t threads) {
  const std::vector<Block> blocks = CutIntoBlocks(parts);
  std::vector<XXH128_hash_t> hashes(blocks.size());
  std::atomic<size_t> next = 0;
  const auto work = [&] {
    for (size_t turn = next++; turn < blocks.size(); turn = next++) hashes[turn] = HashOf(blocks[turn]);
  };
  {
    std::vector<std::jthread> helpers(std::clamp<size_t>(blocks.size(), 1, threads) - 1);
    for (std::jthread& helper : helpers) helper = std::jthread(work);
    work();
  }
  return ContentHash({{reinterpret_cast<const char*>(hashes.data()), hashes.size() * sizeof(XXH128_hash_t)}});
}

}  // namespace fgc
