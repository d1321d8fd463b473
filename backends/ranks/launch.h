// What a launcher of parallel jobs tells each process that it starts.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace fgc::ranks {

struct Launch {
  std::string launcher;  // As a message names it.
  int64_t rank = 0;
  std::optional<int64_t> size;  // Some launchers tell only MPI.
  bool can_join = false;        // Open MPI can reach the other ranks.

  bool has_others() const { return rank > 0 || size > 1; }
};

// Nothing, unless a launcher started this process.
std::optional<Launch> FindLaunch();

// Where Open MPI's library may be, best first. Releases that cannot work together all give it one name.
std::vector<std::string> MpiLibraryPaths();

}  // namespace fgc::ranks
