// The errors that end a call, worded once for every engine. `$0` to `$2` in a message stand for run-time integers.
#pragma once

#include <cstdint>
#include <span>

#include "compiler/base/diagnostic.h"
#include "compiler/ir/module.h"

namespace fgc {

Diagnostic FailedCheck(const Module& module, const Op& check);
Diagnostic NoPeers(Origin where);
// For these three, `$0` is the limit or the size that was asked for.
Diagnostic CallTooDeep(Origin where);
Diagnostic TooManyIterations(Origin where);
Diagnostic OutOfMemory(Origin where);

Diagnostic WithDetails(Diagnostic error, std::span<const int64_t> details);

}  // namespace fgc
