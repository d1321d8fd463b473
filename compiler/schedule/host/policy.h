// The scheduling policy for a processor with vector registers and caches, whose threads meet at barriers.
#pragma once

#include <memory>

#include "compiler/schedule/policy.h"

namespace fgc::host {

std::unique_ptr<const Policy> MakePolicy(const Target& target);

}  // namespace fgc::host
