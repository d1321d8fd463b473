// The one place where scheduling asks what kind of processor the target is.
#pragma once

#include <memory>

#include "compiler/schedule/gpu/policy.h"
#include "compiler/schedule/host/policy.h"

namespace fgc {

inline std::unique_ptr<const Policy> PolicyFor(const Target& target) {
  return target.device ? gpu::MakePolicy(target) : host::MakePolicy(target);
}

}  // namespace fgc
