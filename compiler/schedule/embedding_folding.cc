#include "compiler/schedule/embedding_folding.h"

#include <vector>

#include "compiler/ir/core_ops.h"
#include "compiler/ir/rewriter.h"
#include "compiler/schedule/weight_folding.h"

namespace fgc {
namespace {

class EmbeddingFolder : public Rewriter {
 public:
  explicit EmbeddingFolder(const Module& module) : Rewriter(module), precomputable_(FindPrecomputable(module)) {}

 private:
  bool IsPrecomputableMatrix(ValueId value) const {
    return precomputable_[value.index] && source().type(value).rank() == 2;
  }

  // The gather of a precomputable table's rows that makes the value, maybe through a reshape that keeps the rows whole.
  const Op* RowLookup(ValueId value) const {
    const Op* op = source().definition(value);
    if (op != nullptr && op->kind == OpKind::kReshape) op = source().definition(op->operands[0]);
    const bool fits = op != nullptr && op->kind == OpKind::kGather && GatherOp(*op).axis == 0 &&
                      IsPrecomputableMatrix(GatherOp(*op).table) &&
                      source().type(GatherOp(*op).table).shape.back() == source().type(value).shape.back();
    return fits ? op : nullptr;
  }

  // Gives what replaces the contraction, or nothing if it is not a matmul of looked-up rows that is worth folding.
  Value Fold(const Op& op) {
    const ContractOp contract(op);
    const int rank = source().type(op.result()).rank();
    Ints by_rows = Axes(rank);
    if (rank == 0 || contract.streamed || contract.softmax || !IsPrecomputableMatrix(contract.rhs)) return {};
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
    const Value folded =
        b.Contract(table, {0, 2}, matrix, transposed ? Ints{1, 2} : Ints{2, 1}, 2, source().type(op.result()).dtype);
    return b.Reshape(b.Gather(folded, Lookup(GatherOp(*lookup).indices), 0), MapType(op.result()).shape);
  }

  void Rewrite(OpId id) override {
    const Op& op = source().ops[id];
    const Value rows = op.kind == OpKind::kContract ? Fold(op) : Value();
    if (!rows.valid()) return Rewriter::Rewrite(id);
    Bind(op.result(), rows);
  }

  std::vector<bool> precomputable_;
};

}  // namespace

Module FoldEmbeddings(const Module& module) { return EmbeddingFolder(module).Run(); }

}  // namespace fgc
