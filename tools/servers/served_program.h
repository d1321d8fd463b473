// A step or an evaluation whose weights lie on parameter servers, as a program like any other. Around each call, it
// fetches the rows that the call may read, and hands their gradients to whoever updates them.
#pragma once

#include <memory>
#include <vector>

#include "backends/executable.h"
#include "tools/servers/embedding_cache.h"

namespace fgc::servers {

// For each served weight, its cache or null.
using Caches = std::vector<std::unique_ptr<EmbeddingCache>>;

struct ServedProgramParts {
  struct Read {
    size_t weight = 0;
    bool is_whole = false;
  };

  // As ReadFromServers made them.
  std::unique_ptr<Executable> main;
  std::unique_ptr<Executable> ids;
  std::vector<Read> reads;
  bool is_step = false;        // Any other program goes round the caches, and reads from the servers.
  std::vector<size_t> pushes;  // The weights whose gradients follow a step's own results.
};

std::unique_ptr<Executable> MakeServedProgram(ServedProgramParts parts, const Setup& setup, Client& client,
                                              const Caches& caches);

}  // namespace fgc::servers
