#include "compiler/ir/rewriter.h"

#include <algorithm>

#include "absl/log/check.h"
#include "compiler/ir/core_ops.h"

namespace fgc {

Rewriter::Rewriter(const Module& source, Builder& into)
    : source_(source),
      own_builder_(target_),
      builder_(into),
      values_(source.values.size()),
      labels_(source.ops.size()),
      functions_(source.functions.size()) {}

Rewriter::Rewriter(const Module& source) : Rewriter(source, own_builder_) {
  target_.dialect = Dialect::kCore;
  target_.keeps_composites = source.keeps_composites;
  target_.path = source.path;
  target_.origins = source.origins;
  target_.interface = source.interface;
}

Rewriter::~Rewriter() = default;

Type Rewriter::CarriedType(ValueId carried) { return MapType(carried); }
std::vector<ValueId> Rewriter::Captures(FuncId /*function*/) { return {}; }

Module Rewriter::Run() {
  MapFunction(Module::kEntry);
  RewriteCallees();
  return TakeTarget();
}

Module Rewriter::TakeTarget() { return std::move(target_); }

void Rewriter::RewriteCallees() {
  while (!pending_.empty()) {
    const FuncId function = pending_.back();
    pending_.pop_back();
    BindAll(Parameters(function), builder_.BeginFunction(functions_[function.index]));
    RewriteOps(source_.body(function).ops);
  }
}

std::vector<ValueId> Rewriter::Parameters(FuncId function) {
  std::vector<ValueId> parameters = source_.body(function).parameters;
  std::ranges::copy(Captures(function), std::back_inserter(parameters));
  return parameters;
}

FuncId Rewriter::MapFunction(FuncId function) {
  FuncId& mapped = functions_[function.index];
  if (mapped.valid()) return mapped;
  mapped = target_.AddFunction(source_.functions[function].name);
  target_.functions[mapped].results = source_.functions[function].results;
  for (const ValueId parameter : Parameters(function)) {
    target_.AddParameter(target_.functions[mapped].body, source_.type(parameter).Pattern(),
                         source_.values[parameter].name);
  }
  pending_.push_back(function);
  return mapped;
}

Value Rewriter::Import(ValueId global) {
  const ValueInfo& info = source_.values[global];
  if (info.kind == ValueInfo::Kind::kConstant) return builder_.Constant(*source_.tensor(global));
  values_[global.index] = target_.AddWeight(info.name, *source_.tensor(global));
  return {builder_, values_[global.index]};
}

Value Rewriter::Lookup(ValueId value) {
  if (values_[value.index].valid()) return {builder_, values_[value.index]};
  CHECK(source_.values[value].is_global()) << "a pass dropped a value that is still used";
  return Import(value);
}

Values Rewriter::LookupAll(std::span<const ValueId> values) {
  Values found;
  for (const ValueId value : values) found.push_back(Lookup(value));
  return found;
}

Type Rewriter::MapType(ValueId value) {
  Type type = source_.type(value);
  for (Dim& dim : type.shape) {
    if (dim.value.valid()) dim = source_.binds(value, dim) ? Dim() : Builder::AsDim(Lookup(dim.value));
  }
  return type;
}

void Rewriter::Bind(ValueId value, Value replacement) {
  values_[value.index] = replacement.id();
  const Shape& shape = source_.type(value).shape;
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    if (source_.binds(value, shape[axis])) {
      values_[shape[axis].value.index] = builder_.Extent(replacement.dim(axis)).id();
    }
  }
}

void Rewriter::BindAll(std::span<const ValueId> values, const Values& replacements) {
  for (size_t i = 0; i < values.size(); ++i) Bind(values[i], replacements[i]);
}

void Rewriter::RewriteOps(std::span<const OpId> ops) {
  for (const OpId op : ops) {
    builder_.set_origin(source_.ops[op].origin);
    Rewrite(op);
  }
}

// Those of `values` whose destinations the pass keeps.
std::vector<ValueId> Rewriter::Kept(std::span<const ValueId> values, std::span<const ValueId> destinations) {
  std::vector<ValueId> kept;
  for (size_t i = 0; i < destinations.size(); ++i) {
    if (Keeps(destinations[i])) kept.push_back(values[i]);
  }
  return kept;
}

std::vector<Type> Rewriter::CarriedTypes(std::span<const ValueId> carried) {
  std::vector<Type> types;
  for (const ValueId value : carried) types.push_back(CarriedType(value));
  return types;
}

void Rewriter::CopyRegion(OpId id, int region, OpId copy, size_t skipped) {
  labels_[id.index] = copy;
  RewriteOps(std::span(source_.regions[source_.ops[id].regions[region]].ops).subspan(skipped));
}

void Rewriter::CopyAsBlock(OpId id, int region, size_t skipped) {
  const std::vector<ValueId> results = Kept(source_.ops[id].results, source_.ops[id].results);
  BindAll(results, builder_.Block(CarriedTypes(results), [&](OpId copy) { CopyRegion(id, region, copy, skipped); }));
}

// Copies a block, a loop or a switch, without the carried values that the pass does not keep.
void Rewriter::CopyControlOp(OpId id) {
  const Op& op = source_.ops[id];
  if (op.kind == OpKind::kBlock) return CopyAsBlock(id, 0);
  const std::vector<ValueId> results = Kept(op.results, op.results);
  const std::vector<Type> types = CarriedTypes(results);
  const auto fill = [&](OpId copy, int region) { CopyRegion(id, region, copy); };
  if (op.kind == OpKind::kSwitch) {
    return BindAll(results,
                   builder_.Switch(Lookup(SwitchOp(op).selector), static_cast<int>(op.regions.size()), types, fill));
  }
  const std::vector<ValueId>& all = source_.regions[op.regions[0]].parameters;
  const std::vector<ValueId> parameters = Kept(all, all);
  const Values initial = LookupAll(Kept(op.operands, all));
  BindAll(results, builder_.Loop(initial, CarriedTypes(parameters), types, [&](OpId copy, const Values& carried) {
    BindAll(parameters, carried);
    fill(copy, 0);
  }));
}

void Rewriter::Rewrite(OpId id) {
  using enum OpKind;
  const Op& op = source_.ops[id];
  switch (op.kind) {
    case FGC_TENSOR_OPS: {
      const Values operands = LookupAll(op.operands);
      return Bind(op.result(), builder_.Emit(op, operands, MapType(op.result())));
    }
    case kBlock:
    case kLoop:
    case kSwitch:
      return CopyControlOp(id);
    case kExit:
      return builder_.Exit(labels_[op.target.index], LookupAll(Kept(op.operands, source_.Destinations(op))));
    case kRepeat:
      return builder_.Repeat(labels_[op.target.index], LookupAll(Kept(op.operands, source_.Destinations(op))));
    case kCall: {
      Values arguments = LookupAll(CallOp(op).arguments);
      std::ranges::copy(LookupAll(Captures(source_.callee(op))), std::back_inserter(arguments));
      return BindAll(op.results, builder_.Call(MapFunction(source_.callee(op)), arguments));
    }
    case kCheck:
    case kPrint:
    case kCollective:
    case kPack:
    case kUnpack:
    case kUnreachable:
    case kReturn: {
      std::vector<Type> types;
      for (const ValueId result : op.results) types.push_back(MapType(result));
      return BindAll(op.results, builder_.Append(op, LookupAll(op.operands), types));
    }
    case kPrimitive:
    case kApply:
      UnexpectedOp(op.kind);
  }
}

}  // namespace fgc
