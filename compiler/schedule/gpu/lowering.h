// The forms that a contraction takes on a GPU.
#pragma once

#include <optional>

#include "compiler/schedule/contraction.h"
#include "compiler/schedule/indexer.h"
#include "compiler/schedule/policy.h"

namespace fgc::gpu {

// Gives one of three:
//  - if it is large and plain, a contraction with the attribute `library`, of [batch, rows, summed] by [batch, summed,
//    columns], whose operands are StridedMatrices of types that the library has;
//  - any other contraction whose types the target has an instruction for. Its tiles compute its operands as they load
//    them;
//  - a multiplication and a reduction, if it has too few rows or columns for a tile.
Value LowerContraction(Contraction contraction, const Policy& policy);

// A batch of matrices as BLAS can read it. All are in elements.
struct StridedMatrices {
  Polynomial start;
  Polynomial batch_stride;
  Polynomial line_stride;
  bool by_columns = false;  // So the elements of a column are adjacent, and not those of a row.
};

// Of a contraction that has the attribute `library`. It gives nothing only if the op breaks the promise above.
std::optional<StridedMatrices> LibraryOperand(Indexer& indexer, const Op& contraction, int operand);

}  // namespace fgc::gpu
