// Puts every product into a form that has a fast kernel.
#pragma once

#include "compiler/ir/module.h"
#include "compiler/schedule/target.h"

namespace fgc {

// Afterwards there is no convolution. device_products.h has a GPU's forms. On the host, each contraction is one that
// register tiles suit:
//  - it is of f32, and its result's last axis is its only column;
//  - its first operand is a view whose summed axes have fixed strides;
//  - its second is such a view with adjacent columns or, if it has the attribute `panels`, a view of a tensor laid out
//    as [batch..., panel, summed..., kPanelWidth]. The attribute lists the summed labels in that order.
// Other products become an elementwise product and a sum.
Module LowerContractions(const Module& module, const Target& target);

}  // namespace fgc
