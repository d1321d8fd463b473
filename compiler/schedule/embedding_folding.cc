#include "compiler/schedule/embedding_folding.h"

#include <vector>

#include "compiler/ir/core_ops.h"
#include "compiler/ir/rewriter.h"
#include "compiler/schedule/weight_folding.h"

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
    const bool fits = op != nullptr && op->kind == OpKind::kGather && GatherOp(*op).axis == 0 &&
                      IsFrozenMatrix(GatherOp(*op).table) &&
                      source().type(GatherOp(*op).table).shape.back() == source().type(value).shape.back();
    return fits ? op : nullptr;
  }

  Value Project(const Op& product) {
    const ContractOp contract(product);
    const int rank = source().type(product.result()).rank();
    Ints by_rows = Axes(rank);
    if (rank == 0 || !IsFrozenMatrix(contract.rhs)) return {};
    by_rows.back() = rank;
    const bool transposed = contract.rhs_labels == Ints{rank - 1, rank};
    if (contract.lhs_labels != by_rows || (!transposed && contract.rhs_labels != Ints{rank, rank - 1})) return {};
    const Op* lookup = RowLookup(contract.lhs);
    if (lookup == nullptr) return {};
    const Value table = Lookup(GatherOp(*lookup).table);
    const Value matrix = Lookup(contract.rhs);
    const auto rows = static_cast<double>(table.dim(0).size);
    const auto depth = static_cast<double>(table.dim(1).size);
    const auto columns = static_cast<double>(matrix.dim(transposed ? 0 : 1).size);
    if (rows * columns > (rows + columns) * depth) return {};
    Builder& b = builder();
    const Value projected = b.Contract(table, {0, 2}, matrix, transposed ? Ints{1, 2} : Ints{2, 1}, 2,
                                       source().type(product.result()).dtype);
    return b.Reshape(b.Gather(projected, Lookup(GatherOp(*lookup).indices), 0), MapType(product.result()).shape);
  }

  void Rewrite(OpId id) override {
    const Op& op = source().ops[id];
    const Value rows = op.kind == OpKind::kContract ? Project(op) : Value();
    rows.valid() ? Bind(op.result(), rows) : Rewriter::Rewrite(id);
  }

  std::vector<bool> frozen_;
};

}  // namespace

Module FoldEmbeddings(const Module& module) { return Projector(module).Run(); }

}  // namespace fgc
