// Walks over regions, and a model's own calls, recurse as deeply as limits.h allows. A default stack is too small.
#pragma once

#include "absl/functional/function_ref.h"

namespace fgc {

// Runs `work` on a stack that holds the deepest input. Only the pages that it touches take memory.
void RunOnDeepStack(absl::FunctionRef<void()> work);

}  // namespace fgc
