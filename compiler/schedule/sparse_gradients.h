// Sums into a few rows of a large table of zeros, such as the gradient of an embedding.
#pragma once

#include "compiler/ir/module.h"

namespace fgc {

// Keeps only the rows that get something, and one of zeros. The table becomes a look-up in those, which an optimizer's
// kernel makes as it goes, so nothing of the table's size is stored.
//
//   %g = scatter(zeros: f32[1000000, 32], %ids: i64[256, 1], %rows) {with = add}
// becomes
//   %place = scatter(full(256): i64[1000000], %ids, iota(256)) {with = min}
//   %sums = scatter(zeros: f32[257, 32], gather(%place, %ids), %rows) {with = add}
//   %g = gather(%sums, %place)
//
// Each row is summed in the same order, so the results are the same bits.
Module CompactSparseGradients(const Module& module);

}  // namespace fgc
