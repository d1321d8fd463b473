#include "compiler/schedule/sparse_gradients.h"

#include <algorithm>
#include <set>
#include <vector>

#include "compiler/ir/core_ops.h"
#include "compiler/ir/rewriter.h"

namespace fgc {
namespace {

using enum OpKind;

class Compactor : public Rewriter {
 public:
  explicit Compactor(const Module& module) : Rewriter(module), is_stored_(module.values.size()) {
    for (const Op& op : module.ops) {
      if (IsElementwise(op.kind) || IsView(op.kind) || op.kind == kReduce) continue;
      for (const ValueId operand : op.operands) is_stored_[module.Viewed(operand).index] = true;
    }
  }

 private:
  bool Pays(const Op& op) {
    constexpr int64_t kLeastElements = 1 << 18;  // A smaller table stays in the cache.
    constexpr int64_t kLeastSaving = 8;          // Each new tensor must be this many times smaller than the table.
    if (op.kind != kScatter || ScatterOp(op).combiner != kAdd || is_stored_[op.result().index]) return false;
    const Value table = Lookup(ScatterOp(op).input);
    const Value ids = Lookup(ScatterOp(op).indices);
    const int64_t size = StaticSize(table.shape()).value_or(0);
    if (size < kLeastElements || table.splat() != 0.0 || ids.dim(1) != 1) return false;
    const int64_t rows = table.dim(0).size;
    return size >= kLeastSaving * rows && (!ids.dim(0).is_static() || kLeastSaving * ids.dim(0).size <= rows);
  }

  void Rewrite(OpId id) override {
    const Op& op = source().ops[id];
    if (Pays(op)) return Compact(op);
    const Value rows = op.kind == kSlice ? SliceOfRows(op) : Value();
    if (!rows.valid()) return Rewriter::Rewrite(id);
    Bind(op.result(), rows);
  }

  // A table often has a spare last row for the ids that are to be dropped, and is then sliced. This slices the indices
  // of the look-up instead, since a kernel fuses a look-up only if the two have the same rows.
  Value SliceOfRows(const Op& op) {
    const SliceOp slice(op);
    const Value table = Lookup(slice.input);
    const Shape shape = MapType(op.result()).shape;
    if (!compacted_.contains(slice.input) || slice.strides != Ints(shape.size(), 1) ||
        table.MadeBy(kGather) == nullptr || !std::equal(shape.begin() + 1, shape.end(), table.shape().begin() + 1)) {
      return {};
    }
    Builder& b = builder();
    return b.Gather(table.operand(0), b.SliceAxis(table.operand(1), 0, Lookup(slice.starts[0]), shape[0]), 0);
  }

  void Compact(const Op& op) {
    compacted_.insert(op.result());
    Builder& b = builder();
    const Value table = Lookup(ScatterOp(op).input);
    const Value ids = Lookup(ScatterOp(op).indices);
    const Value count = b.Extent(ids.dim(0));
    const Value untouched = b.Broadcast(count, {table.dim(0)}, {});
    const Value places = b.Scatter(untouched, ids, b.Iota(DType::kI64, ids.dim(0)), kMin);
    Shape shape = table.shape();
    shape[0] = Builder::AsDim(count + 1);
    const Value sums =
        b.Scatter(b.Full(table.dtype(), shape, 0), b.Gather(places, ids, 0), Lookup(ScatterOp(op).rows), kAdd);
    Bind(op.result(), b.Gather(sums, places, 0));
  }

  std::vector<bool> is_stored_;  // By value: whether some user needs it in memory anyway.
  std::set<ValueId> compacted_;
};

}  // namespace

Module CompactSparseGradients(const Module& module) { return Compactor(module).Run(); }

}  // namespace fgc
