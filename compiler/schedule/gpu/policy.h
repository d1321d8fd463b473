// The scheduling policy for an NVIDIA GPU.
#pragma once

#include <memory>

#include "compiler/schedule/policy.h"

namespace fgc::gpu {

std::unique_ptr<const Policy> MakePolicy(const Target& target);

}  // namespace fgc::gpu
