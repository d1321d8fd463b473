#include "compiler/ir/flops.h"

#include <algorithm>

#include "compiler/ir/core_ops.h"
#include "compiler/ir/core_types.h"

namespace fgc {
namespace {

double Elements(const Shape& shape) {
  double count = 1;
  for (const Dim dim : shape) count *= dim.is_static() ? static_cast<double>(dim.size) : 1;
  return count;
}

}  // namespace

double MultiplyAddFlops(const Module& module, const Op& op) {
  if (op.kind == OpKind::kContract) return 2 * Elements(LabelExtents(module, op));
  if (op.kind != OpKind::kConvolution) return 0;
  // Each element of the result takes the part of the filter that belongs to its output channel.
  const Shape& filter = module.type(ConvolutionOp(op).filter).shape;
  return 2 * Elements(module.type(op.result()).shape) * Elements(filter) / std::max(Elements({filter.back()}), 1.0);
}

double Flops(const Module& module, const Op& op) {
  if (op.kind == OpKind::kReduce) return Elements(module.type(ReduceOp(op).input).shape);
  if (op.kind == OpKind::kScan) return Elements(module.type(ScanOp(op).input).shape);
  if (!IsElementwise(op.kind)) return MultiplyAddFlops(module, op);
  const Type& result = module.type(op.result());
  return IsFloat(result.dtype) ? Elements(result.shape) : 0;
}

}  // namespace fgc
