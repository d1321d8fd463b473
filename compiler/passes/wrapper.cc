#include "compiler/passes/wrapper.h"

#include <algorithm>

#include "absl/log/check.h"
#include "compiler/math/arrays.h"

namespace fgc {

Wrapper::Wrapper(const Module& inner) : Rewriter(inner), weights_used_(inner.WeightsByFunction()) {
  builder().module().interface = {};
  builder().BeginFunction(builder().module().AddFunction("main"));
}

Wrapper::~Wrapper() = default;

Value Wrapper::AddInput(std::string name, const Type& pattern) {
  Module& module = builder().module();
  const RegionId body = module.functions[Module::kEntry].body;
  const ValueId input = module.AddParameter(body, pattern, std::move(name));
  std::vector<ValueId>& parameters = module.regions[body].parameters;
  std::rotate(parameters.begin() + input_count_++, parameters.end() - 1, parameters.end());  // The state stays last.
  return {builder(), input};
}

Values Wrapper::CopyInputs(size_t count) {
  Values inputs;
  for (const auto& [name, type] : InputsOf(source())) {
    if (inputs.size() < count) inputs.push_back(AddInput(name, type));
  }
  return inputs;
}

Wrapper::StateVariable& Wrapper::AddState(std::string name, Tensor first) {
  Module& module = builder().module();
  const ValueId flat =
      module.AddParameter(module.functions[Module::kEntry].body, {first.dtype(), {first.size()}}, name);
  const Value contents = Reshape({builder(), flat}, ToShape(first.shape()));
  module.interface.state.push_back({std::move(name), std::move(first)});
  return state_.emplace_back(StateVariable{contents, contents});
}

Wrapper::StateVariable& Wrapper::MakeState(ValueId weight) {
  const Tensor& first = *source().tensor(weight);
  StateVariable& variable =
      AddState(source().values[weight].name, IsHalf(first.dtype()) ? first.As(DType::kF32) : first);
  made_state_.insert(weight);
  Bind(weight, Cast(variable.before, first.dtype()));
  return variable;
}

std::vector<ValueId> Wrapper::Captures(FuncId function) {
  std::vector<ValueId> captures;
  std::ranges::set_intersection(weights_used_[function.index], made_state_, std::back_inserter(captures));
  return captures;
}

Values Wrapper::Call(const Values& inputs) {
  Values arguments = inputs;
  const size_t first_inner = state_.size();
  for (const auto& [name, first] : source().interface.state) arguments.push_back(Flatten(AddState(name, first).before));
  const Region& body = source().body(Module::kEntry);
  const Op& last = source().ops[body.ops.back()];
  CHECK(last.kind == OpKind::kReturn);
  BindAll(body.parameters, arguments);
  RewriteEntry(std::span(body.ops).first(body.ops.size() - 1));
  builder().set_origin({});
  Values results = LookupAll(last.operands);
  for (size_t i = state_.size(); i-- > first_inner;) {
    state_[i].after = Reshape(results.back(), state_[i].before.shape());
    results.pop_back();
  }
  return results;
}

Module Wrapper::Finish(Values results) {
  Module& module = builder().module();
  module.interface.ranks_of_results.assign(results.size(), 1);
  for (const StateVariable& variable : state_) results.push_back(Flatten(variable.after));
  module.functions[Module::kEntry].results = Patterns(results);
  builder().Return(results);
  AddFunctions();
  RewriteCallees();
  return TakeTarget();
}

}  // namespace fgc
