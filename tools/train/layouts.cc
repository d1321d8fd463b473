#include "tools/train/layouts.h"

#include <algorithm>

#include "compiler/eval/evaluate.h"
#include "compiler/ir/core_ops.h"
#include "compiler/ir/rewriter.h"
#include "compiler/passes/simplify.h"

namespace fgc::train {
namespace {

Tensor Transposed(const Tensor& x, const Ints& order) {
  return Evaluate(MakeOp(OpKind::kTranspose, TransposeAttrs{order}), {&x, 1}, x.dtype(), Pick(x.shape(), order));
}

// Each use sees a transpose back, which cancels its own.
class Turner : public Rewriter {
 public:
  Turner(const Module& module, const std::map<std::string, Ints, std::less<>>& orders)
      : Rewriter(module), orders_(orders) {}

 private:
  Value Import(ValueId global) override {
    const ValueInfo& info = source().values[global];
    const auto order = orders_.find(info.name);
    if (info.kind != ValueInfo::Kind::kWeight || order == orders_.end()) return Rewriter::Import(global);
    Value& turned = turned_[global];
    if (!turned.valid()) {
      turned = {builder(),
                builder().module().AddWeight(info.name, Transposed(*source().tensor(global), order->second))};
    }
    return builder().Transpose(turned, InversePermutation(order->second));
  }

  const std::map<std::string, Ints, std::less<>>& orders_;
  std::map<ValueId, Value> turned_;
};

}  // namespace

Layouts::Layouts(const Module& module, std::span<const std::string> trained) {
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

Module Layouts::Apply(const Module& module) const {
  return orders_.empty() ? module : Simplify(Turner(module, orders_).Run());
}

// State that the step adds for a weight has one word before the weight's name.
NamedTensors Layouts::Convert(NamedTensors state, bool undoes) const {
  for (auto& [name, tensor] : state) {
    const auto order = orders_.find(std::string_view(name).substr(weights_.contains(name) ? 0 : name.find('.') + 1));
    if (order != orders_.end()) tensor = Transposed(tensor, undoes ? InversePermutation(order->second) : order->second);
  }
  return state;
}

}  // namespace fgc::train
