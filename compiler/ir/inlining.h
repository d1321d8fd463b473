// Copies one module's entry into a function that is being built in another.
#pragma once

#include "compiler/ir/builder.h"
#include "compiler/ir/module.h"

namespace fgc {

// Gives the entry's results. It must return only at its end, and the module must have no weights. The new ops take the
// builder's present origin.
Values Inline(Builder& builder, const Module& module, const Values& arguments);

}  // namespace fgc
