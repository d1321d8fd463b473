// Builds a collective on one tensor, of any dtype and rank.
#pragma once

#include "compiler/ir/builder.h"
#include "compiler/ir/core_ops.h"

namespace fgc {

Value ApplyCollective(Collective collective, Value x, const CollectivePurpose& purpose = {});

}  // namespace fgc
