// The state that a compiled module takes on each call, and that its caller keeps.
#pragma once

#include <cstdint>

#include "compiler/ir/module.h"

namespace fgc::train {

// Copies that may be written. The random generator gets the seed.
NamedTensors StartState(NamedTensors first, uint64_t seed);

// A copy of a module's first state, with the values of `newer` where it has them. The random generator starts afresh.
NamedTensors CopyState(const NamedTensors& first, const NamedTensors& newer, uint64_t seed);

}  // namespace fgc::train
