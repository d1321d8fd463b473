#include "compiler/ir/verifier.h"

#include <algorithm>
#include <span>
#include <vector>

#include "absl/strings/str_cat.h"
#include "compiler/ir/core_ops.h"
#include "compiler/ir/core_types.h"

namespace fgc {
namespace {

// A count and a stride for each mesh axis.
bool IsGroup(const Ints& group) {
  return group.size() % 2 == 0 && std::ranges::all_of(group, [](int64_t number) { return number > 0; });
}

class Verifier {
 public:
  explicit Verifier(const Module& module)
      : module_(module), visible_(module.values.size()), owners_(module.values.size()), open_(module.ops.size()) {}

  Checked<> Run() {
    for (const ValueId value : module_.values.ids()) {
      if (!core() || !IsComplex(module_.type(value).dtype)) continue;
      return Diagnostic{Code::kMalformedFile, "core IR has no complex values"}
          .InFile(module_.path)
          .Help("docs/ir.md has the rules of the IR");
    }
    for (const FuncId function : module_.functions.ids()) {
      for (const ValueId parameter : module_.body(function).parameters) owners_[parameter.index] = function;
      for (const OpId op : module_.body(function).ops) {
        for (const ValueId result : module_.ops[op].results) owners_[result.index] = function;
      }
    }
    for (const FuncId function : module_.functions.ids()) {
      function_ = function;
      FGC_TRY(VerifyRegion(module_.body(function)));
    }
    return {};
  }

 private:
  bool core() const { return module_.dialect == Dialect::kCore; }

  Diagnostic Error(const Op& op, std::string_view error) const {
    const std::string_view name = op.kind == OpKind::kPrimitive ? op.primitive : Name(op.kind);
    return Diagnostic{Code::kMalformedFile,
                      absl::StrCat("`", name, "` in @", module_.functions[function_].name, " ", error)}
        .At(module_.origin(op))
        .Help("docs/ir.md has the rules of the IR");
  }

  bool Usable(ValueId value) const {
    const ValueInfo& info = module_.values[value];
    if (info.is_global()) return true;
    if (info.kind == ValueInfo::Kind::kExtent) return visible_[info.owner.index];
    const FuncId owner = owners_[value.index];
    return visible_[value.index] || (!core() && owner.valid() && owner != function_);
  }

  // Whether the values may be passed to these destinations. Each extent that a destination does not define itself must
  // be the same.
  bool Fits(std::span<const ValueId> values, std::span<const ValueId> destinations) const {
    return std::ranges::equal(values, destinations, [&](ValueId value, ValueId destination) {
      return module_.type(value).dtype == module_.type(destination).dtype &&
             std::ranges::equal(module_.type(value).shape, module_.type(destination).shape, [&](Dim given, Dim wanted) {
               return given == wanted || module_.binds(destination, wanted);
             });
    });
  }

  bool CallFits(const Op& op) const {
    const FuncId* callee = op.operands.empty() ? nullptr : module_.values[op.operands[0]].literal.As<FuncId>();
    const auto same = [&](ValueId result, const Type& pattern) { return module_.type(result).Pattern() == pattern; };
    return callee != nullptr && Fits(CallOp(op).arguments, module_.body(*callee).parameters) &&
           std::ranges::equal(op.results, module_.functions[*callee].results, same);
  }

  bool IsScalar(ValueId value, DType dtype) const { return module_.type(value) == Type{dtype}; }

