// Irons out the differences between MindSpore's releases, so that nothing downstream asks which one wrote a file.
#pragma once

#include <string_view>

#include "compiler/ir/module.h"

namespace fgc {

// Gives a primitive its present name, and drops the attributes that carry no meaning.
void NormalisePrimitive(Op& op, std::string_view release);

}  // namespace fgc
