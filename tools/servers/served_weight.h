// A weight that lies on parameter servers: which rows each holds, and what they are at first.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "compiler/frontend/pieces.h"
#include "compiler/ir/module.h"
#include "tools/driver/weights.h"

namespace fgc::servers {

struct Initializer {
  enum class Kind : uint8_t { kNormal, kTruncatedNormal, kUniform, kConstant };

  Kind kind = Kind::kConstant;
  double a = 0;  // The mean, the least value, or the constant.
  double b = 0;  // The standard deviation, or the greatest value.
};

struct ServedWeight {
  std::string name;
  DType dtype = DType::kF32;  // Halves are kept in float32.
  Ints shape;
  std::optional<Pieces> values;  // With none, the servers make them.
  Initializer initializer;

  int64_t rows() const { return shape[0]; }
  int64_t row_bytes() const { return Product(std::span(shape).subspan(1)) * ByteSize(dtype); }
  Ints ShapeOf(int64_t count) const;

  // Servers hold slices in order, as in MindSpore: equal ones, with one more row in each of the first few.
  int64_t FirstRowOf(int64_t server, int64_t servers) const;
  int64_t ServerOf(int64_t row, int64_t servers) const;

  // What some rows are at the start. A number that is drawn depends only on the seed, the name and its position.
  Tensor FirstValues(int64_t first, int64_t count, uint64_t seed) const;
};

// Takes the elements of the wanted weights out of the graph, which keeps only their types.
Checked<std::vector<ServedWeight>> TakeServedWeights(Module& graph, const WeightsInPieces& wanted);

}  // namespace fgc::servers
