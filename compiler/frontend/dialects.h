// Irons out the differences between MindSpore's releases, so that nothing downstream asks which one wrote a file.
#pragma once

#include <string_view>

#include "compiler/ir/module.h"

namespace fgc {

// Gives primitives and attributes their present names, and drops the attributes that carry no meaning.
void NormaliseModule(Module& module);

// Whether a release such as `1.5.0rc1` comes before a major and minor version.
bool IsBefore(std::string_view release, std::pair<int, int> bound);

}  // namespace fgc
