// Which contractions cuBLAS can compute, on their operands where they lie.
#pragma once

#include <array>
#include <optional>

#include "compiler/schedule/gpu/operands.h"

namespace fgc::gpu {

// A batch of matrices as BLAS can address it. All are in elements.
struct StridedMatrices {
  ValueId storage;
  Polynomial start;
  Polynomial batch_stride;
  Polynomial line_stride;
  bool by_columns = false;  // So the elements of a column are adjacent, and not those of a row.
};

struct LibraryCall {
  Matrices matrices;
  std::array<StridedMatrices, 2> operands;
  // Only if the stage has no epilogue, apart from rounding to the operands' type.
  std::optional<StridedMatrices> root;
};

// For a stage that is a kernel of its own.
std::optional<LibraryCall> FindLibraryCall(const Stages& stages, const Stage& stage, Indexer& indexer);

}  // namespace fgc::gpu
