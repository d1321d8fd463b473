// A product of rows looked up in a frozen table with a frozen matrix, such as an embedding and the layer after it.
#pragma once

#include "compiler/ir/module.h"

namespace fgc {

// Multiplies the whole table instead, which is frozen work, and looks the rows up in that. Does so only where the new
// table is no larger than the two operands.
Module FoldEmbeddings(const Module& module);

}  // namespace fgc
