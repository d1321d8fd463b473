// What is done alike for the attributes of every core op, from one list of each struct's fields.
#pragma once

#include <cstddef>

#include "compiler/ir/core_ops.h"

namespace fgc {

size_t Hash(const CoreAttrs& attrs);

// As the text form spells them. Optional ones that have their defaults are left out.
Attributes ToLiterals(const CoreAttrs& attrs);
// The inverse. It refuses an attribute that is missing, unknown or of the wrong type.
Checked<CoreAttrs> FromLiterals(OpKind kind, Attributes literals);

}  // namespace fgc
