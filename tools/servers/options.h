// What a user can ask of parameter servers. docs/servers.md explains each setting.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace fgc::servers {

struct ServerOptions {
  int64_t servers = 0;
  std::vector<std::string> weights;  // Patterns.
  int64_t cached_rows = 0;           // Of each table, on each worker.
  std::string folder;                // For files to hold the tables.
};

}  // namespace fgc::servers
