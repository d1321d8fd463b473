// The rows of a table that some ids name, each once.
#pragma once

#include <cstddef>
#include <vector>

#include "compiler/base/tensor.h"

namespace fgc::servers {

struct DistinctRows {
  Ints ids;                    // As they were given. One outside the table stands for the nearest row.
  Ints rows;                   // In the order in which they first come.
  Ints places;                 // For each id, the position of its row among those.
  std::vector<float> lookups;  // For each row, how many ids inside the table name it.

  DistinctRows() = default;
  DistinctRows(Ints given, int64_t table_rows);
  static DistinctRows All(int64_t table_rows);

  // From a value for each row, makes one for each id.
  void Expand(const std::byte* of_rows, int64_t row_bytes, std::byte* of_ids) const;
  // From a gradient for each id, of float32 or float64, makes their sum for each row.
  Tensor Sum(const Tensor& gradients) const;
};

// The elements of a vector of i64.
Ints IdsIn(const Tensor& vector);

}  // namespace fgc::servers
