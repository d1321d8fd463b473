#include "compiler/schedule/lookups.h"

#include <vector>

#include "compiler/ir/rewriter.h"
#include "compiler/schedule/frozen.h"

namespace fgc {
namespace {

class Projector : public Rewriter {
 public:
  explicit Projector(const Module& module) : Rewriter(module), frozen_(FindFrozen(module)) {}

 private:
  bool IsFrozenMatrix(ValueId value) const { return frozen_[value.index] && source().type(value).rank() == 2; }

  // The gather of a frozen table's rows that makes the value, maybe through a reshape that keeps the rows whole.
  const Op* RowLookup(ValueId value) const {
    const Op* op = source().definition(value);
    if (op != nullptr && op->kind == OpKind::kReshape) op = source().definition(op->operands[0]);
    const bool fits = op != nullptr && op->kind == OpKind::kGather && op->Integer("axis") == 0 &&
                      IsFrozenMatrix(op->operands[0]) &&
                      source().type(op->operands[0]).shape.back() == source().type(value).shape.back();
    return fits ? op : nullptr;
  }

  Value Project(const Op& product) {
    const int rank = source().type(product.result()).rank();
    Ints by_rows = Axes(rank);
    if (rank == 0 || !IsFrozenMatrix(product.operands[1])) return {};
    by_rows.back() = rank;
    const bool transposed = product.Integers("rhs") == Ints{rank - 1, rank};
    if (product.Integers("lhs") != by_rows || (!transposed && product.Integers("rhs") != Ints{rank, rank - 1}))
      return {};
    const Op* lookup = RowLookup(product.operands[0]);
    if (lookup == nullptr) return {};
    const Value table = Lookup(lookup->operands[0]);
    const Value matrix = Lookup(product.operands[1]);
    const auto rows = static_cast<double>(table.dim(0).size);
    const auto depth = static_cast<double>(table.dim(1).size);
    const auto columns = static_cast<double>(matrix.dim(transposed ? 0 : 1).size);
    if (rows * columns > (rows + columns) * depth) return {};
    Builder& b = builder();
    const Value projected = b.Contract(table, {0, 2}, matrix, transposed ? Ints{1, 2} : Ints{2, 1}, 2);
    return b.Reshape(b.Gather(projected, Lookup(lookup->operands[1]), 0), MapType(product.result()).shape);
  }

  void Rewrite(OpId id) override {
    const Op& op = source().ops[id];
    const Value rows = op.kind == OpKind::kContract ? Project(op) : Value();
    rows.valid() ? Bind(op.result(), rows) : Rewriter::Rewrite(id);
  }

  std::vector<bool> frozen_;
};

}  // namespace

Module ProjectTables(const Module& module) { return Projector(module).Run(); }

}  // namespace fgc
