#include "compiler/schedule/contraction_lowering.h"

#include <map>
#include <utility>
#include <vector>

#include "compiler/ir/rewriter.h"
#include "compiler/schedule/contraction.h"
#include "compiler/schedule/policies.h"
#include "compiler/schedule/weight_folding.h"

namespace fgc {
namespace {

using enum OpKind;

class ContractionLowerer : public Rewriter {
 public:
  ContractionLowerer(const Module& module, const Policy& policy)
      : Rewriter(module), policy_(policy), precomputable_(FindPrecomputable(module)), users_(module.values.size()) {
    for (const Op& op : module.ops) {
      for (const ValueId operand : op.operands) users_[operand.index].push_back(&op);
    }
  }

 private:
  void Rewrite(OpId id) override {
    const Op& op = source().ops[id];
    if (const auto absorbed = absorbed_.find(&op); absorbed != absorbed_.end()) {
      Bind(op.result(), absorbed->second);
    } else if (op.kind == kConvolution) {
      RewriteConvolution(op);
    } else if (op.kind == kContract && !ContractOp(op).softmax && !ContractOp(op).streamed) {
      RewriteContraction(op);
    } else {
      Rewriter::Rewrite(id);
    }
  }

  void RewriteConvolution(const Op& op) {
    const ConvolutionOp convolution(op);
    const Factor filter = ReadFactor(convolution.filter, {});
    const Convolution lowered{Lookup(convolution.input), filter, convolution, MapType(op.result()).shape,
                              precomputable_[op.result().index]};
    Bind(op.result(), PolicyOf(op).LowerConvolution(lowered));
  }

  void RewriteContraction(const Op& op) {
    const ContractOp contract(op);
    Contraction contraction{ReadFactor(contract.lhs, contract.lhs_labels),
                            ReadFactor(contract.rhs, contract.rhs_labels), source().type(op.result()).rank(),
                            contract.accumulator};
    if (contract.is_block_scaled()) {
      const BlockScales<ValueId> scales = contract.scales();
      contraction.scales = {Lookup(scales.lhs_scales), Lookup(scales.lhs_offsets), Lookup(scales.rhs_scales)};
      contraction.has_nibbles = contract.has_nibbles;
      return Bind(op.result(), PolicyOf(op).LowerContraction(contraction));
    }
    // A transpose of the result that keeps its rows whole only changes where they are stored.
    const Op* transpose = OnlyUser(op, kTranspose);
    if (transpose != nullptr && TransposeOp(*transpose).order.back() == contraction.rank - 1) {
      contraction.Transpose(TransposeOp(*transpose).order);
      absorbed_[transpose] = PolicyOf(op).LowerContraction(contraction);
    } else {
      Bind(op.result(), PolicyOf(op).LowerContraction(contraction));
    }
  }

  const Policy& PolicyOf(const Op& op) const {
    return precomputable_[op.result().index] ? policy_.ForPrecomputing() : policy_;
  }

  const Op* OnlyUser(const Op& op, OpKind kind) const {
    const std::vector<const Op*>& users = users_[op.result().index];
    return users.size() == 1 && users[0]->kind == kind ? users[0] : nullptr;
  }

  Factor ReadFactor(ValueId operand, Ints labels) {
    return {Lookup(operand), std::move(labels), precomputable_[operand.index]};
  }

  const Policy& policy_;
  std::vector<bool> precomputable_;
  std::vector<std::vector<const Op*>> users_;
  std::map<const Op*, Value> absorbed_;  // The transposes whose work a contraction has taken on, with their results.
};

}  // namespace

Module LowerContractions(const Module& module, const Target& target) {
  return ContractionLowerer(module, *PolicyFor(target)).Run();
}

}  // namespace fgc
