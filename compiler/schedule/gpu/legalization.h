// Rewrites the two things that a GPU cannot do as the core defines them.
//
//  - NCCL's maximum and minimum drop NaN, so a second collective says where any rank had one.
//  - A kernel takes at most 4,095 addresses, so a long concatenation is made from several shorter ones.
#pragma once

#include "compiler/ir/module.h"

namespace fgc::gpu {

Module Legalize(const Module& module);

}  // namespace fgc::gpu
