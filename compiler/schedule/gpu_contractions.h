// The forms that a product takes on a GPU.
#pragma once

#include <optional>

#include "compiler/ir/core_ops.h"
#include "compiler/schedule/contraction.h"
#include "compiler/schedule/indexer.h"
#include "compiler/schedule/target.h"

namespace fgc {

// Gives one of three:
//  - a contraction with the attribute `library`, of [batch, rows, summed] by [batch, summed, columns], whose operands
//    are Matrices and may be halves;
//  - any other contraction of f32, for tiles that compute its operands as they load them;
//  - an elementwise product and a sum.
Value ArrangeForDevice(Contraction product, const Device& device);

inline bool IsForLibrary(const Op& op) { return op.kind == OpKind::kContract && ContractOp(op).by_library; }

// A view of three axes as BLAS can read it.
struct Matrices {
  Polynomial start;
  Polynomial batch_stride;
  Polynomial line_stride;
  bool by_columns = false;  // So the elements of a column are adjacent, and not those of a row.
};

// `axes` are those of the batch, the rows and the columns.
std::optional<Matrices> AsMatrices(Indexer& indexer, ValueId value, const Ints& axes);

}  // namespace fgc
