#include "compiler/training/transposed_weights.h"

#include <algorithm>

#include "compiler/eval/evaluate.h"
#include "compiler/ir/core_ops.h"
#include "compiler/ir/rewriter.h"

namespace fgc::train {
namespace {

Tensor Transposed(const Tensor& x, const Ints& order) {
  return Evaluate(MakeOp(OpKind::kTranspose, TransposeAttrs{order}), {&x, 1}, x.dtype(), Pick(x.shape(), order));
}

// Each use of a stored weight gets the inverse transpose, which the builder cancels against the use's own.
class Transposer : public Rewriter {
 public:
  Transposer(const Module& module, const TransposedWeights& chosen) : Rewriter(module), chosen_(chosen) {}

 private:
  Value Import(ValueId global) override {
    const ValueInfo& info = source().values[global];
    const Ints* order = info.kind == ValueInfo::Kind::kWeight ? chosen_.OrderOf(info.name) : nullptr;
    if (order == nullptr) return Rewriter::Import(global);
    Value& stored = stored_[global];
    if (!stored.valid()) {
      stored = {builder(), builder().module().AddWeight(info.name, Transposed(*source().tensor(global), *order))};
    }
    return builder().Transpose(stored, InversePermutation(*order));
  }

  const TransposedWeights& chosen_;
  std::map<ValueId, Value> stored_;
};

}  // namespace

TransposedWeights::TransposedWeights(const Module& module, std::span<const std::string> trained) {
  std::map<std::string, std::set<Ints>> uses;
  for (const Op& op : module.ops) {
    for (const ValueId operand : op.operands) {
      if (module.values[operand].kind == ValueInfo::Kind::kWeight) {
        uses[module.values[operand].name].insert(op.kind == OpKind::kTranspose ? TransposeOp(op).order : Ints{});
      }
    }
  }
  for (const auto& [name, orders] : uses) {
    weights_.insert(name);
    if (orders.size() == 1 && !orders.begin()->empty() && std::ranges::count(trained, name) > 0) {
      orders_[name] = *orders.begin();
    }
  }
  for (const NamedTensor& item : module.interface.state) weights_.insert(item.name);
}

const Ints* TransposedWeights::OrderOf(std::string_view weight) const {
  const auto found = orders_.find(weight);
  return found != orders_.end() ? &found->second : nullptr;
}

// The optimizer's state for a weight is named by a prefix and the weight's name, as in `moment1.conv.weight`.
NamedTensors TransposedWeights::Convert(NamedTensors state, bool undoes) const {
  for (auto& [name, tensor] : state) {
    const Ints* order = OrderOf(std::string_view(name).substr(weights_.contains(name) ? 0 : name.find('.') + 1));
    if (order != nullptr) tensor = Transposed(tensor, undoes ? InversePermutation(*order) : *order);
  }
  return state;
}

Module TransposeWeights(const Module& module, const TransposedWeights& chosen) {
  return Transposer(module, chosen).Run();
}

}  // namespace fgc::train
