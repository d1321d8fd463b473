#include "compiler/schedule/weight_folding.h"

#include <algorithm>
#include <map>
#include <ranges>
#include <set>
#include <utility>

#include "compiler/ir/rewriter.h"

namespace fgc {
namespace {

bool IsScalarConstant(const Module& module, ValueId value) {
  return module.values[value].kind == ValueInfo::Kind::kConstant && module.type(value).rank() == 0;
}

// By value: whether `main` gets it as a weight. A precomputable value that is far larger than what it is made from
// stays behind, as does a view of one that was laid out on purpose.
std::vector<bool> FindHoisted(const Module& module) {
  constexpr int64_t kMostGrowth = 8;
  constexpr int64_t kSmall = 1 << 20;  // Elements.
  std::vector<bool> hoisted = FindPrecomputable(module);
  std::vector<int64_t> source_sizes(hoisted.size());
  for (const ValueId value : module.values.ids()) {
    const Op* op = module.definition(value);
    if (!hoisted[value.index]) continue;
    if (op == nullptr) {
      hoisted[value.index] = !IsScalarConstant(module, value);
    } else if (op->kind == OpKind::kMul && module.type(value) == Type{DType::kI64, {}}) {
      // LowerContractions relied on seeing that an offset is a multiple of something, which a weight would hide.
      hoisted[value.index] = false;
    } else if (IsView(op->kind)) {
      const Op* source = module.definition(op->operands[0]);
      hoisted[value.index] = op->kind != OpKind::kBroadcast && op->kind != OpKind::kWindow &&
                             hoisted[op->operands[0].index] &&
                             (source == nullptr || source->kind != OpKind::kMaterialize);
    } else if (op->kind != OpKind::kMaterialize) {
      hoisted[value.index] = std::ranges::any_of(op->operands, [&](ValueId operand) { return hoisted[operand.index]; });
    }
    const int64_t size = *StaticSize(module.type(value).shape);
    int64_t& source_size = source_sizes[value.index] = op == nullptr ? size : 0;
    if (op == nullptr) continue;
    for (const ValueId operand : op->operands) source_size = std::min(source_size + source_sizes[operand.index], size);
    if (size > kSmall && size > kMostGrowth * source_size) hoisted[value.index] = false;
  }
  return hoisted;
}

// Copies what is not hoisted, and reads the rest from new weights.
class MainMaker : public Rewriter {
 public:
  explicit MainMaker(const Module& module)
      : Rewriter(module), hoisted_(FindHoisted(module)), used_(module.values.size()) {
    for (const Op& op : module.ops | std::views::reverse) {
      if (Stays(op)) module.ForEachUse(op, [&](ValueId value) { used_[value.index] = true; });
    }
  }

  const std::vector<ValueId>& wanted() const { return wanted_; }

 private:
  bool Stays(const Op& op) const {
    return !IsTensorOp(op.kind) || (used_[op.result().index] && !hoisted_[op.result().index]);
  }

  void Rewrite(OpId id) override {
    if (Stays(source().ops[id])) Rewriter::Rewrite(id);
  }

  Value Lookup(ValueId value) override {
    if (!hoisted_[value.index]) return Rewriter::Lookup(value);
    Value& weight = weights_[value];
    if (weight.valid()) return weight;
    const Type& type = source().type(wanted_.emplace_back(value));
    const Tensor shape_only = Tensor::Elided(type.dtype, *StaticExtents(type.shape));
    return weight = {builder(), builder().module().AddWeight(source().values[value].name, shape_only)};
  }

  std::vector<bool> hoisted_;
  std::vector<bool> used_;
  std::vector<ValueId> wanted_;
  std::map<ValueId, Value> weights_;
};

// Copies the ops that the results need, from whatever region they are in, into one straight function.
class PrepareMaker : public Rewriter {
 public:
  using Rewriter::Rewriter;

  Module Make(const std::vector<ValueId>& results) {
    builder().module().interface = {};
    const FuncId function = builder().module().AddFunction("prepare");
    builder().BeginFunction(function);
    const Values values = LookupAll(results);
    builder().module().functions[function].results = Patterns(values);
    builder().Return(values);
    return TakeTarget();
  }

 private:
  Value Lookup(ValueId value) override {
    const ValueInfo& info = source().values[value];
    if (IsScalarConstant(source(), value) || !made_.insert(value).second) return Rewriter::Lookup(value);
    if (info.is_global()) {
      Bind(value, {builder(), builder().module().AddWeight(info.name, *source().tensor(value))});
    } else {
      LookupAll(source().ops[info.op].operands);
      RewriteOps({&info.op, 1});
    }
    return Rewriter::Lookup(value);
  }

  std::set<ValueId> made_;
};

}  // namespace

std::vector<bool> FindPrecomputable(const Module& module) {
  std::vector<bool> precomputable(module.values.size());
  for (const ValueId value : module.values.ids()) {  // A value is made after its operands.
    const Op* op = module.definition(value);
    precomputable[value.index] =
        module.values[value].is_global() ||
        (op != nullptr && IsTensorOp(op->kind) && StaticSize(module.type(value).shape) &&
         std::ranges::all_of(op->operands, [&](ValueId operand) { return precomputable[operand.index]; }));
  }
  return precomputable;
}

FoldedModule FoldWeights(const Module& module) {
  MainMaker maker(module);
  FoldedModule folded{.main = maker.Run()};
  std::vector<ValueId> computed;
  for (const ValueId value : maker.wanted()) {
    const Tensor* given = module.tensor(value);
    folded.weights.push_back(given != nullptr ? std::optional(*given) : std::nullopt);
    if (given == nullptr) computed.push_back(value);
  }
  folded.prepare = PrepareMaker(module).Make(computed);
  return folded;
}

}  // namespace fgc