  // Whether a core op has the operands, attributes, regions and results that its kind needs.
  bool WellTyped(const Op& op) const {
    const auto plain = [&](RegionId region) { return module_.regions[region].parameters.empty(); };
    const auto is_index = [&](ValueId value) { return IsScalar(value, DType::kI64); };
    const bool targeted = op.target.valid() && open_[op.target.index];
    if (op.attrs().index() != DefaultAttrs(op.kind).index()) return false;
    switch (op.kind) {
      case OpKind::kCheck:
        return !op.operands.empty() && op.operands.size() <= 1 + kCheckDetails &&
               IsScalar(CheckOp(op).condition, DType::kBool) && std::ranges::all_of(CheckOp(op).details, is_index);
      case OpKind::kPrint:
        return op.results.empty() && PrintOp(op).texts.size() == op.operands.size() + 1;
      case OpKind::kCollective:
        return IsGroup(CollectiveOp(op).collective.group) &&
               std::ranges::all_of(op.operands, [&](ValueId operand) { return module_.type(operand).rank() > 0; });
      case OpKind::kPack:
        return op.results.size() == 1 && is_index(op.result());
      case OpKind::kUnpack:
        return op.operands.size() == 1 && is_index(UnpackOp(op).record);
      case OpKind::kCall:
        return CallFits(op);
      case OpKind::kBlock:
        return op.operands.empty() && op.regions.size() == 1 && plain(op.regions[0]);
      case OpKind::kLoop:
        return op.regions.size() == 1 && Fits(op.operands, module_.Destinations(op));
      case OpKind::kSwitch:
        return op.operands.size() == 1 && !op.regions.empty() && std::ranges::all_of(op.regions, plain) &&
               (is_index(SwitchOp(op).selector) ||
                (IsScalar(SwitchOp(op).selector, DType::kBool) && op.regions.size() == 2));
      case OpKind::kExit:
        return targeted && Fits(op.operands, module_.Destinations(op));
      case OpKind::kRepeat:
        return targeted && module_.ops[op.target].kind == OpKind::kLoop && Fits(op.operands, module_.Destinations(op));
      case OpKind::kUnreachable:
        return op.operands.empty();
      case OpKind::kReturn:
        return std::ranges::equal(
            op.operands, module_.functions[function_].results,
            [&](ValueId value, const Type& pattern) { return pattern.Admits(module_.type(value)); });
      case FGC_TENSOR_OPS:
        return FollowsTypeRule(module_, op);
      case OpKind::kPrimitive:
      case OpKind::kApply:
        break;
    }
    return false;
  }

  Checked<> VerifyOp(OpId id) {
    const Op& op = module_.ops[id];
    bool usable = true;
    module_.ForEachUse(op, [&](ValueId value) { usable = usable && Usable(value); });
    if (!usable) return Error(op, "uses a value that is not defined before it");
    if (!core()) {
      const bool single = op.kind == OpKind::kReturn ? op.operands.size() == 1 : op.results.size() == 1;
      if (!single) return Error(op, "must give exactly one value");
      return {};
    }
    if (!WellTyped(op)) return Error(op, "has operands, attributes or results of the wrong types");
    open_[id.index] = true;
    for (const RegionId region : op.regions) FGC_TRY(VerifyRegion(module_.regions[region]));
    open_[id.index] = false;
    return {};
  }

  void SetVisible(std::span<const ValueId> values, bool visible) {
    for (const ValueId value : values) visible_[value.index] = visible;
  }

  Checked<> VerifyRegion(const Region& region) {
    if (region.ops.empty()) return Error({}, "has an empty region");
    SetVisible(region.parameters, true);
    for (const OpId id : region.ops) {
      const Op& op = module_.ops[id];
      if (IsTerminator(op.kind) != (id == region.ops.back())) {
        return Error(op, "is out of place: one terminator ends a region");
      }
      FGC_TRY(VerifyOp(id));
      SetVisible(op.results, true);
    }
    SetVisible(region.parameters, false);
    for (const OpId id : region.ops) SetVisible(module_.ops[id].results, false);
    return {};
  }

  const Module& module_;
  FuncId function_;
  std::vector<bool> visible_;
  std::vector<FuncId> owners_;
  std::vector<bool> open_;  // The ops around the one being verified.
};

}  // namespace

Checked<> Verify(const Module& module) { return Verifier(module).Run(); }

}  // namespace fgc
