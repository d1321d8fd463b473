// Compiles a graph of `fgc.jit` whose tables lie on parameter servers: as it is, or as the loss of a step that fgc
// builds around it.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tools/driver/sharded_jit.h"
#include "tools/servers/jit_servers.h"

namespace fgc::servers {

struct ServedJit {
  ShardedJit code;
  // Of a step:
  Type loss;
  std::vector<std::string> in_rows;  // The weights that a lazy optimizer updates only where they were looked up.
};

// `step` is null, or what tools/python/fgc/steps.py writes. The optimizer is that of the servers.
std::optional<ServedJit> CompileServedJit(const std::string& path, JitServers& servers, const Json& step,
                                          Diagnostics& diagnostics);

}  // namespace fgc::servers
