// Replaces each composite with the ops that it stands for, which is what the engines take.
#pragma once

#include "compiler/ir/module.h"

namespace fgc {

Module ExpandComposites(const Module& module);

}  // namespace fgc
