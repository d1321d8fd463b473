#include "compiler/ir/collective.h"

#include <algorithm>
#include <array>

namespace fgc {
namespace {

constexpr auto kKindNames = std::to_array<std::string_view>({"AllReduce", "AllGather", "ReduceScatter", "AlltoAll"});

}  // namespace

std::string_view Name(Collective::Kind kind) { return kKindNames[static_cast<size_t>(kind)]; }

std::optional<Collective::Kind> ParseCollectiveKind(std::string_view name) {
  const auto* found = std::ranges::find(kKindNames, name);
  if (found == kKindNames.end()) return std::nullopt;
  return static_cast<Collective::Kind>(found - kKindNames.begin());
}

int64_t Collective::peers() const {
  int64_t count = 1;
  for (size_t axis = 0; axis < group.size(); axis += 2) count *= group[axis];
  return count;
}

Ints Collective::PeersOf(int64_t rank) const {
  Ints ranks{rank};
  for (size_t axis = 0; axis < group.size(); axis += 2) {
    const auto [count, stride] = std::pair(group[axis], group[axis + 1]);
    Ints more;
    for (const int64_t other : ranks) {
      for (const int64_t value : Axes(count)) more.push_back(other + (value - rank / stride % count) * stride);
    }
    ranks = std::move(more);
  }
  return ranks;
}

double Collective::BytesSent(double operand_bytes) const {
  const auto count = static_cast<double>(peers());
  const double to_peers = operand_bytes * (count - 1);
  if (kind == Kind::kAllGather) return to_peers;
  return to_peers * ((kind == Kind::kAllReduce ? 2 : 1) / count);
}

}  // namespace fgc
