// A contraction or attention as a GPU's tiles see it: a batch of matrices, whose operands come into shared memory.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "compiler/schedule/gpu/geometry.h"

namespace fgc::gpu {

// From a position in the batch and two in one of its matrices, to an index into a value.
using MatrixIndex = std::function<Index(const Polynomial& batch, const Polynomial& first, const Polynomial& second)>;

// A line is a row of a product's first operand or a column of its second. A level is a position along the sum.
struct Operand {
  ValueId value;
  Index lines;  // The extents of the axes that count them.
  Index levels;
  MatrixIndex index;  // Of a line and a level.
};

struct Matrices {
  Polynomial batches;
  Polynomial rows;
  Polynomial columns;
  Polynomial depth;   // The terms of each sum.
  MatrixIndex index;  // Of a row and a column, into the stage's domain.
  // In the order of a contraction's own. Those of attention are the queries, the keys and the values.
  std::vector<Operand> operands;

  Polynomial results() const { return batches * rows * columns; }
};

Matrices FindMatrices(const AccessFinder& finder, const Box& box);

// An element that lies in memory as it is wanted, or is zero if some margin is negative.
struct DirectRead {
  ValueId storage;
  Polynomial offset;
  Index margins;
};

// It sees through views, pads with zeros, and a cast from `dtype`.
std::optional<DirectRead> FindDirectRead(const AccessFinder& finder, ValueId value, Index index, DType dtype);
// Whether each group of lanes is one aligned DirectRead from global memory.
bool CanLoadAsynchronously(const AccessFinder& finder, const Kernel& kernel, const Matrices& matrices,
                           const Operand& operand, const OperandLoads& loads);

}  // namespace fgc::gpu
