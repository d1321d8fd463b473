// Reads the text form, `.fg`. docs/ir.md has the grammar.
#pragma once

#include <string>
#include <string_view>

#include "compiler/base/diagnostic.h"
#include "compiler/ir/module.h"

namespace fgc {

// Whether the bytes begin as text IR does.
bool LooksLikeText(std::string_view bytes);

// The module is not yet verified.
Checked<Module> Parse(std::string_view text, const std::string& path);

// Such as `f32[?, 3]`.
Checked<Type> ParseType(std::string_view text);

// Such as `(1, true)`.
Checked<Literal> ParseLiteral(std::string_view text);

// Stores a number written as text. Returns false if it is not one of the tensor's dtype.
bool ParseElement(std::string_view text, Tensor& tensor, int64_t index);

}  // namespace fgc
