#include "compiler/schedule/legalization.h"

#include "compiler/schedule/policies.h"

namespace fgc {

Module Legalize(const Module& module, const Target& target) { return PolicyFor(target)->Legalize(module); }

}  // namespace fgc
