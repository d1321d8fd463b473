// A parameter server. It holds a slice of each served weight with the optimizer's state, and carries out the first
// worker's requests in order. The workers have agreed on every gradient by then, so training is synchronous.
#pragma once

#include "backends/ranks/mailbox.h"
#include "tools/servers/setup.h"

namespace fgc::servers {

// Returns when the workers have finished. `server` counts from 0.
Checked<> Serve(const Setup& setup, int64_t server, ranks::Mailbox& mailbox);

}  // namespace fgc::servers
