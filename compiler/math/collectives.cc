#include "compiler/math/collectives.h"

#include "compiler/ir/core_ops.h"

namespace fgc {
namespace {

// Neither MPI nor NCCL reduces every dtype.
DType ReducedAs(DType dtype) {
  if (dtype == DType::kBool) return DType::kU8;
  if (IsHalf(dtype)) return DType::kF32;
  return ByteSize(dtype) == 2 ? DType::kI32 : dtype;
}

}  // namespace

Value ApplyCollective(Collective collective, Value x, const CollectivePurpose& purpose) {
  Builder& b = x.builder();
  Shape shape = x.shape();
  if (collective.kind == Collective::Kind::kAllGather) shape.insert(shape.begin(), collective.peers());
  if (collective.kind == Collective::Kind::kReduceScatter) shape.erase(shape.begin());
  if (collective.combiner == OpKind::kAnd) collective.combiner = OpKind::kMin;
  if (collective.combiner == OpKind::kOr) collective.combiner = OpKind::kMax;
  // A scalar is not in memory, so it travels as a vector of one element.
  const Value sent =
      b.Cast(x.rank() == 0 ? b.Reshape(x, {1}) : x, collective.reduces() ? ReducedAs(x.dtype()) : x.dtype());
  const Value received = b.Append(MakeOp(OpKind::kCollective, CollectiveAttrs{collective, purpose}), {sent},
                                  {{sent.dtype(), shape.empty() ? Shape{1} : shape}})[0];
  return b.Cast(b.Reshape(received, shape), x.dtype());
}

}  // namespace fgc
