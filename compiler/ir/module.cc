#include "compiler/ir/module.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

namespace fgc {

Shape ToShape(const Ints& extents) { return {extents.begin(), extents.end()}; }

std::optional<Ints> StaticExtents(const Shape& shape) {
  Ints extents;
  for (const Dim dim : shape) {
    if (!dim.is_static()) return std::nullopt;
    extents.push_back(dim.size);
  }
  return extents;
}

std::optional<int64_t> StaticSize(const Shape& shape) {
  const std::optional<Ints> extents = StaticExtents(shape);
  return extents ? std::optional(Product(*extents)) : std::nullopt;
}

Ints InversePermutation(const Ints& permutation) {
  Ints inverse(permutation.size());
  for (int i = 0; i < std::ssize(permutation); ++i) inverse[permutation[i]] = i;
  return inverse;
}

Ints OtherAxes(int64_t rank, const Ints& axes) {
  Ints others = Axes(rank);
  std::erase_if(others, [&](int64_t axis) { return std::ranges::count(axes, axis) > 0; });
  return others;
}

Type Type::Unstated() { return {.kind = Kind::kUnstated}; }

Type Type::Of(const Tensor& tensor) { return {tensor.dtype(), ToShape(tensor.shape())}; }

Type Type::Pattern() const {
  Type pattern = *this;
  for (Dim& dim : pattern.shape) dim.value = {};
  return pattern;
}

std::string Type::Text() const {
  if (kind == Kind::kUnstated) return "?";
  if (kind == Kind::kNumber) return std::string(Name(dtype));
  if (kind == Kind::kUnranked) return absl::StrCat(Name(dtype), "[*]");
  const auto format = [](std::string* out, Dim dim) { out->append(dim.is_static() ? absl::StrCat(dim.size) : "?"); };
  return absl::StrCat(Name(dtype), "[", absl::StrJoin(shape, ", ", format), "]");
}

bool Type::Admits(const Type& other) const {
  if (kind == Kind::kUnranked) return dtype == other.dtype;
  return dtype == other.dtype && std::ranges::equal(shape, other.shape, [](Dim mine, Dim theirs) {
           return !mine.is_static() || mine == theirs;
         });
}

bool Type::operator==(const Type& other) const = default;

Module::Module() = default;
Module::Module(Dialect dialect, bool keeps_composites) : dialect(dialect), keeps_composites(keeps_composites) {}
Module::Module(const Module& other) = default;
Module::Module(Module&& other) noexcept = default;
Module& Module::operator=(const Module& other) = default;
Module& Module::operator=(Module&& other) noexcept = default;
Module::~Module() = default;

FuncId Module::AddFunction(std::string name) { return functions.Add({std::move(name), regions.Add({})}); }

ValueId Module::AddConstant(Literal literal) {
  const auto* elements = literal.As<Tensor>();
  const Type constant_type = elements != nullptr ? Type::Of(*elements) : Type::Unstated();
  return values.Add({.kind = ValueInfo::Kind::kConstant, .type = constant_type, .literal = std::move(literal)});
}

ValueId Module::AddWeight(std::string name, Tensor tensor) {
  const Type weight_type = Type::Of(tensor);
  return weights.emplace_back(values.Add({.kind = ValueInfo::Kind::kWeight,
                                          .type = weight_type,
                                          .name = std::move(name),
                                          .literal = {std::move(tensor)}}));
}

// In the core, each `?` in a new value's type becomes a value of its own.
ValueId Module::AddBinding(ValueInfo info) {
  const ValueId id = values.Add(std::move(info));
  if (dialect == Dialect::kGraph) return id;
  for (Dim& dim : values[id].type.shape) {
    if (dim == Dim()) dim = Dim(values.Add({.kind = ValueInfo::Kind::kExtent, .type = {DType::kI64}, .owner = id}));
  }
  return id;
}

ValueId Module::AddParameter(RegionId region, Type type, std::string name) {
  const ValueId id =
      AddBinding({.kind = ValueInfo::Kind::kParameter, .type = std::move(type), .name = std::move(name)});
  return regions[region].parameters.emplace_back(id);
}

ValueId Module::AddResult(OpId op, Type type) {
  return ops[op].results.emplace_back(AddBinding({.type = std::move(type), .op = op}));
}

OpId Module::AddOp(RegionId region, Op op) { return regions[region].ops.emplace_back(ops.Add(std::move(op))); }

const Type& Module::type(ValueId value) const { return values[value].type; }

const Region& Module::body(FuncId function) const { return regions[functions[function].body]; }

const Op* Module::definition(ValueId value) const {
  return values[value].op.valid() ? &ops[values[value].op] : nullptr;
}

const Tensor* Module::tensor(ValueId value) const { return values[value].literal.As<Tensor>(); }

bool Module::binds(ValueId value, Dim dim) const { return dim.value.valid() && values[dim.value].owner == value; }

FuncId Module::callee(const Op& call) const { return *values[call.operands[0]].literal.As<FuncId>(); }

Origin Module::origin(const Op& op) const {
  Origin found = op.origin.valid() ? origins[op.origin] : Origin{};
  if (found.location.file.empty()) found.location.file = path;
  return found;
}

void Module::Walk(RegionId region, absl::FunctionRef<void(OpId)> visit) const {
  for (const OpId op : regions[region].ops) {
    visit(op);
    for (const RegionId inner : ops[op].regions) Walk(inner, visit);
  }
}

std::span<const ValueId> Module::Destinations(const Op& op) const {
  if (op.kind == OpKind::kLoop) return regions[op.regions[0]].parameters;
  if (op.kind == OpKind::kRepeat) return Destinations(ops[op.target]);
  if (op.kind == OpKind::kExit) return ops[op.target].results;
  return {};
}

// Finds the direct uses, then passes them from callees to callers until nothing changes.
std::vector<std::set<ValueId>> Module::WeightsByFunction() const {
  std::vector<std::set<ValueId>> used(functions.size());
  std::set<std::pair<FuncId, FuncId>> calls;
  for (const FuncId function : functions.ids()) {
    Walk(functions[function].body, [&](OpId id) {
      if (ops[id].kind == OpKind::kCall) calls.emplace(function, callee(ops[id]));
      for (const ValueId operand : ops[id].operands) {
        if (values[operand].kind == ValueInfo::Kind::kWeight) used[function.index].insert(operand);
      }
    });
  }
  for (bool grew = true; std::exchange(grew, false);) {
    for (const auto& [caller, called] : calls) {
      for (const ValueId weight : used[called.index]) grew |= used[caller.index].insert(weight).second;
    }
  }
  return used;
}

std::vector<OpId> Module::ViewChain(ValueId value) const {
  std::vector<OpId> chain;
  while (definition(value) != nullptr && IsView(definition(value)->kind)) {
    value = ops[chain.emplace_back(values[value].op)].operands[0];
  }
  return chain;
}

ValueId Module::Viewed(ValueId value) const {
  const std::vector<OpId> chain = ViewChain(value);
  return chain.empty() ? value : ops[chain.back()].operands[0];
}

void Module::ForEachUse(const Op& op, absl::FunctionRef<void(ValueId)> visit) const {
  for (const ValueId operand : op.operands) visit(operand);
  for (const ValueId result : op.results) {
    for (const Dim dim : type(result).shape) {
      if (dim.value.valid() && !binds(result, dim)) visit(dim.value);
    }
  }
}

std::vector<Input> InputsOf(const Module& module) {
  std::vector<Input> inputs;
  for (const ValueId input : module.body(Module::kEntry).parameters) {
    inputs.push_back({module.values[input].name, module.type(input).Pattern()});
  }
  inputs.resize(inputs.size() - module.interface.state.size());
  return inputs;
}

}  // namespace fgc
