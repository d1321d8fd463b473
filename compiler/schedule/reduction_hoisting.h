// Reduction hoisting: moves a sum that makes a small tensor from large ones, such as a batch's statistics or a weight's
// gradient, up to where its operands are made. They are then still in cache, and their memory is free sooner.
//
//   %a = exp(%x) : f32[512, 64]
//   %b = contract(%y, %w) {lhs = (0, 2), rhs = (2, 1)} : f32[512, 64]
//   %s = reduce(%a) {axes = (0), with = "add"} : f32[64]
//   return %a, %b, %s
// becomes
//   %a = exp(%x) : f32[512, 64]
//   %sum = reduce(%a) {axes = (0), with = "add"} : f32[64]
//   %s = materialize(%sum) : f32[64]
//   %b = contract(%y, %w) {lhs = (0, 2), rhs = (2, 1)} : f32[512, 64]
//   return %a, %b, %s
//
// It takes any core module. A sum moves only if it has static shapes and passes a contraction or a convolution on the
// way, and it stays in its region. Results are the same bits.
#pragma once

#include "compiler/ir/module.h"

namespace fgc {

Module HoistReductions(const Module& module);

}  // namespace fgc
